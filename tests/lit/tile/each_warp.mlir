// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics --fuse-to-tile --distribute-tiles | FileCheck %s

// Each warp's first lane stores, and the vote is a barrier of the whole block.
// CHECK-LABEL: llvm.func @vote
// CHECK: arith.remui %{{.*}}, %c32_i32
// CHECK: st.global.b32
// CHECK: bar.red.or.pred
tile.kernel @vote(%to: i64, %limit: i32) attributes {threads = 128} {
  %any = tile.each_warp {
  ^bb0(%warp: i32):
    tile.store %warp, %to strides [] : i32
    %late = arith.cmpi sgt, %warp, %limit : i32
    tile.vote %late
  }
  scf.if %any {
    tile.store %limit, %to strides [] : i32
  }
}

// -----

// CHECK-LABEL: llvm.func @unheeded
// CHECK-NOT: bar.red
tile.kernel @unheeded(%to: i64) attributes {threads = 128} {
  %any = tile.each_warp {
  ^bb0(%warp: i32):
    tile.store %warp, %to strides [] : i32
    %no = arith.constant false
    tile.vote %no
  }
}

// -----

tile.kernel @k(%flag: i1) attributes {threads = 128} {
  // expected-error @below {{needs a body that takes the warp's number as one i32}}
  %any = tile.each_warp {
    tile.vote %flag
  }
}
