// RUN: warpsmith-opt %s --schedule-kernels --cse | FileCheck %s
// RUN: warpsmith-opt %s --fuse-to-tile | warpsmith-opt --distribute-tiles | FileCheck %s --check-prefix=PTX

// CHECK: host.collective world 2
// CHECK: host.require {{.*}} "the multimem transport needs a multicast address
// CHECK: host.variant "one_shot_multimem"
// CHECK: host.variant "two_shot_multimem"
// CHECK-COUNT-2: host.launch {{.*}}pdl
// CHECK: host.variant "high_throughput_multimem"

// CHECK-LABEL: tile.kernel @entry_0(
// CHECK: tile.wait_for_predecessor
// CHECK: tile.store {{.*}} access posted_multicast
// CHECK: tile.enter_call {{.*}} {first}
// CHECK: tile.poll {{.*}} : tensor<2x256xbf16>
// CHECK: tile.leave_call

// The first launch of two lets the second start only once all earlier work is done, and the second waits last.
// CHECK-LABEL: tile.kernel @entry_2(
// CHECK: tile.wait_for_predecessor
// CHECK-NEXT: tile.start_successor
// CHECK: tile.store {{.*}} access posted
// CHECK: tile.poll
// CHECK: tile.store {{.*}} access posted_multicast
// CHECK-NOT: tile.leave_call
// CHECK-LABEL: tile.kernel @entry_3(
// CHECK: tile.poll
// CHECK: tile.wait_for_predecessor
// CHECK: tile.leave_call

// CHECK-LABEL: tile.kernel @entry_6(
// CHECK: %[[MET:.*]] = tile.peer_barrier 0 {{.*}} {multicast}
// CHECK-NEXT: scf.if %[[MET]]
// CHECK: tile.load {{.*}} access multicast
// CHECK: tile.store {{.*}} access multicast
// CHECK: tile.peer_barrier 1

// PTX-LABEL: llvm.func @entry_0(
// PTX: multimem.st.relaxed.sys.global.v4.f32
// PTX: ld.relaxed.sys.global.v4.b32
// PTX: %globaltimer
// PTX-LABEL: llvm.func @entry_6(
// PTX-NOT: fence.proxy.alias
// PTX: st.release.sys
// PTX: ld.acquire.sys
// PTX: fence.proxy.alias
// PTX: multimem.ld_reduce.relaxed.sys.global.add.acc::f32.v4.bf16x2
// PTX: multimem.st.relaxed.sys.global.v4.f32
// PTX: fence.proxy.alias
// PTX: st.release.sys
// PTX: ld.acquire.sys
// PTX-NOT: fence.proxy.alias
// PTX: llvm.return
fuse.kernel @all_reduce(%x: tensor<?x256xbf16>) -> (out: tensor<?x256xbf16>)
    attributes {ranks = {world = 2, transport = "multimem"}} {
  %sum = fuse.reduce_scatter %x : tensor<?x256xbf16>
  %out = fuse.all_gather %sum : tensor<?x256xbf16>
  fuse.return %out : tensor<?x256xbf16>
}
