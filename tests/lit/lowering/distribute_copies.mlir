// RUN: warpsmith-opt %s | warpsmith-opt --distribute-tiles | FileCheck %s

// A probe does not wait, and spares the acquire its wait. A copy announces its own bytes.
// CHECK: %[[READY:.*]] = {{.*}}mbarrier.test_wait.parity
// CHECK: %[[LATE:.*]] = arith.xori %[[READY]]
// CHECK: scf.if %[[LATE]]
// CHECK-NEXT: mbarrier.try_wait.parity
// CHECK: mbarrier.expect_tx.shared::cta.b64 [$2], 512; cp.async.bulk.shared::cluster.global
// CHECK: mbarrier.arrive.shared::cta.b64
!scales = !tile.buffer<tensor<32x4xf32>>
!ring = !tile.ring<2 of !scales>
tile.kernel @k(%address: i64, %zero: i32) attributes {threads = 64} {
  %ring = tile.ring : !ring
  %at = tile.start %zero
  tile.roles {
    tile.role 1 of 32 {
    ^bb0(%team: i32):
      %ready = tile.probe %ring[%at] : !ring
      %full = tile.acquire drain %ring[%at] unless %ready : !ring
      %scale = tile.read %full shift %zero : !scales -> f32
      tile.release drain %ring[%at] : !ring
    }
    tile.role 1 of 32 {
    ^bb0(%team: i32):
      %free = tile.acquire fill %ring[%at] : !ring
      tile.copy %address into %free : !scales
      tile.release fill %ring[%at] : !ring
    }
  }
}
