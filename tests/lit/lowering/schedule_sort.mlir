// RUN: warpsmith-opt %s --schedule-kernels --split-input-file --verify-diagnostics | FileCheck %s

// Few rows take one launch and no workspace. Many are counted, added up and then scattered.
// CHECK-LABEL: host.program "group"
// CHECK: host.argument output "out" {{.*}}size_names = ["T * 2 + 24", ""]
// CHECK: host.variant "up_to_4_rows" {{.*}}workspace %c0
// CHECK-NEXT: host.launch {{.*}} threads = 128 : i64}
// CHECK-NEXT: }
// CHECK: host.variant "up_to_16_rows"
// CHECK-NEXT: host.launch {{.*}} threads = 512 : i64}
// CHECK-NEXT: }
// CHECK: host.variant "many_rows"
// CHECK-COUNT-3: host.launch
// CHECK: host.variant "any_strides"
// CHECK: tile.histogram
// CHECK: tile.prefix_sum
fuse.kernel @group(%x: tensor<?x64xf32>, %ids: tensor<?x2xi32>) -> (out: tensor<?x64xf32> {dims = ["T*2+24"]}) {
  %places, %offsets, %counts = fuse.counting_sort %ids align 4 : tensor<?x2xi32> -> tensor<9xi32>, tensor<8xi32>
  %out = fuse.scatter %x[%places] rows "T*2+24" : tensor<?x64xf32>, tensor<?x2xi32>
  fuse.return %out : tensor<?x64xf32>
}

// -----

fuse.kernel @k(%ids: tensor<?x2xi32>) -> (out: tensor<2xi32>) {
  %places, %offsets, %counts = fuse.counting_sort %ids : tensor<?x2xi32> -> tensor<9xi32>, tensor<8xi32>
  // expected-error @below {{it needs every row of the sort at line 26; put a fuse.stage between them}}
  %out = fuse.reduce max %places dim 0 : tensor<?x2xi32> -> tensor<2xi32>
  fuse.return %out : tensor<2xi32>
}

// -----

fuse.kernel @k(%ids: tensor<?x2xi32>) -> (out: tensor<?x8xi32>) {
  %places, %offsets, %counts = fuse.counting_sort %ids : tensor<?x2xi32> -> tensor<9xi32>, tensor<8xi32>
  // expected-error @below {{would give each row the buckets of the sort at line 35; put a fuse.stage between them}}
  %out = fuse.broadcast %counts dims [1] : tensor<8xi32> -> tensor<?x8xi32>
  fuse.return %out : tensor<?x8xi32>
}

// -----

// expected-error @below {{cannot let "out" overwrite "ids", which other blocks read}}
fuse.kernel @k(%ids: tensor<?x2xi32>) -> (out: tensor<?x2xi32> {may_alias = ["ids"]}) {
  %places, %offsets, %counts = fuse.counting_sort %ids : tensor<?x2xi32> -> tensor<9xi32>, tensor<8xi32>
  fuse.return %places : tensor<?x2xi32>
}

// -----

fuse.kernel @k(%ids: tensor<?x2xi32>) -> (out: tensor<?x2xi32>) {
  // expected-error @below {{has 2 keys a row, 5000 buckets}}
  %places, %offsets, %counts = fuse.counting_sort %ids : tensor<?x2xi32> -> tensor<5001xi32>, tensor<5000xi32>
  fuse.return %places : tensor<?x2xi32>
}
