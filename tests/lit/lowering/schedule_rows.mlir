// RUN: warpsmith-opt %s --split-input-file --schedule-kernels | FileCheck %s
// RUN: warpsmith-opt %s --split-input-file --schedule-kernels=arch=sm_80 | FileCheck %s --check-prefix=SM80
// RUN: warpsmith-opt %s --split-input-file --fuse-to-tile | warpsmith-opt --split-input-file --tile-to-llvm | FileCheck %s --check-prefix=LLVM

// SM80-NOT: pdl
// LLVM-NOT: tensor<
// LLVM: llvm.func @entry_0

// CHECK-LABEL: host.program "sums"
// CHECK: %[[T:.*]] = host.size "x"[0]
// CHECK: host.argument input "x" bf16[%[[T]], %c2048_i64] {size_names = ["T", ""]}
// CHECK: host.variant "few_rows"
// CHECK-NEXT: host.launch @entry_0 {{.*}} {pdl, threads = 256 : i64}
// CHECK: host.variant "many_rows"
// CHECK: host.variant "any_strides" guard %true
// CHECK: tile.kernel @entry_0
// CHECK-NOT: tile.load
// CHECK: tile.wait_for_predecessor
// CHECK: tile.load {{.*}} strides [0, 2] {alignment = 16 : i64} : tensor<1x2048xbf16>
// CHECK: fuse.reduce add %{{.*}} dim 1 : tensor<1x2048xf32> -> tensor<1xf32>
// CHECK: tile.kernel @entry_2
// CHECK: tile.load {{.*}} strides [0, %arg{{.}}] {{.*}}: tensor<2x2048xbf16>
fuse.kernel @sums(%x: tensor<?x2048xbf16>) -> (out: tensor<?xf32>) {
  %wide = fuse.convert %x : tensor<?x2048xbf16> -> tensor<?x2048xf32>
  %out = fuse.reduce add %wide dim 1 : tensor<?x2048xf32> -> tensor<?xf32>
  fuse.return %out : tensor<?xf32>
}

// -----

// The order of a sum must not depend on the number of rows.
// CHECK-LABEL: host.program "invariant"
// CHECK-NOT: few_rows
fuse.kernel @invariant(%x: tensor<?x2048xf32>) -> (out: tensor<?xf32>) attributes {batch_invariant} {
  %out = fuse.reduce add %x dim 1 : tensor<?x2048xf32> -> tensor<?xf32>
  fuse.return %out : tensor<?xf32>
}

// -----

// Blocks of 128 are independent, so a row that no block could hold is cut into strips.
// CHECK-LABEL: host.program "strips"
// CHECK: tile.load {{.*}} : tensor<1x1024xf32>
// CHECK: fuse.reduce max %{{.*}} dim 2 : tensor<1x8x128xf32> -> tensor<1x8xf32>
fuse.kernel @strips(%x: tensor<?x131072xf32>) -> (out: tensor<?x1024xf32>) attributes {schedule = {columns = 1024}} {
  %blocks = fuse.reshape %x : tensor<?x131072xf32> -> tensor<?x1024x128xf32>
  %out = fuse.reduce max %blocks dim 2 : tensor<?x1024x128xf32> -> tensor<?x1024xf32>
  fuse.return %out : tensor<?x1024xf32>
}

// -----

// A slice of an input is read where it lies, and an output waits until what it may overwrite has been read.
// CHECK-LABEL: host.program "in_place"
// CHECK: tile.load {{.*}} {alignment = 8 : i64} : tensor<{{[0-9]+}}x64xf32>
// CHECK-NOT: fuse.slice
// CHECK: tile.barrier warp
// CHECK: tile.store
fuse.kernel @in_place(%x: tensor<?x128xf32>, %y: tensor<?x64xf32>) -> (out: tensor<?x64xf32> {may_alias = ["y"]}) {
  %part = fuse.slice %x dim 1 from 2 : tensor<?x128xf32> -> tensor<?x64xf32>
  %out = arith.addf %part, %y : tensor<?x64xf32>
  fuse.return %out : tensor<?x64xf32>
}
