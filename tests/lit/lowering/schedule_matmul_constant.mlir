// RUN: warpsmith-opt %s --schedule-kernels --split-input-file | FileCheck %s

// The producer of constant weights does not wait for the kernel before, and that of the tokens does.
// CHECK-LABEL: host.program "early"
// CHECK: tile.role 1 of 128
// CHECK-NOT: tile.wait_for_predecessor
// CHECK: tile.role 1 of 32
// CHECK-NOT: tile.wait_for_predecessor
// CHECK: tile.tma_load {{.*}}tensor<64x128xf8E4M3FN>
// CHECK: tile.role 2 of 32
// CHECK-NEXT: ^bb0
// CHECK-NEXT: tile.wait_for_predecessor
// CHECK: tile.tma_load {{.*}}tensor<8x128xf8E4M3FN>
!a = tensor<?x256xf8E4M3FN>
!b = tensor<64x256xf8E4M3FN>
fuse.kernel @early(%a: !a, %sa: tensor<?x2xf32>, %b: !b {constant}, %sb: tensor<1x2xf32> {constant})
    -> (out: tensor<?x64xf32>) attributes {schedule = {swap_ab = true, tile_m = 64, tile_n = 8}} {
  %x, %groups = fuse.scaled_matmul dense %a * %sa block 128, %b * %sb block [128, 128]
      : !a, tensor<?x2xf32>, !b, tensor<1x2xf32> -> tensor<?x64xf32>
  fuse.return %x : tensor<?x64xf32>
}

// -----

// Without the promise it waits, even in a role of its own.
// CHECK-LABEL: host.program "late"
// CHECK: tile.role 1 of 32
// CHECK-NEXT: ^bb0
// CHECK-NEXT: tile.wait_for_predecessor
// CHECK: tile.tma_load {{.*}}tensor<64x128xf8E4M3FN>
!a = tensor<?x256xf8E4M3FN>
!b = tensor<64x256xf8E4M3FN>
fuse.kernel @late(%a: !a, %sa: tensor<?x2xf32>, %b: !b, %sb: tensor<1x2xf32> {constant})
    -> (out: tensor<?x64xf32>) attributes {schedule = {swap_ab = true, tile_m = 64, tile_n = 8, weight_loader = true}} {
  %x, %groups = fuse.scaled_matmul dense %a * %sa block 128, %b * %sb block [128, 128]
      : !a, tensor<?x2xf32>, !b, tensor<1x2xf32> -> tensor<?x64xf32>
  fuse.return %x : tensor<?x64xf32>
}
