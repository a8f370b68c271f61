// RUN: warpsmith-opt %s --fuse-to-tile=arch=sm_120a | warpsmith-opt | FileCheck %s
// RUN: not warpsmith-opt %s --fuse-to-tile=arch=sm_89 2>&1 | FileCheck %s --check-prefix=ADA

// ADA: sm_89 cannot multiply e4m3 by e2m1

// The weights are the M side and stay packed: 256 of them are 32 words. TMA brings them, and no scale becomes a float.
// CHECK: host.variant "64x8x256_stages4_swapped_streaming"
// CHECK-NOT: host.variant
// CHECK: tile.ring : <4 of <tensor<8x64xi32>, swizzle 128>, <tensor<64x32xi32>, swizzle 128>, <tensor<8x2xi32>>, <tensor<64x2xi32>>>
// CHECK-COUNT-8: tile.warp_mma {{.*}} of f4E2M1FN, f8E4M3FN by f8E8M0FNU {{.*}} -> tensor<64x8xf32
// CHECK-NOT: tile.warp_mma
// CHECK: tile.release drain
// CHECK-COUNT-2: tile.tma_load
fuse.kernel @w4a8(%a: tensor<?x512xf8E4M3FN>, %a_scale: tensor<?x16xf8E8M0FNU>, %b: tensor<64x512xf4E2M1FN>,
                  %b_scale: tensor<64x16xf8E8M0FNU>) -> (out: tensor<?x64xf32>) attributes {schedule = {tile_n = 8}} {
  %product, %groups = fuse.scaled_matmul dense %a * %a_scale block 32, %b * %b_scale block [1, 32]
      : tensor<?x512xf8E4M3FN>, tensor<?x16xf8E8M0FNU>, tensor<64x512xf4E2M1FN>, tensor<64x16xf8E8M0FNU> -> tensor<?x64xf32>
  fuse.return %product : tensor<?x64xf32>
}
