// RUN: warpsmith-opt %s --split-input-file --distribute-tiles | FileCheck %s
// RUN: warpsmith-opt %s --split-input-file --distribute-tiles=arch=sm_80 | FileCheck %s --check-prefix=SM80

// SM80-NOT: griddepcontrol
// SM80-NOT: cvt.rn.satfinite

#row = #tile.layout<reg 8 d0, lane 32 d0, reg 2 d0>

// Sixteen bytes an access, offsets in the instruction, and a predicate only where there is padding.
// CHECK-LABEL: llvm.func @wide
// CHECK-SAME: nvvm.reqntid = array<i32: 32>
// CHECK: griddepcontrol.wait;
// CHECK: "ld.global.v4.b32 {$0, $1, $2, $3}, [$4+0];"
// CHECK: "@$5 ld.global.v4.b32 {$0, $1, $2, $3}, [$4+512];"
// CHECK-COUNT-8: cvt.rn.satfinite.e4m3x2.f32
// CHECK: "st.global.v2.b32 [$0+0], {$1, $2};"
tile.kernel @wide(%p: i64) attributes {threads = 32} {
  tile.wait_for_predecessor
  %x = tile.load %p strides [2] {alignment = 16} : tensor<400xbf16, #row>
  %q = fuse.convert %x : tensor<400xbf16, #row> -> tensor<400xf8E4M3FN, #row>
  tile.store %q, %p strides [1] {alignment = 16} : tensor<400xf8E4M3FN, #row>
}

// -----

#row = #tile.layout<lane 32 d0, warp 3 d0>
#sum = #tile.layout<lane 32 copy, warp 3 copy>

// CHECK-LABEL: llvm.func @block_sum
// CHECK-COUNT-5: nvvm.shfl.sync bfly
// CHECK: llvm.store
// CHECK: nvvm.barrier
// CHECK-COUNT-3: llvm.load
// CHECK-NOT: nvvm.barrier
tile.kernel @block_sum(%p: i64) attributes {threads = 96} {
  %x = tile.load %p strides [4] : tensor<96xf32, #row>
  %sum = fuse.reduce add %x dim 0 : tensor<96xf32, #row> -> tensor<f32, #sum>
}

// -----

#keys = #tile.layout<reg 4 d0, lane 32 d0>
#best = #tile.layout<lane 4 d0, lane 8 copy>

// A 16-bit key shares a register with its index, so a winner takes one warp-wide maximum.
// CHECK-LABEL: llvm.func @warp_topk
// CHECK-COUNT-3: redux.sync.max.u32
// CHECK-NOT: redux
// CHECK-NOT: shfl
tile.kernel @warp_topk(%p: i64) attributes {threads = 32} {
  %x = tile.load %p strides [2] : tensor<128xbf16, #keys>
  %values, %indices = fuse.topk %x : tensor<128xbf16, #keys> -> tensor<3xbf16, #best>
  tile.store %indices, %p strides [4] : tensor<3xi32, #best>
}

// -----

#a = #tile.layout<reg 2 d0, reg 2 d1, lane 32 d1>
#b = #tile.layout<reg 2 d1, lane 32 d1, reg 2 d0>
#c = #tile.layout<lane 32 d1, reg 2 d1, reg 2 d0>

// CHECK-LABEL: llvm.func @registers_only
// CHECK-NOT: llvm.store
// CHECK-LABEL: llvm.func @between_lanes
// CHECK-COUNT-4: llvm.store
// CHECK: nvvm.bar.warp.sync
// CHECK-COUNT-4: llvm.load
tile.kernel @registers_only() attributes {threads = 32} {
  %x = fuse.iota 1 : tensor<2x64xi32, #a>
  %y = tile.relayout %x : tensor<2x64xi32, #a> -> tensor<2x64xi32, #b>
}
tile.kernel @between_lanes() attributes {threads = 32} {
  %x = fuse.iota 1 : tensor<2x64xi32, #a>
  %y = tile.relayout %x : tensor<2x64xi32, #a> -> tensor<2x64xi32, #c>
}
