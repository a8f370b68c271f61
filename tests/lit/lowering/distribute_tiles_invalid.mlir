// RUN: warpsmith-opt %s --distribute-tiles --split-input-file --verify-diagnostics

tile.kernel @k(%p: i64) attributes {threads = 32} {
  // expected-error @below {{has no layout for 'tensor<32xi32>'; run assign-layouts first}}
  %0 = fuse.iota 0 : tensor<32xi32>
}

// -----

tile.kernel @k(%p: i64) attributes {threads = 64} {
  // expected-error @below {{over 1 warps, but 2 run it}}
  %0 = fuse.iota 0 : tensor<32xi32, #tile.layout<lane 32 d0>>
}

// -----

tile.kernel @k(%p: i64) attributes {threads = 32} {
  // expected-error @below {{needs each thread to hold whole bytes}}
  %0 = tile.load %p strides [1] : tensor<32xf4E2M1FN, #tile.layout<lane 32 d0>>
}

// -----

#a = #tile.layout<reg 64 d0, lane 32 d0, warp 32 d0>
#b = #tile.layout<lane 32 d0, warp 32 d0, reg 64 d0>
// expected-error @below {{bytes of shared memory, but sm_90a has 232448}}
tile.kernel @k() attributes {threads = 1024} {
  %0 = fuse.iota 0 : tensor<65536xi32, #a>
  %1 = tile.relayout %0 : tensor<65536xi32, #a> -> tensor<65536xi32, #b>
}
