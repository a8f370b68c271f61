// RUN: warpsmith-opt %s --distribute-tiles | FileCheck %s

// Three teams pass values through shared memory at the same time, so each has 128 bytes of its own.
// CHECK: %[[EACH:.*]] = arith.constant 128 : i32
// CHECK: arith.muli %{{.*}}, %[[EACH]]
!across = tensor<32xi32, #tile.layout<lane 32 d0>>
!paired = tensor<32xi32, #tile.layout<reg 2 d0, lane 16 d0, lane 2 copy>>
tile.kernel @k() attributes {threads = 96} {
  tile.roles {
    tile.role 3 of 32 {
    ^bb0(%team: i32):
      %own = fuse.broadcast %team : i32 -> !across
      %moved = tile.relayout %own : !across -> !paired
    }
  }
}
