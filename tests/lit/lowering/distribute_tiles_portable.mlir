// RUN: warpsmith-opt %s --distribute-tiles=arch=sm_80 --verify-diagnostics

#a = #tile.layout<reg 32 d0, lane 32 d0, warp 32 d0>
#b = #tile.layout<lane 32 d0, warp 32 d0, reg 32 d0>
// expected-warning @below {{131072 bytes of shared memory, so its sm_80 code will not run on later GPUs that have 101376}}
tile.kernel @k() attributes {threads = 1024} {
  %0 = fuse.iota 0 : tensor<32768xi32, #a>
  %1 = tile.relayout %0 : tensor<32768xi32, #a> -> tensor<32768xi32, #b>
}
