// RUN: warpsmith-opt %s --schedule-kernels --split-input-file --verify-diagnostics

fuse.kernel @k(%x: tensor<?xf32> {dims = ["nnz"]}, %a: tensor<?xi32> {dims = ["T+1"]}, %b: tensor<?xi32> {dims = ["T+1"]})
    -> (low: tensor<?xf32>, high: tensor<?xf32>) {
  // expected-error @below {{a kernel has one kind of segment}}
  %0 = fuse.segment_reduce min %x by %a : tensor<?xf32>, tensor<?xi32> -> tensor<?xf32>
  %1 = fuse.segment_reduce max %x by %b : tensor<?xf32>, tensor<?xi32> -> tensor<?xf32>
  fuse.return %0, %1 : tensor<?xf32>, tensor<?xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x?xf32> {dims = ["T", "N"]}, %y: tensor<?x?xf32> {dims = ["T", "M"]}) -> (out: tensor<?xf32>) {
  // expected-error @below {{runs over N elements where the rest of the kernel runs over M}}
  %0 = fuse.reduce add %x dim 1 : tensor<?x?xf32> -> tensor<?xf32>
  %1 = fuse.reduce add %y dim 1 : tensor<?x?xf32> -> tensor<?xf32>
  %2 = arith.addf %0, %1 : tensor<?xf32>
  fuse.return %2 : tensor<?xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x?x8xf32> {dims = ["T", "N"]}) -> (out: tensor<?xf32>) {
  // expected-error @below {{reduces inside another reduction}}
  %0 = fuse.reduce add %x dim 2 : tensor<?x?x8xf32> -> tensor<?x?xf32>
  %1 = fuse.reduce add %0 dim 1 : tensor<?x?xf32> -> tensor<?xf32>
  fuse.return %1 : tensor<?xf32>
}

// -----

fuse.kernel @k(%x: tensor<?xf32>, %indptr: tensor<?xi32> {dims = ["T+1"]}, %y: tensor<?xf32> {dims = ["nnz"]})
    -> (out: tensor<?xf32> {dims = ["nnz"]}) {
  // expected-error @below {{must lead to a fuse.segment_reduce by the same indptr}}
  %0 = fuse.segment_broadcast %x by %indptr : tensor<?xf32>, tensor<?xi32> -> tensor<?xf32>
  fuse.return %0 : tensor<?xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x?xf32> {dims = ["T", "N"]}) -> (out: tensor<?xf32>) {
  // expected-error @below {{cannot decide which rows are written}}
  %0 = fuse.reduce add %x dim 1 : tensor<?x?xf32> -> tensor<?xf32>
  %finite = arith.cmpf ord, %0, %0 : tensor<?xf32>
  %1 = fuse.write_if %finite, %0 : tensor<?xi1>, tensor<?xf32>
  fuse.return %1 : tensor<?xf32>
}

// -----

// expected-error @below {{cannot let "out" overwrite "table", which other blocks read}}
fuse.kernel @k(%table: tensor<?x8xf32>, %ids: tensor<?xi32>) -> (out: tensor<?x8xf32> {may_alias = ["table"]}) {
  %0 = fuse.gather %table[%ids] : tensor<?x8xf32>, tensor<?xi32> -> tensor<?x8xf32>
  fuse.return %0 : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8x4xf4E2M1FN>, %live: tensor<?xi32>) -> (out: tensor<?x8xf32>) {
  // expected-error @below {{the 4- or 6-bit elements of "x" move only in whole bytes of its last dimension}}
  %wide = fuse.convert %x : tensor<?x8x4xf4E2M1FN> -> tensor<?x8x4xf32>
  %sums = fuse.reduce add %wide dim 2 : tensor<?x8x4xf32> -> tensor<?x8xf32>
  %rows = arith.trunci %live : tensor<?xi32> to tensor<?xi1>
  %out = fuse.write_if %rows, %sums : tensor<?xi1>, tensor<?x8xf32>
  fuse.return %out : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%table: tensor<8xf6E2M3FN>, %ids: tensor<?xi32>) -> (out: tensor<?xf32>) {
  // expected-error @below {{the 4- or 6-bit elements of "table" move only in whole bytes}}
  %codes = fuse.gather %table[%ids] : tensor<8xf6E2M3FN>, tensor<?xi32> -> tensor<?xf6E2M3FN>
  %out = fuse.convert %codes : tensor<?xf6E2M3FN> -> tensor<?xf32>
  fuse.return %out : tensor<?xf32>
}
