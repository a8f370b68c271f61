// RUN: warpsmith-opt %s --canonicalize-kernels | FileCheck %s --check-prefix=FUSE
// RUN: warpsmith-opt %s --fuse-to-tile --tile-to-llvm | FileCheck %s --implicit-check-not="ptr<3>"

// The heads are sliced from the input, and each thread holds the same places of both halves: no shared memory.
// FUSE: %[[K:.*]] = fuse.slice %qkv dim 1 from 512 : tensor<?x1536xf32> -> tensor<?x1024xf32>
// FUSE: fuse.reshape %[[K]]
// CHECK: nvvm.shfl.sync
!heads = tensor<?x8x128xf32>
!half = tensor<?x8x64xf32>
fuse.kernel @swap_halves(%qkv: tensor<?x1536xf32>) -> (out: !heads) {
  %all = fuse.reshape %qkv : tensor<?x1536xf32> -> tensor<?x12x128xf32>
  %k = fuse.slice %all dim 1 from 4 : tensor<?x12x128xf32> -> !heads
  %sums = fuse.reduce add %k dim 2 : !heads -> tensor<?x8xf32>
  %each = fuse.broadcast %sums dims [0, 1] : tensor<?x8xf32> -> !heads
  %normed = arith.mulf %k, %each : !heads
  %low = fuse.slice %normed dim 2 from 0 : !heads -> !half
  %high = fuse.slice %normed dim 2 from 64 : !heads -> !half
  %out = fuse.concat %high, %low dim 2 : !half, !half -> !heads
  fuse.return %out : !heads
}
