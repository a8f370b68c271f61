// RUN: warpsmith-opt %s | warpsmith-opt --distribute-tiles=arch=sm_120a | FileCheck %s
// RUN: warpsmith-opt %s --distribute-tiles=arch=sm_90a | FileCheck %s --check-prefix=HOPPER --implicit-check-not=block_scale
// RUN: not warpsmith-opt %s --distribute-tiles=arch=sm_80 2>&1 | FileCheck %s --check-prefix=AMPERE

// AMPERE: needs FP8 tensor cores, which sm_80 lacks

#a = #tile.layout<lane 4 d1, lane 8 d0, reg 2 d0, warp 4 d0, reg 2 d1>
#a_rows = #tile.layout<lane 4 copy, lane 8 d0, reg 2 d0, warp 4 d0>
#b = #tile.layout<lane 4 d1, lane 8 d0, reg 2 d1, reg 2 d0, warp 4 copy>
#b_rows = #tile.layout<lane 4 copy, lane 8 d0, reg 2 d0, warp 4 copy>
#d = #tile.layout<reg 2 d1, lane 4 d1, lane 8 d0, reg 2 d0, warp 4 d0, reg 2 d1>
!a = tensor<64x8xi32, #a>
!as = tensor<64xi32, #a_rows>
!b = tensor<16x8xi32, #b>
!bs = tensor<16xi32, #b_rows>
!d = tensor<64x16xf32, #d>

tile.kernel @kinds(%p: i64) attributes {threads = 128} {
  %a = tile.load %p strides [32, 4] : !a
  %as = tile.load %p strides [4] : !as
  %b = tile.load %p strides [32, 4] : !b
  %bs = tile.load %p strides [4] : !bs
  %c = tile.load %p strides [64, 4] : !d
  // CHECK-COUNT-2: m16n8k32.row.col.kind::mxf8f6f4.block_scale.scale_vec::1X.f32.e5m2.e2m1.f32.ue8m0
  // HOPPER-COUNT-2: m16n8k32.row.col.f32.e5m2.e4m3.f32
  %0 = tile.warp_mma %a * %as, %b * %bs plus %c of f8E5M2, f4E2M1FN by f8E8M0FNU : !a, !as, !b, !bs -> !d
  // CHECK-COUNT-2: m16n8k64.row.col.kind::mxf4nvf4.block_scale.scale_vec::2X.f32.e2m1.e2m1.f32.ue8m0
  // HOPPER-COUNT-4: m16n8k32.row.col.f32.e4m3.e4m3.f32
  %1 = tile.warp_mma %a * %as, %b * %bs plus %0 of f4E2M1FN, f4E2M1FN by f8E8M0FNU : !a, !as, !b, !bs -> !d
  // CHECK-COUNT-2: m16n8k64.row.col.kind::mxf4nvf4.block_scale.scale_vec::4X.f32.e2m1.e2m1.f32.ue4m3
  // HOPPER-COUNT-8: m16n8k32.row.col.f32.e4m3.e4m3.f32
  %2 = tile.warp_mma %a * %as, %b * %bs plus %1 of f4E2M1FN, f4E2M1FN by f8E4M3FN : !a, !as, !b, !bs -> !d
  // CHECK-NOT: mma.sync
  // HOPPER-NOT: mma.sync
  tile.store %2, %p strides [64, 4] : !d
}
