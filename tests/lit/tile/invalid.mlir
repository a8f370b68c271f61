// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{has 48 threads; a block is 1 to 32 whole warps}}
tile.kernel @k() attributes {threads = 48} {}

// -----

// expected-error @below {{has row_threads = 24}}
tile.kernel @k() attributes {threads = 96, row_threads = 24} {}

// -----

tile.kernel @k(%p: i64) attributes {threads = 32} {
  // expected-error @below {{has 1 strides for 'tensor<4x8xf32>'}}
  %0 = tile.load %p strides [4] : tensor<4x8xf32>
}

// -----

tile.kernel @k(%p: i64) attributes {threads = 32} {
  // expected-error @below {{has the alignment 12, which is no power of two}}
  %0 = tile.load %p strides [4] {alignment = 12} : tensor<8xf32>
}

// -----

tile.kernel @k(%p: i64) attributes {threads = 32} {
  // expected-error @below {{moves whole bytes}}
  %0 = tile.load %p strides [1] : tensor<3xf4E2M1FN>
}

// -----

tile.kernel @k(%p: i64) attributes {threads = 32} {
  // expected-error @below {{the lane factors multiply to 16, but a warp has 32}}
  %0 = fuse.iota 0 : tensor<16xi32, #tile.layout<lane 16 d0>>
}

// -----

tile.kernel @k(%p: i64) attributes {threads = 32} {
  // expected-error @below {{registers cannot be copies}}
  %0 = fuse.iota 0 : tensor<32xi32, #tile.layout<reg 2 copy, lane 32 d0>>
}

// -----

tile.kernel @k(%p: i64) attributes {threads = 32} {
  // expected-error @below {{the layout covers 32 elements of d0, which has 40}}
  %0 = fuse.iota 0 : tensor<40xi32, #tile.layout<lane 32 d0>>
}

// -----

tile.kernel @k(%p: i64) attributes {threads = 32} {
  // expected-error @below {{the layout names d1, but the tile has 1 dimensions}}
  %0 = fuse.iota 0 : tensor<1xi32, #tile.layout<lane 32 d1>>
}

// -----

tile.kernel @k(%p: i64) attributes {threads = 32} {
  // expected-error @below {{expected reg, lane or warp, not thread}}
  %0 = fuse.iota 0 : tensor<32xi32, #tile.layout<thread 32 d0>>
}
