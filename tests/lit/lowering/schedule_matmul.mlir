// RUN: warpsmith-opt %s --schedule-kernels | FileCheck %s
// RUN: warpsmith-opt %s --fuse-to-tile | warpsmith-opt --tile-to-llvm | FileCheck %s --check-prefix=LLVM

// LLVM: st.async

// The slice moves above the square, so that the tile holds two bands of weights and needs no exchange of columns.
// CHECK: host.require {{.*}} "b must have an address that is a multiple of 16 bytes
// CHECK: host.variant "128x8x128_stages4_swapped_split2"
// CHECK-NEXT: host.launch {{.*}}cluster = 2
// CHECK: tile.role 1 of 128
// CHECK: tile.invite
// CHECK: tile.acquire drain
// CHECK-COUNT-2: tile.mma %
// CHECK: tile.release drain
// CHECK: tile.cluster_sum
// CHECK-NOT: fuse.slice
// CHECK: tile.role 3 of 32
// CHECK-COUNT-3: tile.tma_load
// CHECK: tile.role 1 of 32
// CHECK: tile.wait_for_predecessor
fuse.kernel @k(%a: tensor<?x256xf8E4M3FN>, %sa: tensor<?x2xf32>, %b: tensor<512x256xf8E4M3FN>, %sb: tensor<4x2xf32>)
    -> (out: tensor<?x256xf32>) attributes {schedule = {swap_ab = true, tile_n = 8, split_k = 2, stages = 4}} {
  %x, %groups = fuse.scaled_matmul dense %a * %sa block 128, %b * %sb block [128, 128]
      : tensor<?x256xf8E4M3FN>, tensor<?x2xf32>, tensor<512x256xf8E4M3FN>, tensor<4x2xf32> -> tensor<?x512xf32>
  %squares = arith.mulf %x, %x : tensor<?x512xf32>
  %low = fuse.slice %squares dim 1 from 0 : tensor<?x512xf32> -> tensor<?x256xf32>
  %high = fuse.slice %squares dim 1 from 256 : tensor<?x512xf32> -> tensor<?x256xf32>
  %y = arith.subf %low, %high : tensor<?x256xf32>
  fuse.return %y : tensor<?x256xf32>
}
