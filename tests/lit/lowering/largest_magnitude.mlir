// RUN: warpsmith-opt %s --distribute-tiles | FileCheck %s

// A warp finds the largest magnitude by its bits. Any other maximum takes shuffles.
#row = #tile.layout<lane 32 d0>
#one = #tile.layout<lane 32 copy>
// CHECK-LABEL: llvm.func @peaks
// CHECK-NOT: nvvm.shfl
// CHECK: redux.sync.max.u32
// CHECK-COUNT-5: nvvm.shfl
tile.kernel @peaks(%from: i64) attributes {threads = 32} {
  %x = tile.load %from strides [4] : tensor<32xf32, #row>
  %sizes = math.absf %x : tensor<32xf32, #row>
  %size = fuse.reduce max %sizes dim 0 : tensor<32xf32, #row> -> tensor<f32, #one>
  %peak = fuse.reduce max %x dim 0 : tensor<32xf32, #row> -> tensor<f32, #one>
}
