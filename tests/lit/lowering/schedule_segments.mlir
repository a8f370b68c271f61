// RUN: warpsmith-opt %s --split-input-file --schedule-kernels --cse | FileCheck %s
// RUN: warpsmith-opt %s --split-input-file --fuse-to-tile | warpsmith-opt --split-input-file --tile-to-llvm | FileCheck %s --check-prefix=LLVM

// LLVM-NOT: tensor<
// LLVM: llvm.func @entry_0

// CHECK-LABEL: host.program "sums"
// CHECK: host.variant "many_rows"
// CHECK-NEXT: host.launch @entry_0 {{.*}} threads = 128
// CHECK: host.variant "any_strides" guard %true
// CHECK: tile.kernel @entry_0
// CHECK: tile.wait_for_predecessor
// CHECK: tile.each_warp

// One item is a copy, with no trip through f32.
// CHECK: %[[ITEM:.*]] = tile.load {{.*}} : tensor<256xbf16>
// CHECK-NOT: fuse.convert
// CHECK: fuse.broadcast %[[ITEM]]
// CHECK-NEXT: tile.relayout
// CHECK: tile.store

// Two items take one addition, and none is a fill.
// CHECK: } else {
// CHECK-COUNT-2: tile.load
// CHECK: arith.addf
// CHECK: tile.store
// CHECK: } else {
// CHECK-NOT: tile.load
// CHECK: tile.store
// CHECK: } else {
// CHECK: scf.for


// Other blocks look at a row a thread, and share a long one, an item a warp.
// CHECK: fuse.reduce min {{.*}} : tensor<128xi32>
// CHECK: tile.extreme min
// CHECK: tile.load {{.*}} : tensor<4x256xbf16>
// CHECK: fuse.reduce add {{.*}} dim 0
fuse.kernel @sums(%x: tensor<?x256xbf16> {dims = ["nnz"]}, %indptr: tensor<?xi32> {dims = ["T+1"]})
    -> (out: tensor<?x256xbf16>) attributes {schedule = {warps = 4, runs = 1}} {
  %wide = fuse.convert %x : tensor<?x256xbf16> -> tensor<?x256xf32>
  %sums = fuse.segment_reduce add %wide by %indptr : tensor<?x256xf32>, tensor<?xi32> -> tensor<?x256xf32>
  %out = fuse.convert %sums : tensor<?x256xf32> -> tensor<?x256xbf16>
  fuse.return %out : tensor<?x256xbf16>
}

// -----

// A row that is not written is not read either: only its bounds come before the branch.
// CHECK-LABEL: host.program "long_rows"
// CHECK: tile.each_warp
// CHECK-COUNT-2: tile.load {{.*}} : i32
// CHECK-NOT: tile.load
// CHECK: scf.if
// CHECK: tile.load {{.*}} : tensor<{{.*}}xf32>
fuse.kernel @long_rows(%x: tensor<?x128xf32> {dims = ["nnz"]}, %indptr: tensor<?xi32> {dims = ["T+1"]})
    -> (out: tensor<?x128xf32>) {
  %c1 = arith.constant 1 : i32
  %ones = fuse.broadcast %c1 : i32 -> tensor<?xi32>
  %lengths = fuse.segment_length %x by %indptr : tensor<?x128xf32>, tensor<?xi32> -> tensor<?xi32>
  %long = arith.cmpi sgt, %lengths, %ones : tensor<?xi32>
  %peaks = fuse.segment_reduce max %x by %indptr : tensor<?x128xf32>, tensor<?xi32> -> tensor<?x128xf32>
  %out = fuse.write_if %long, %peaks : tensor<?xi1>, tensor<?x128xf32>
  fuse.return %out : tensor<?x128xf32>
}

// -----

// Where the host knows how many items each row has, a fast path for compact tensors comes before the general launch. It
// takes no strides, and for two items has no loop and no branch.
// CHECK-LABEL: host.program "stacks"
// CHECK: host.variant "few_rows"
// CHECK-NEXT: host.launch @entry_0
// CHECK-NEXT: host.launch @entry_1 {{.*}} : i64, i64, i32, i32)
// CHECK: tile.kernel @entry_1(
// CHECK-NOT: scf.
// CHECK-COUNT-2: tile.load
// CHECK-NOT: scf.
// CHECK: tile.kernel @entry_2(
fuse.kernel @stacks(%x: tensor<?x?x1024xf32> {dims = ["T", "N"]}) -> (out: tensor<?x1024xf32>) {
  %out = fuse.reduce add %x dim 1 : tensor<?x?x1024xf32> -> tensor<?x1024xf32>
  fuse.return %out : tensor<?x1024xf32>
}
