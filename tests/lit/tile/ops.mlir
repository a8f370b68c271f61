// RUN: warpsmith-opt %s | warpsmith-opt | FileCheck %s

// Neighbouring factors merge, and those of size 1 go.
// CHECK: #layout = #tile.layout<reg 8 d1, lane 16 d1, lane 2 copy, warp 4 d0>
#rows = #tile.layout<reg 2 d1, reg 4 d1, lane 16 d1, warp 1 d1, lane 2 copy, warp 4 d0>

// CHECK-LABEL: tile.kernel @copy(%arg0: i64, %arg1: i64, %arg2: i1) attributes {{.*}}threads = 128
tile.kernel @copy(%address: i64, %stride: i64, %wanted: i1) attributes {threads = 128} {
  // CHECK: tile.block_index 1
  %block = tile.block_index 1
  // CHECK: tile.wait_for_predecessor
  tile.wait_for_predecessor
  %mask = fuse.broadcast %wanted : i1 -> tensor<4x128xi1, #rows>
  // CHECK: tile.load %arg0 strides [%arg1, 2] where %{{.*}} access streaming {alignment = 16 : i64} : tensor<4x128xbf16, #layout>
  %x = tile.load %address strides [%stride, 2] where %mask access streaming {alignment = 16} : tensor<4x128xbf16, #rows>
  // CHECK: tile.barrier warp
  tile.barrier warp
  %offsets = fuse.iota 0 : tensor<4x128xi64, #rows>
  // CHECK: tile.store %{{.*}}, %arg0 + %{{.*}} strides [0, 2] : tensor<4x128xbf16, #layout>
  tile.store %x, %address + %offsets strides [0, 2] : tensor<4x128xbf16, #rows>
}
