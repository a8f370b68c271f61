// RUN: warpsmith-opt %s --schedule-kernels --split-input-file --verify-diagnostics

// expected-error @below {{cannot let "out" overwrite "table", which other blocks read}}
fuse.kernel @k(%table: tensor<?x8xf32>, %ids: tensor<?xi32>) -> (out: tensor<?x8xf32> {may_alias = ["table"]}) {
  %0 = fuse.gather %table[%ids] : tensor<?x8xf32>, tensor<?xi32> -> tensor<?x8xf32>
  fuse.return %0 : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%table: tensor<8xf6E2M3FN>, %ids: tensor<?xi32>) -> (out: tensor<?xf32>) {
  // expected-error @below {{the 4- or 6-bit elements of "table" move only in whole bytes}}
  %codes = fuse.gather %table[%ids] : tensor<8xf6E2M3FN>, tensor<?xi32> -> tensor<?xf6E2M3FN>
  %out = fuse.convert %codes : tensor<?xf6E2M3FN> -> tensor<?xf32>
  fuse.return %out : tensor<?xf32>
}
