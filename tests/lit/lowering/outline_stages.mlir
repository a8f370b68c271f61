// RUN: warpsmith-opt %s --outline-stages --split-input-file --verify-diagnostics | FileCheck %s

// Each stage gets only the ports and the pins that are its own. What no fuse.stage keeps is computed in both.
// CHECK-LABEL: fuse.kernel @chain.first(%x: tensor<?x8xf32>) -> (stored_0: tensor<?x8xf32>
// CHECK-SAME: schedule = {rows = 4 : i64}, stage = {name = "first", of = "chain"{{.*}}stored = {stored_0 = 0 : i64}
// CHECK-NEXT: arith.negf %x
// CHECK-NEXT: math.exp2
// CHECK-NEXT: fuse.return
// The last may read early what the first does not write.
// CHECK-LABEL: fuse.kernel @chain.last(%x: tensor<?x8xf32> {constant}, %y: tensor<?x8xf32> {constant},
// CHECK-SAME: %stored_0: tensor<?x8xf32> {dims = ["T"]})
// CHECK-SAME: schedule = {rows = 2 : i64}, stage = {name = "last", of = "chain"
// CHECK-NEXT: %[[NEGATED:.*]] = arith.negf %x
// CHECK-NEXT: math.fma %stored_0, %[[NEGATED]], %y
// CHECK-LABEL: fuse.kernel @chain(
// CHECK: fuse.stage "first"
!rows = tensor<?x8xf32>
fuse.kernel @chain(%x: !rows, %y: !rows) -> (out: !rows) attributes {schedule = {first = {rows = 4}, rows = 2}} {
  %negated = arith.negf %x : !rows
  %powers = math.exp2 %negated : !rows
  %kept = fuse.stage "first" %powers : !rows
  %out = math.fma %kept, %negated, %y : !rows
  fuse.return %out : !rows
}

// -----

// A stage writes an output itself, so nothing is left for a last one.
// CHECK-LABEL: fuse.kernel @direct.only(%x: tensor<?xf32>) -> (out: tensor<?xf32>)
// CHECK-NOT: @direct.last
// CHECK: fuse.kernel @direct(
fuse.kernel @direct(%x: tensor<?xf32>) -> (out: tensor<?xf32>) {
  %negated = arith.negf %x : tensor<?xf32>
  %out = fuse.stage "only" %negated : tensor<?xf32>
  fuse.return %out : tensor<?xf32>
}

// -----

// The last stage reads nothing that has the rows of its output.
// CHECK-LABEL: fuse.kernel @sized.last(%stored_0: tensor<8xf32>{{.*}}, %size_T: tensor<?xi8>
// CHECK-SAME: sizes = {size_T = "T"}
fuse.kernel @sized(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) {
  %sums = fuse.reduce add %x dim 0 : tensor<?x8xf32> -> tensor<8xf32>
  %kept = fuse.stage "sum" %sums : tensor<8xf32>
  %out = fuse.broadcast %kept dims [1] : tensor<8xf32> -> tensor<?x8xf32>
  fuse.return %out : tensor<?x8xf32>
}

// -----

// expected-error @below {{schedule.rows names no stage}}
fuse.kernel @k(%x: tensor<?xf32>) -> (out: tensor<?xf32>) attributes {schedule = {rows = 2}} {
  %out = fuse.stage "copy" %x : tensor<?xf32>
  fuse.return %out : tensor<?xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) attributes {ranks = {world = 2}} {
  // expected-error @below {{cannot be part of a collective; make what comes before and after it two kernels}}
  %kept = fuse.stage "copy" %x : tensor<?x8xf32>
  %out = fuse.all_gather %kept : tensor<?x8xf32>
  fuse.return %out : tensor<?x8xf32>
}

// -----

// The second product may start on its weights while the first drains, unless the first writes what it reads early.
// CHECK-LABEL: fuse.kernel @apart.between(
// CHECK-SAME: hands_over_early
// CHECK-LABEL: fuse.kernel @skipping.between(
// CHECK-NOT: hands_over_early
// CHECK: fuse.kernel @skipping(
!x = tensor<?x64xbf16>
!w = tensor<64x64xbf16>
!y = tensor<?x64xf32>
fuse.kernel @apart(%x: !x, %w: !w) -> (out: !y) {
  %y, %groups = fuse.matmul dense %x, %w : !x, !w -> !y
  %first = fuse.stage "first" %y : !y
  %narrow = fuse.convert %first : !y -> !x
  %between = fuse.stage "between" %narrow : !x
  %out, %others = fuse.matmul dense %between, %w : !x, !w -> !y
  fuse.return %out : !y
}
fuse.kernel @skipping(%x: !x, %w: !w) -> (out: !y) {
  %y, %groups = fuse.matmul dense %x, %w : !x, !w -> !y
  %first = fuse.stage "first" %y : !y
  %narrow = fuse.convert %first : !y -> !x
  %between = fuse.stage "between" %narrow : !x
  %second, %others = fuse.matmul dense %between, %w : !x, !w -> !y
  %out = arith.addf %second, %first : !y
  fuse.return %out : !y
}
