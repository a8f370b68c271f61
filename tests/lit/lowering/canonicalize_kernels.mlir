// RUN: warpsmith-opt %s --canonicalize-kernels | FileCheck %s

// CHECK-LABEL: fuse.kernel @unchanged
// CHECK-NEXT: fuse.return %x
fuse.kernel @unchanged(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) {
  %0 = fuse.reshape %x : tensor<?x8xf32> -> tensor<?x8xf32>
  %1 = fuse.slice %0 dim 1 from 0 : tensor<?x8xf32> -> tensor<?x8xf32>
  %2 = fuse.pad %1 dim 1 : tensor<?x8xf32> -> tensor<?x8xf32>
  %3 = fuse.broadcast %2 dims [0, 1] : tensor<?x8xf32> -> tensor<?x8xf32>
  %4 = fuse.convert %3 : tensor<?x8xf32> -> tensor<?x8xf32>
  fuse.return %4 : tensor<?x8xf32>
}

// CHECK-LABEL: fuse.kernel @there_and_back
// CHECK-NEXT: fuse.return %x
fuse.kernel @there_and_back(%x: tensor<?xbf16>) -> (out: tensor<?xbf16>) {
  %wide = fuse.convert %x : tensor<?xbf16> -> tensor<?xf32>
  %out = fuse.convert %wide : tensor<?xf32> -> tensor<?xbf16>
  fuse.return %out : tensor<?xbf16>
}

// These round, or saturate an infinity.
// CHECK-LABEL: fuse.kernel @conversions_that_change_bits
// CHECK-COUNT-5: fuse.convert
// CHECK-NEXT: fuse.return
fuse.kernel @conversions_that_change_bits(%x: tensor<?xf32>, %y: tensor<?xf8E5M2>)
    -> (a: tensor<?xf32>, b: tensor<?xf8E5M2>, c: tensor<?xf8E5M2>) {
  %narrow = fuse.convert %x : tensor<?xf32> -> tensor<?xbf16>
  %a = fuse.convert %narrow : tensor<?xbf16> -> tensor<?xf32>
  %wide = fuse.convert %y : tensor<?xf8E5M2> -> tensor<?xf32>
  %b = fuse.convert %wide : tensor<?xf32> -> tensor<?xf8E5M2>
  %c = fuse.convert %y : tensor<?xf8E5M2> -> tensor<?xf8E5M2>
  fuse.return %a, %b, %c : tensor<?xf32>, tensor<?xf8E5M2>, tensor<?xf8E5M2>
}

// CHECK-LABEL: fuse.kernel @two_in_a_row
// CHECK-NEXT: fuse.broadcast %w dims [2] : tensor<8xf32> -> tensor<2x4x8xf32>
// CHECK-NEXT: fuse.reshape %x : tensor<?x24xf32> -> tensor<?x3x8xf32>
// CHECK-NEXT: fuse.slice %x dim 1 from 7 : tensor<?x24xf32> -> tensor<?x5xf32>
// CHECK-NEXT: fuse.return
fuse.kernel @two_in_a_row(%x: tensor<?x24xf32>, %w: tensor<8xf32>)
    -> (a: tensor<2x4x8xf32>, b: tensor<?x3x8xf32>, c: tensor<?x5xf32>) {
  %0 = fuse.broadcast %w dims [1] : tensor<8xf32> -> tensor<2x8xf32>
  %a = fuse.broadcast %0 dims [0, 2] : tensor<2x8xf32> -> tensor<2x4x8xf32>
  %1 = fuse.reshape %x : tensor<?x24xf32> -> tensor<?x4x6xf32>
  %b = fuse.reshape %1 : tensor<?x4x6xf32> -> tensor<?x3x8xf32>
  %2 = fuse.slice %x dim 1 from 4 : tensor<?x24xf32> -> tensor<?x12xf32>
  %c = fuse.slice %2 dim 1 from 3 : tensor<?x12xf32> -> tensor<?x5xf32>
  fuse.return %a, %b, %c : tensor<2x4x8xf32>, tensor<?x3x8xf32>, tensor<?x5xf32>
}

