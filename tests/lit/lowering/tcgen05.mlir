// RUN: warpsmith-opt %s | warpsmith-opt --distribute-tiles=arch=sm_100a | FileCheck %s
// RUN: not warpsmith-opt %s --distribute-tiles=arch=sm_120a 2>&1 | FileCheck %s --check-prefix=SM120

// SM120: needs tensor memory, which sm_120a lacks

#d = #tile.layout<reg 2 d1, lane 4 d1, lane 8 d0, reg 2 d0, warp 8 d0, reg 4 d1>
#w = #tile.layout<lane 32 d0, reg 4 d0>
!a = !tile.buffer<tensor<128x16xi32>, swizzle 64>
!b = !tile.buffer<tensor<16x16xi32>, swizzle 64>
!s = !tile.buffer<tensor<128x1xi32> in scale_blocks>
!t = !tile.buffer<tensor<128x1xi32> in tensor_scales>
!d = !tile.buffer<tensor<128x32xf32> in tensor_memory>
!stages = !tile.ring<2 of !a, !b, !s>
!sums = !tile.ring<2 of !d>

// The leader's stage also waits for the other block, and its sums for the 8 warps of both.
// CHECK: mbarrier.init.shared::cta.b64 [$0+0], 2;
// CHECK: mbarrier.init.shared::cta.b64 [$0+0], 1;
// CHECK: mbarrier.init.shared::cta.b64 [$0+16], 16;
// CHECK: barrier.cluster.wait
// CHECK: tcgen05.alloc.cta_group::2.sync.aligned.shared::cta.b32 [$0], 128;
tile.kernel @pair(%map: !host.tensor_map, %p: i64, %n: i32, %keep: i1) attributes {threads = 320, cluster = 2} {
  %stages = tile.ring : !stages
  %sums = tile.ring : !sums
  tile.roles paired {
    tile.role 1 of 256 {
    ^bb0(%team: i32):
      // CHECK: mbarrier.try_wait
      // CHECK: tcgen05.fence::after_thread_sync
      // CHECK: tcgen05.ld.sync.aligned.16x256b.x4.b32
      // CHECK: tcgen05.wait::ld
      // CHECK: tcgen05.fence::before_thread_sync
      // CHECK: mbarrier.arrive.shared::cluster
      %at = tile.seek %sums to %n : !sums
      %d = tile.acquire drain %sums[%at] : !sums
      %x = tile.tensor_load %d : !d -> tensor<128x32xf32, #d>
      tile.release drain %sums[%at] : !sums
      tile.store %x, %p strides [128, 4] : tensor<128x32xf32, #d>
    }
    tile.role 1 of 32 {
    ^bb0(%team: i32):
      // CHECK: fence.proxy.async
      %at = tile.start %n
      %a, %b, %s = tile.acquire fill %stages[%at] : !stages
      tile.tma_load %map[%n, %n] into %a : !a
      tile.tma_load %map[%n, %n] into %b : !b
      %words = tile.load %p strides [4] : tensor<128xi32, #w>
      tile.write %words, %s : tensor<128xi32, #w>, !s
      tile.release fill %stages[%at] : !stages
    }
    tile.role 1 of 32 {
    ^bb0(%team: i32):
      // CHECK: mbarrier.arrive.shared::cluster
      // CHECK: tcgen05.fence::after_thread_sync
      // CHECK: tcgen05.cp.cta_group::2.32x128b.warpx4
      // CHECK-COUNT-2: tcgen05.mma.cta_group::2.kind::mxf4.block_scale.block32
      // CHECK-COUNT-2: tcgen05.commit.cta_group::2{{.*}}multicast::cluster
      %at = tile.start %n
      %d = tile.acquire fill %sums[%at] : !sums
      %a, %b, %s = tile.acquire drain %stages[%at] : !stages
      %t = tile.copy_scales %s : !s -> !t
      tile.tcgen05_mma #tile.tcgen05<f4E2M1FN, f4E2M1FN by f8E8M0FNU> %a * %t : !t, %b * %t : !t depth 128
          into %d keep %keep : !a, !b -> !d
      tile.release drain %stages[%at] : !stages
      tile.release fill %sums[%at] : !sums
    }
  }
  // CHECK: barrier.cluster.wait
  // CHECK: tcgen05.dealloc.cta_group::2.sync.aligned.b32 $0, 128;
}
