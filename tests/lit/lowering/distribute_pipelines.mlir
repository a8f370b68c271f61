// RUN: warpsmith-opt %s | warpsmith-opt --distribute-tiles | FileCheck %s

// One arrival fills a stage and four warps free it; its bytes are those of the buffer.
// CHECK: mbarrier.init.shared::cta.b64 [$0+8], 1;
// CHECK: mbarrier.init.shared::cta.b64 [$0+24], 4;
// CHECK: mbarrier.try_wait.parity
// CHECK: wgmma.fence
// CHECK-COUNT-4: wgmma.mma_async.sync.aligned.m64n8k32.f32.e4m3.e4m3
// CHECK: wgmma.commit_group
// CHECK: wgmma.wait_group.sync.aligned 0;
// CHECK: mbarrier.arrive.shared::cta.b64
// CHECK: cp.async.bulk.tensor.2d
// CHECK: %[[BYTES:.*]] = arith.constant 8192
// CHECK: mbarrier.arrive.expect_tx.shared::cta.b64 _, [$1], $2;{{.*}}%[[BYTES]]
!codes = !tile.buffer<tensor<64x128xf8E4M3FN>, swizzle 128>
!ring = !tile.ring<2 of !codes>
!sum = tensor<64x8xf32, #tile.layout<reg 2 d1, lane 4 d1, lane 8 d0, reg 2 d0, warp 4 d0>>
tile.kernel @k(%map: !host.tensor_map, %zero: i32) attributes {threads = 160} {
  %ring = tile.ring : !ring
  %at = tile.start %zero
  tile.roles {
    tile.role 1 of 128 {
    ^bb0(%team: i32):
      %full = tile.acquire drain %ring[%at] : !ring
      %pending = tile.mma %full, %full depth 128 : !codes, !codes -> !tile.in_flight<!sum>
      %sum = tile.mma_wait %pending : !tile.in_flight<!sum>
      tile.release drain %ring[%at] : !ring
    }
    tile.role 1 of 32 {
    ^bb0(%team: i32):
      %free = tile.acquire fill %ring[%at] : !ring
      tile.tma_load %map[%zero, %zero] into %free : !codes
      tile.release fill %ring[%at] : !ring
    }
  }
}
