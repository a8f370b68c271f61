// RUN: warpsmith-opt %s --tile-kernels --split-input-file | warpsmith-opt --split-input-file | FileCheck %s
// RUN: not warpsmith-opt %s --tile-kernels=arch=sm_70 2>&1 --split-input-file | FileCheck %s --check-prefix=ARCH

// ARCH: error: {{.*}}sm_70

// The choice of a fast path is still explicit.
// CHECK-LABEL: host.program "heads"
// CHECK: host.variant "many_rows"
// CHECK-NEXT: host.choose
// CHECK-NEXT: host.case "compact"
// CHECK-NEXT: host.launch
// CHECK: host.case "strided"
// CHECK-NEXT: host.launch
// CHECK: host.variant "any_strides"
// CHECK-NEXT: host.launch
// CHECK-NOT: fuse.kernel
!heads = tensor<?x?x64xf32>
fuse.kernel @heads(%x: !heads {dims = ["T", "H"]}) -> (out: !heads {dims = ["T", "H"]}) {
  %out = arith.negf %x : !heads
  fuse.return %out : !heads
}

// -----

// A gather is a load at other addresses, and only the rows that it picks are computed.
// CHECK-LABEL: host.program "computed_table"
// CHECK: tile.kernel
// CHECK: tile.load {{.*}}xi32>
// CHECK: %[[ROWS:.*]] = tile.load {{.*}} : tensor<[[TILE:[0-9]+x64xf32]]>
// CHECK-NOT: fuse.gather
// CHECK: math.exp2 %[[ROWS]] : tensor<[[TILE]]>
// CHECK: tile.store
fuse.kernel @computed_table(%x: tensor<1000x64xf32>, %ids: tensor<?xi32>) -> (out: tensor<?x64xf32>) {
  %table = math.exp2 %x : tensor<1000x64xf32>
  %out = fuse.gather %table[%ids] : tensor<1000x64xf32>, tensor<?xi32> -> tensor<?x64xf32>
  fuse.return %out : tensor<?x64xf32>
}

// -----

// A row that no block holds takes one loop to reduce it, and one to store.
// CHECK-LABEL: host.program "long_row"
// CHECK: tile.kernel
// CHECK: scf.for {{.*}} iter_args
// CHECK: tile.load
// CHECK: scf.yield
// CHECK: fuse.reduce max
// CHECK: scf.for
// CHECK: tile.load
// CHECK: tile.store
// CHECK: tile.kernel
!long = tensor<?x131072xf32>
fuse.kernel @long_row(%x: !long) -> (out: !long) {
  %peak = fuse.reduce max %x dim 1 : !long -> tensor<?xf32>
  %peaks = fuse.broadcast %peak dims [0] : tensor<?xf32> -> !long
  %out = arith.subf %x, %peaks : !long
  fuse.return %out : !long
}

// -----

// A chain is left for join-stages.
// CHECK-NOT: host.program
// CHECK: fuse.kernel @chain
// CHECK-NEXT: fuse.stage
fuse.kernel @chain(%x: tensor<?xf32>) -> (out: tensor<?xf32>) {
  %out = fuse.stage "copy" %x : tensor<?xf32>
  fuse.return %out : tensor<?xf32>
}
