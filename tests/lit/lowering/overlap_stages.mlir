// RUN: warpsmith-opt %s --outline-stages --split-input-file | FileCheck %s

// Two products over the same groups share progress words.
// CHECK-LABEL: fuse.kernel @same.first(
// CHECK-SAME: %progress: tensor<416xi32>
// CHECK-SAME: reports = "progress"
// CHECK-LABEL: fuse.kernel @same.last(
// CHECK-SAME: awaits = "progress"
!a = tensor<?x128xf8E4M3FN>
!sa = tensor<?x1xf32>
!b = tensor<4x128x128xf8E4M3FN>
!sb = tensor<4x1x1xf32>
!p = tensor<?x128xf32>
fuse.kernel @same(%a: !a, %sa: !sa, %b: !b, %sb: !sb, %offsets: tensor<5xi32>) -> (out: !p) {
  %x, %g = fuse.scaled_matmul offsets %a * %sa block 128, %b * %sb block [128, 128] by %offsets : tensor<5xi32>
      : !a, !sa, !b, !sb -> !p
  %codes = fuse.convert %x : !p -> !a
  %kept = fuse.stage "first" %codes : !a
  %y, %h = fuse.scaled_matmul offsets %kept * %sa block 128, %b * %sb block [128, 128] by %offsets : tensor<5xi32>
      : !a, !sa, !b, !sb -> !p
  fuse.return %y : !p
}

// -----

// Not with other groups, nor where the second gathers its rows, nor where it may overwrite what the first reads.
// CHECK-LABEL: fuse.kernel @regrouped.first(
// CHECK-NOT: progress
// CHECK: fuse.kernel @in_place(
!a = tensor<?x128xf8E4M3FN>
!sa = tensor<?x1xf32>
!b = tensor<4x128x128xf8E4M3FN>
!sb = tensor<4x1x1xf32>
!p = tensor<?x128xf32>
!o = tensor<5xi32>
fuse.kernel @regrouped(%a: !a, %sa: !sa, %b: !b, %sb: !sb, %offsets: !o, %others: !o) -> (out: !p) {
  %x, %g = fuse.scaled_matmul offsets %a * %sa block 128, %b * %sb block [128, 128] by %offsets : !o : !a, !sa, !b, !sb -> !p
  %codes = fuse.convert %x : !p -> !a
  %kept = fuse.stage "first" %codes : !a
  %y, %h = fuse.scaled_matmul offsets %kept * %sa block 128, %b * %sb block [128, 128] by %others : !o : !a, !sa, !b, !sb -> !p
  fuse.return %y : !p
}

fuse.kernel @gathered(%a: !a, %sa: !sa, %b: !b, %sb: !sb, %offsets: !o, %rows: tensor<?xi32>) -> (out: !p) {
  %x, %g = fuse.scaled_matmul offsets %a * %sa block 128, %b * %sb block [128, 128] by %offsets : !o : !a, !sa, !b, !sb -> !p
  %codes = fuse.convert %x : !p -> !a
  %kept = fuse.stage "first" %codes : !a
  %picked = fuse.gather %kept[%rows] : !a, tensor<?xi32> -> !a
  %y, %h = fuse.scaled_matmul offsets %picked * %sa block 128, %b * %sb block [128, 128] by %offsets : !o : !a, !sa, !b, !sb -> !p
  fuse.return %y : !p
}

fuse.kernel @in_place(%a: !a, %sa: !sa, %b: !b, %sb: !sb, %offsets: !o) -> (out: !a {may_alias = ["a"]}) {
  %x, %g = fuse.scaled_matmul offsets %a * %sa block 128, %b * %sb block [128, 128] by %offsets : !o : !a, !sa, !b, !sb -> !p
  %codes = fuse.convert %x : !p -> !a
  %kept = fuse.stage "first" %codes : !a
  %y, %h = fuse.scaled_matmul offsets %kept * %sa block 128, %b * %sb block [128, 128] by %offsets : !o : !a, !sa, !b, !sb -> !p
  %out = fuse.convert %y : !p -> !a
  fuse.return %out : !a
}
