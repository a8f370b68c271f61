// RUN: warpsmith-opt %s --split-input-file --chunk-scans --split-long-rows | FileCheck %s
// RUN: warpsmith-opt %s --split-input-file --schedule-kernels | FileCheck %s --check-prefix=HOST

// A maximum and a sum of exponentials share one pass, and are combined before the wide result is written.
// CHECK-LABEL: @softmax
// CHECK: fuse.chunk %x {{.*}} -> tensor<?x297x512xf32>
// CHECK-NOT: fuse.chunk
// CHECK: fuse.stage "chunks" {{.*}} : tensor<?x297xf32>, tensor<?x297xf32>
// CHECK: fuse.stage "combine"
// CHECK-NOT: fuse.{{stage|reduce}}
// CHECK: fuse.return
!x = tensor<?x151936xf32>
fuse.kernel @softmax(%x: !x) -> (out: !x) {
  %peak = fuse.reduce max %x dim 1 : !x -> tensor<?xf32>
  %peaks = fuse.broadcast %peak dims [0] : tensor<?xf32> -> !x
  %shifted = arith.subf %x, %peaks : !x
  %odds = math.exp %shifted : !x
  %sum = fuse.reduce add %odds dim 1 : !x -> tensor<?xf32>
  %sums = fuse.broadcast %sum dims [0] : tensor<?xf32> -> !x
  %out = arith.divf %odds, %sums : !x
  fuse.return %out : !x
}

// -----

// CHECK-LABEL: @top
// CHECK: fuse.stage "chunks" {{.*}} : tensor<?x256x64xf32>
// CHECK: %{{.*}}, %[[PICKS:.*]] = fuse.topk unordered {{.*}} : tensor<?x16384xf32> -> tensor<?x2048xf32>
// CHECK: fuse.chunk %x[%[[PICKS]]] {{.*}} -> tensor<?x2048x8xf32>
// CHECK: fuse.topk %{{.*}} : tensor<?x16384xf32> -> tensor<?x2048xf32>
// HOST-LABEL: host.program "top"
// HOST: tile.radix_select %
// HOST: tile.radix_select sorted
fuse.kernel @top(%x: tensor<?x131072xf32>) -> (out: tensor<?x2048xi32>) {
  %0:2 = fuse.topk %x : tensor<?x131072xf32> -> tensor<?x2048xf32>
  fuse.return %0#1 : tensor<?x2048xi32>
}

// -----

// A dynamic row keeps its loop, for the calls in which it is short.
// CHECK-LABEL: fuse.kernel @sum(
// CHECK-NEXT: fuse.reduce
// CHECK: fuse.kernel @sum.long_rows({{.*}} attributes {long_row_form = {least = {N = 8192 : i64}, most = {}, of = "sum"}}
// CHECK: fuse.stage "chunks" {{.*}} : tensor<?x?xf32>
// HOST-LABEL: host.program "sum"
// HOST: host.variant "long_rows"
// HOST: host.variant
// HOST-NOT: host.program "sum
fuse.kernel @sum(%x: tensor<?x?xf32> {dims = ["T", "N"]}) -> (out: tensor<?xf32>) {
  %0 = fuse.reduce add %x dim 1 : tensor<?x?xf32> -> tensor<?xf32>
  fuse.return %0 : tensor<?xf32>
}

// -----

// CHECK-LABEL: @pinned
// CHECK-NOT: fuse.stage
// CHECK: fuse.return
fuse.kernel @pinned(%x: tensor<?x151936xf32>) -> (out: tensor<?xf32>) attributes {schedule = {row_threads = 256}} {
  %0 = fuse.reduce add %x dim 1 : tensor<?x151936xf32> -> tensor<?xf32>
  fuse.return %0 : tensor<?xf32>
}

// -----

// CHECK-LABEL: @scan
// CHECK: fuse.scan add {{.*}} : tensor<?x2048xi32>
// CHECK: fuse.stage "scan"
// CHECK: fuse.stage "offsets"
// CHECK: fuse.unchunk
fuse.kernel @scan(%x: tensor<?xi32>) -> (out: tensor<?xi32>) {
  %0 = fuse.scan add %x : tensor<?xi32>
  fuse.return %0 : tensor<?xi32>
}
