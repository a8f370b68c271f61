// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics --tile-to-llvm | FileCheck %s

// A thread has eight elements of each share: two vectors for the other block, and two from it.
// CHECK-LABEL: @vectors
// CHECK-COUNT-4: st.async{{.*}}.v4.f32
// CHECK-COUNT-4: ld.shared.v4.f32
!ring = !tile.ring<1 of !tile.buffer<tensor<8x32xf32>>>
!part = tensor<16x32xf32, #tile.layout<lane 32 d1, reg 16 d0>>
!sum = tensor<8x32xf32, #tile.layout<lane 32 d1, reg 8 d0>>
tile.kernel @vectors(%zero: i32, %at: i64) attributes {threads = 32, cluster = 2} {
  %ring = tile.ring : !ring
  %start = tile.start %zero
  tile.roles {
    tile.role 1 of 32 {
    ^bb0(%team: i32):
      tile.invite %ring[%start] : !ring
      %part = tile.load %at strides [128, 4] : !part
      %sum = tile.cluster_sum %part through %ring[%start] by_thread : !ring, !part -> !sum
      tile.store %sum, %at strides [128, 4] : !sum
    }
  }
}

// -----

!ring = !tile.ring<1 of !tile.buffer<tensor<16x32xf32>>>
!part = tensor<32x32xf32, #tile.layout<reg 32 d1, lane 32 d0>>
!sum = tensor<16x32xf32, #tile.layout<reg 16 d1, lane 2 d1, lane 16 d0>>
tile.kernel @rows_in_lanes(%zero: i32, %at: i64) attributes {threads = 32, cluster = 2} {
  %ring = tile.ring : !ring
  %start = tile.start %zero
  tile.roles {
    tile.role 1 of 32 {
    ^bb0(%team: i32):
      tile.invite %ring[%start] : !ring
      %part = tile.load %at strides [128, 4] : !part
      // expected-error @below {{needs one team, and each thread to hold the same elements of every share}}
      %sum = tile.cluster_sum %part through %ring[%start] by_thread : !ring, !part -> !sum
    }
  }
}
