// RUN: warpsmith-opt %s --split-input-file --distribute-tiles | FileCheck %s

// Counting truth values, one a lane, takes a vote and no shuffle.
// CHECK-LABEL: llvm.func @counts
// CHECK: vote.sync.ballot
// CHECK-NOT: shfl
#lanes = #tile.layout<lane 32 d0>
tile.kernel @counts(%flag: i1) attributes {threads = 32} {
  %flags = fuse.broadcast %flag : i1 -> tensor<32xi1, #lanes>
  %ones = arith.extui %flags : tensor<32xi1, #lanes> to tensor<32xi32, #lanes>
  %sums = tile.prefix_sum inclusive %ones : tensor<32xi32, #lanes>
}

// -----

// In any other layout, an inclusive sum starts from the element itself.
// CHECK-LABEL: llvm.func @pair
// CHECK-SAME: (%[[X:.*]]: i32, %{{.*}}: i64)
// CHECK: arith.addi %[[X]], %[[X]]
// CHECK: st.global.b32{{.*}}, %[[X]], %
// CHECK: st.global.b32
#copies = #tile.layout<reg 2 d0, lane 32 copy>
tile.kernel @pair(%x: i32, %to: i64) attributes {threads = 32} {
  %terms = fuse.broadcast %x : i32 -> tensor<2xi32, #copies>
  %sums = tile.prefix_sum inclusive %terms : tensor<2xi32, #copies>
  tile.store %sums, %to strides [4] : tensor<2xi32, #copies>
}
