// RUN: warpsmith-opt %s --verify-diagnostics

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

tile.kernel @ue4m3_on_bytes(%p: i64) attributes {threads = 128} {
  %a = tile.load %p strides [32, 4] : !a
  %as = tile.load %p strides [4] : !as
  %b = tile.load %p strides [32, 4] : !b
  %bs = tile.load %p strides [4] : !bs
  %c = tile.load %p strides [64, 4] : !d
  // expected-error @below {{cannot multiply 'f8E4M3FN' by 'f4E2M1FN' with scales of 'f8E4M3FN'}}
  %0 = tile.warp_mma %a * %as, %b * %bs plus %c of f8E4M3FN, f4E2M1FN by f8E4M3FN : !a, !as, !b, !bs -> !d
}

tile.kernel @exchanged_scales(%p: i64) attributes {threads = 128} {
  %a = tile.load %p strides [32, 4] : !a
  %as = tile.load %p strides [4] : !as
  %b = tile.load %p strides [32, 4] : !b
  %bs = tile.load %p strides [4] : !bs
  %c = tile.load %p strides [64, 4] : !d
  // expected-error @below {{needs a's scales to be 'tensor<64xi32}}
  %0 = tile.warp_mma %a * %bs, %b * %as plus %c of f8E5M2, f8E5M2 by f8E8M0FNU : !a, !bs, !b, !as -> !d
}

tile.kernel @b_laid_out_as_a(%p: i64) attributes {threads = 128} {
  %a = tile.load %p strides [32, 4] : !a
  %as = tile.load %p strides [4] : !as
  %b = tile.load %p strides [32, 4] : !b
  %bs = tile.load %p strides [4] : !bs
  %c = tile.load %p strides [64, 4] : !d
  // expected-error @below {{needs b to be 'tensor<16x8xi32}}
  %0 = tile.warp_mma %a * %as, %a * %bs plus %c of f8E5M2, f8E5M2 by f8E8M0FNU : !a, !as, !a, !bs -> !d
}

tile.kernel @integer_result(%p: i64) attributes {threads = 128} {
  %a = tile.load %p strides [32, 4] : !a
  %as = tile.load %p strides [4] : !as
  %b = tile.load %p strides [32, 4] : !b
  %bs = tile.load %p strides [4] : !bs
  %c = tile.load %p strides [64, 4] : !d
  // expected-error @below {{gives f32 in the layout}}
  %0 = tile.warp_mma %a * %as, %b * %bs plus %a of f8E5M2, f8E5M2 by f8E8M0FNU : !a, !as, !b, !bs -> !a
}
