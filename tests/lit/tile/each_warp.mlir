// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics --fuse-to-tile --distribute-tiles | FileCheck %s

// Each warp's first lane stores, and no warp waits for another.
// CHECK-LABEL: llvm.func @numbers
// CHECK: arith.remui %{{.*}}, %c32_i32
// CHECK: st.global.b32
// CHECK-NOT: barrier
tile.kernel @numbers(%to: i64) attributes {threads = 128} {
  tile.each_warp {
  ^bb0(%warp: i32):
    tile.store %warp, %to strides [] : i32
  }
}

// -----

tile.kernel @k() attributes {threads = 128} {
  // expected-error @below {{needs a body that takes the warp's number as one i32}}
  tile.each_warp {
    tile.barrier
  }
}
