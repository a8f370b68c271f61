// RUN: warpsmith-opt %s --split-input-file --assign-layouts --mlir-print-local-scope | FileCheck %s

// A width that is no power of two gets padding; a reduction leaves copies; a reshape keeps every element in place.
// CHECK-LABEL: @blocks
// CHECK: tile.load {{.*}} : tensor<1x2944xf32, #tile.layout<reg 8 d1, lane 32 d1, warp 3 d1, reg 4 d1>>
// CHECK: fuse.reshape {{.*}} -> tensor<1x23x128xf32, #tile.layout<reg 8 d2, lane 16 d2, lane 2 d1, warp 3 d1, reg 4 d1>>
// CHECK: fuse.reduce {{.*}} -> tensor<1x23xf32, #tile.layout<lane 16 copy, lane 2 d1, warp 3 d1, reg 4 d1>>
// CHECK-NOT: tile.relayout
tile.kernel @blocks(%p: i64) attributes {threads = 96, row_threads = 96, run = 8} {
  %x = tile.load %p strides [0, 4] : tensor<1x2944xf32>
  %blocks = fuse.reshape %x : tensor<1x2944xf32> -> tensor<1x23x128xf32>
  %best = fuse.reduce max %blocks dim 2 : tensor<1x23x128xf32> -> tensor<1x23xf32>
  tile.store %best, %p strides [0, 4] : tensor<1x23xf32>
}

// -----

// CHECK-LABEL: @winners
// CHECK: fuse.topk {{.*}} -> tensor<4x6xf32, #tile.layout<lane 8 d1, lane 4 copy, warp 4 d0>>
tile.kernel @winners(%p: i64) attributes {threads = 128, row_threads = 32, run = 5} {
  %x = tile.load %p strides [640, 4] : tensor<4x160xf32>
  %values, %indices = fuse.topk %x : tensor<4x160xf32> -> tensor<4x6xf32>
  tile.store %indices, %p strides [24, 4] : tensor<4x6xi32>
}

// -----

#seed = #tile.layout<lane 32 d0, reg 2 d0>
#other = #tile.layout<reg 2 d0, lane 32 d0>

// A load is made in the seed's layout. Only where that result is needed in another does data move.
// CHECK-LABEL: @seeded
// CHECK: tile.load {{.*}} : tensor<64xi32, #tile.layout<lane 32 d0, reg 2 d0>>
// CHECK-NEXT: %[[SUM:.*]] = arith.addi
// CHECK-NEXT: tile.relayout %[[SUM]] {{.*}} -> tensor<64xi32, #tile.layout<reg 2 d0, lane 32 d0>>
tile.kernel @seeded(%p: i64) attributes {threads = 32} {
  %given = fuse.iota 0 : tensor<64xi32, #seed>
  %seed = tile.relayout %given : tensor<64xi32, #seed> -> tensor<64xi32>
  %x = tile.load %p strides [4] : tensor<64xi32>
  %sum = arith.addi %x, %seed : tensor<64xi32>
  %wanted = tile.relayout %sum : tensor<64xi32> -> tensor<64xi32, #other>
  tile.store %wanted, %p strides [4] : tensor<64xi32, #other>
}

// -----

// CHECK-LABEL: @loop
// CHECK: scf.for {{.*}} -> (tensor<1x64xf32, #tile.layout<reg 2 d1, lane 32 d1>>)
tile.kernel @loop(%p: i64, %n: i32) attributes {threads = 32, run = 2} {
  %first = tile.load %p strides [0, 4] : tensor<1x64xf32>
  %last = scf.for %i = %n to %n step %n iter_args(%x = %first) -> tensor<1x64xf32> : i32 {
    %twice = arith.addf %x, %x : tensor<1x64xf32>
    scf.yield %twice : tensor<1x64xf32>
  }
  tile.store %last, %p strides [0, 4] : tensor<1x64xf32>
}
