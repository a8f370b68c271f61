// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics

fuse.kernel @k(%x: tensor<?xf32> {dims = ["nnz"]}, %indptr: tensor<?xi32>) -> (out: tensor<?xf32>) {
  // expected-error @below {{needs an indptr with one element more than there are segments: dims = ["T+1"]}}
  %0 = fuse.segment_reduce add %x by %indptr : tensor<?xf32>, tensor<?xi32> -> tensor<?xf32>
  fuse.return %0 : tensor<?xf32>
}

// -----

fuse.kernel @k(%x: tensor<?xf32>, %indptr: tensor<4xi32>) -> (out: tensor<4xf32>) {
  // expected-error @below {{needs one more element in 'tensor<4xi32>' than rows in 'tensor<4xf32>'}}
  %0 = fuse.segment_reduce add %x by %indptr : tensor<?xf32>, tensor<4xi32> -> tensor<4xf32>
  fuse.return %0 : tensor<4xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>, %indptr: tensor<4xi32>) -> (out: tensor<3x4xf32>) {
  // expected-error @below {{gives 'tensor<3x8xf32>', not 'tensor<3x4xf32>'}}
  %0 = fuse.segment_reduce max %x by %indptr : tensor<?x8xf32>, tensor<4xi32> -> tensor<3x4xf32>
  fuse.return %0 : tensor<3x4xf32>
}

// -----

fuse.kernel @k(%x: tensor<?xf32>) -> (out: tensor<3xi32>) {
  %indptr = fuse.iota 0 : tensor<4xi32>
  // expected-error @below {{needs its indptr to be an input of the kernel}}
  %0 = fuse.segment_length %x by %indptr : tensor<?xf32>, tensor<4xi32> -> tensor<3xi32>
  fuse.return %0 : tensor<3xi32>
}

// -----

fuse.kernel @k(%table: tensor<16x8xf32>, %ids: tensor<?x2xi32>) -> (out: tensor<?x8xf32>) {
  // expected-error @below {{gives 'tensor<?x2x8xf32>', not 'tensor<?x8xf32>'}}
  %0 = fuse.gather %table[%ids] : tensor<16x8xf32>, tensor<?x2xi32> -> tensor<?x8xf32>
  fuse.return %0 : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?xf32>) -> (out: tensor<?xf32>) {
  %finite = arith.cmpf ord, %x, %x : tensor<?xf32>
  // expected-error @below {{may only be used by fuse.return}}
  %0 = fuse.write_if %finite, %x : tensor<?xi1>, tensor<?xf32>
  %1 = arith.negf %0 : tensor<?xf32>
  fuse.return %1 : tensor<?xf32>
}
