// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics

fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) {
  // expected-error @below {{names dimension 2, but 'tensor<?x8xi32>' has 2}}
  %0 = fuse.iota 2 : tensor<?x8xi32>
  fuse.return %x : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) {
  // expected-error @below {{lists 1 dims, but 'tensor<?x8xf32>' has 2}}
  %0 = fuse.broadcast %x dims [0] : tensor<?x8xf32> -> tensor<?x8x2xf32>
  fuse.return %x : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) {
  // expected-error @below {{puts dimension 1 of 'tensor<?x8xf32>' at dimension 2 of 'tensor<?x8x2xf32>', which has another size}}
  %0 = fuse.broadcast %x dims [0, 2] : tensor<?x8xf32> -> tensor<?x8x2xf32>
  fuse.return %x : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) {
  // expected-error @below {{turns 8 elements of 'tensor<?x8xf32>' into 9 of 'tensor<?x3x3xf32>'}}
  %0 = fuse.reshape %x : tensor<?x8xf32> -> tensor<?x3x3xf32>
  fuse.return %x : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) {
  // expected-error @below {{cannot regroup dynamic dimensions}}
  %0 = fuse.reshape %x : tensor<?x8xf32> -> tensor<8x?xf32>
  fuse.return %x : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) {
  // expected-error @below {{takes 4 elements from 5, but dimension 1 has 8}}
  %0 = fuse.slice %x dim 1 from 5 : tensor<?x8xf32> -> tensor<?x4xf32>
  fuse.return %x : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) {
  // expected-error @below {{needs dimension 0 to be static}}
  %0 = fuse.slice %x dim 0 from 0 : tensor<?x8xf32> -> tensor<1x8xf32>
  fuse.return %x : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) {
  // expected-error @below {{cannot shorten 'tensor<?x8xf32>' to 'tensor<?x4xf32>'; use fuse.slice}}
  %0 = fuse.pad %x dim 1 : tensor<?x8xf32> -> tensor<?x4xf32>
  fuse.return %x : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) {
  // expected-error @below {{is for floating-point types}}
  %0 = fuse.convert %x : tensor<?x8xf32> -> tensor<?x8xi32>
  fuse.return %x : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) {
  // expected-error @below {{of 'tensor<?x8xf32>' gives 'tensor<?xf32>', not 'tensor<8xf32>'}}
  %0 = fuse.reduce add %x dim 1 : tensor<?x8xf32> -> tensor<8xf32>
  fuse.return %x : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) {
  // expected-error @below {{can choose 1 to 8 of 8 keys, not 9}}
  %0:2 = fuse.topk %x : tensor<?x8xf32> -> tensor<?x9xf32>
  fuse.return %x : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) {
  // expected-error @below {{can choose 1 to 8 of 8 keys, not 0}}
  %0 = fuse.topk_mask 0 of %x : tensor<?x8xf32>
  fuse.return %x : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) {
  // expected-error @below {{joins 16 elements along dimension 1, but 'tensor<?x17xf32>' has 17}}
  %0 = fuse.concat %x, %x dim 1 : tensor<?x8xf32>, tensor<?x8xf32> -> tensor<?x17xf32>
  fuse.return %x : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) {
  // expected-error @below {{needs dimension 0 to be static}}
  %0 = fuse.concat %x, %x dim 0 : tensor<?x8xf32>, tensor<?x8xf32> -> tensor<?x8xf32>
  fuse.return %x : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) {
  // expected-error @below {{names dimension 2, but 'tensor<?x8xf32>' has 2}}
  %0 = fuse.concat %x, %x dim 2 : tensor<?x8xf32>, tensor<?x8xf32> -> tensor<?x16xf32>
  fuse.return %x : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>, %y: tensor<?x8xf16>) -> (out: tensor<?x8xf32>) {
  // expected-error @below {{requires the same element type}}
  %0 = fuse.concat %x, %y dim 1 : tensor<?x8xf32>, tensor<?x8xf16> -> tensor<?x16xf32>
  fuse.return %x : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>, %y: tensor<4x8xf32>) -> (out: tensor<?x8xf32>) {
  // expected-error @below {{gives 'tensor<4x16xf32>', not 'tensor<?x16xf32>'}}
  %0 = fuse.concat %x, %y dim 1 : tensor<?x8xf32>, tensor<4x8xf32> -> tensor<?x16xf32>
  fuse.return %x : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>, %y: tensor<?x8xf32> {dims = ["N"]}) -> (out: tensor<?x8xf32>) {
  // expected-error @below {{needs the sizes N and T to be equal}}
  %0 = fuse.concat %x, %y dim 1 : tensor<?x8xf32>, tensor<?x8xf32> -> tensor<?x16xf32>
  fuse.return %x : tensor<?x8xf32>
}