// A slice folds only if it lies within one operand.
// CHECK-LABEL: fuse.kernel @slices_of_parts
// CHECK-NEXT: %[[BOTH:.*]] = fuse.concat %x, %y
// CHECK-NEXT: fuse.slice %y dim 1 from 2 :
// CHECK-NEXT: fuse.slice %[[BOTH]] dim 1 from 5 :
// CHECK-NEXT: %[[PADDED:.*]] = fuse.pad %x
// CHECK-NEXT: fuse.slice %x dim 1 from 4 :
// CHECK-NEXT: fuse.slice %[[PADDED]] dim 1 from 5 :
!four = tensor<?x4xf32>
fuse.kernel @slices_of_parts(%x: tensor<?x8xf32>, %y: tensor<?x6xf32>) -> (a: !four, b: !four, c: !four, d: !four) {
  %both = fuse.concat %x, %y dim 1 : tensor<?x8xf32>, tensor<?x6xf32> -> tensor<?x14xf32>
  %a = fuse.slice %both dim 1 from 10 : tensor<?x14xf32> -> !four
  %b = fuse.slice %both dim 1 from 5 : tensor<?x14xf32> -> !four
  %padded = fuse.pad %x dim 1 : tensor<?x8xf32> -> tensor<?x14xf32>
  %c = fuse.slice %padded dim 1 from 4 : tensor<?x14xf32> -> !four
  %d = fuse.slice %padded dim 1 from 5 : tensor<?x14xf32> -> !four
  fuse.return %a, %b, %c, %d : !four, !four, !four, !four
}

// CHECK-LABEL: fuse.kernel @slice_moves_to_the_inputs
// CHECK-DAG: %[[X:.*]] = fuse.slice %x dim 1 from 4 :
// CHECK-DAG: %[[BIAS:.*]] = fuse.slice %bias dim 0 from 4 :
// CHECK-DAG: %[[ROWS:.*]] = fuse.broadcast %[[BIAS]] dims [1]
// CHECK: %[[SUM:.*]] = arith.addf %[[X]], %[[ROWS]] : tensor<?x4xf32>
// CHECK-NEXT: fuse.return %[[SUM]]
fuse.kernel @slice_moves_to_the_inputs(%x: tensor<?x8xf32>, %bias: tensor<8xf32>) -> (out: !four) {
  %rows = fuse.broadcast %bias dims [1] : tensor<8xf32> -> tensor<?x8xf32>
  %sum = arith.addf %x, %rows : tensor<?x8xf32>
  %out = fuse.slice %sum dim 1 from 4 : tensor<?x8xf32> -> !four
  fuse.return %out : !four
}

// CHECK-LABEL: fuse.kernel @slice_stays_if_the_whole_is_needed
// CHECK-NEXT: %[[WHOLE:.*]] = arith.negf %x
// CHECK-NEXT: fuse.slice %[[WHOLE]]
fuse.kernel @slice_stays_if_the_whole_is_needed(%x: tensor<?x8xf32>) -> (whole: tensor<?x8xf32>, half: !four) {
  %whole = arith.negf %x : tensor<?x8xf32>
  %half = fuse.slice %whole dim 1 from 4 : tensor<?x8xf32> -> !four
  fuse.return %whole, %half : tensor<?x8xf32>, !four
}

// The sum stays, since it says that two sizes are equal.
// CHECK-LABEL: fuse.kernel @dead_ops
// CHECK-NEXT: arith.addf %x, %y
// CHECK-NEXT: fuse.return %x
fuse.kernel @dead_ops(%x: !four, %y: !four) -> (out: !four) {
  %0 = arith.negf %x : !four
  %1 = math.absf %0 : !four
  %2 = arith.addf %x, %y : !four
  fuse.return %x : !four
}
