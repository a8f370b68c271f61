// RUN: warpsmith-opt %s --choose-schedules | FileCheck %s
// RUN: warpsmith-opt %s --choose-schedules | warpsmith-opt --choose-schedules | FileCheck %s

!rows = tensor<?x128xf32>
!ids = tensor<?xi32>

// CHECK: fuse.kernel @elementwise({{.*}}schedule_kind = "rows"
fuse.kernel @elementwise(%x: !rows) -> (out: !rows) {
  %out = arith.negf %x : !rows
  fuse.return %out : !rows
}

// CHECK: fuse.kernel @gather({{.*}}schedule_kind = "segments"
fuse.kernel @gather(%table: !rows {dims = ["V"]}, %ids: !ids) -> (out: !rows) {
  %out = fuse.gather %table[%ids] : !rows, !ids -> !rows
  fuse.return %out : !rows
}

// CHECK: fuse.kernel @asked_for_rows({{.*}}schedule_kind = "rows"
fuse.kernel @asked_for_rows(%table: !rows {dims = ["V"]}, %ids: !ids) -> (out: !rows) attributes {schedule_kind = "rows"} {
  %out = fuse.gather %table[%ids] : !rows, !ids -> !rows
  fuse.return %out : !rows
}

// CHECK: fuse.kernel @computed_table({{.*}}schedule_kind = "rows"
fuse.kernel @computed_table(%x: !rows {dims = ["V"]}, %ids: !ids) -> (out: !rows) {
  %table = arith.negf %x : !rows
  %out = fuse.gather %table[%ids] : !rows, !ids -> !rows
  fuse.return %out : !rows
}

// CHECK: fuse.kernel @gather_and_topk({{.*}}schedule_kind = "rows"
fuse.kernel @gather_and_topk(%table: !rows {dims = ["V"]}, %ids: !ids) -> (best: tensor<?x2xf32>) {
  %rows = fuse.gather %table[%ids] : !rows, !ids -> !rows
  %best, %where = fuse.topk %rows : !rows -> tensor<?x2xf32>
  fuse.return %best : tensor<?x2xf32>
}

// CHECK: fuse.kernel @sort({{.*}}schedule_kind = "sort"
fuse.kernel @sort(%keys: tensor<?x2xi32>) -> (places: tensor<?x2xi32>) {
  %places, %offsets, %counts = fuse.counting_sort %keys : tensor<?x2xi32> -> tensor<5xi32>, tensor<4xi32>
  fuse.return %places : tensor<?x2xi32>
}

// CHECK: fuse.kernel @unused_sort({{.*}}schedule_kind = "rows"
fuse.kernel @unused_sort(%keys: tensor<?x2xi32>) -> (out: tensor<?x2xi32>) {
  %places, %offsets, %counts = fuse.counting_sort %keys : tensor<?x2xi32> -> tensor<5xi32>, tensor<4xi32>
  fuse.return %keys : tensor<?x2xi32>
}

// CHECK: fuse.kernel @gather_and_product({{.*}}schedule_kind = "matmul"
!codes = tensor<?x128xf8E4M3FN>
fuse.kernel @gather_and_product(%table: !codes {dims = ["V"]}, %ids: !ids, %sa: tensor<?x1xf32>,
    %b: tensor<128x128xf8E4M3FN>, %sb: tensor<1x1xf32>) -> (out: !rows) {
  %a = fuse.gather %table[%ids] : !codes, !ids -> !codes
  %out, %groups = fuse.scaled_matmul dense %a * %sa block 128, %b * %sb block [128, 128]
      : !codes, tensor<?x1xf32>, tensor<128x128xf8E4M3FN>, tensor<1x1xf32> -> !rows
  fuse.return %out : !rows
}

// CHECK: fuse.kernel @gather_and_exchange({{.*}}schedule_kind = "collective"
fuse.kernel @gather_and_exchange(%table: !rows {dims = ["V"]}, %ids: !ids) -> (out: !rows) attributes {ranks = {world = 2}} {
  %own = fuse.gather %table[%ids] : !rows, !ids -> !rows
  %out = fuse.reduce_scatter %own : !rows
  fuse.return %out : !rows
}

// CHECK: fuse.kernel @chain({{.*}}schedule_kind = "stages"
fuse.kernel @chain(%x: !rows) -> (out: !rows) {
  %out = fuse.stage "copy" %x : !rows
  fuse.return %out : !rows
}
