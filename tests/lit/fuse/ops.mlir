// RUN: warpsmith-opt %s | warpsmith-opt | FileCheck %s

// CHECK-LABEL: fuse.kernel @ports(
// CHECK-SAME: %x: tensor<?x?x8xf32> {dims = ["T", "H"]}, %by: f32 {default = 2.000000e+00 : f64})
// CHECK-SAME: -> (out: tensor<?x?x8xf32> {dims = ["T", "H"], may_alias = ["x"]})
// CHECK-SAME: attributes {batch_invariant, schedule = {run = 4 : i64}}
fuse.kernel @ports(%x: tensor<?x?x8xf32> {dims = ["T", "H"]}, %by: f32 {default = 2.0})
    -> (out: tensor<?x?x8xf32> {dims = ["T", "H"], may_alias = ["x"]}) attributes {batch_invariant, schedule = {run = 4}} {
  // CHECK: fuse.broadcast %by : f32 -> tensor<?x?x8xf32>
  %factor = fuse.broadcast %by : f32 -> tensor<?x?x8xf32>
  %out = arith.mulf %x, %factor : tensor<?x?x8xf32>
  fuse.return %out : tensor<?x?x8xf32>
}

// CHECK-LABEL: fuse.kernel @every_op
fuse.kernel @every_op(%x: tensor<?x60xbf16>) -> (out: tensor<?x2xf32>, column: tensor<?x2xi32>) {
  // CHECK: fuse.convert %x : tensor<?x60xbf16> -> tensor<?x60xf32>
  %wide = fuse.convert %x : tensor<?x60xbf16> -> tensor<?x60xf32>
  // CHECK: fuse.pad %{{.*}} dim 1 : tensor<?x60xf32> -> tensor<?x64xf32>
  %whole = fuse.pad %wide dim 1 : tensor<?x60xf32> -> tensor<?x64xf32>
  // CHECK: fuse.reshape %{{.*}} : tensor<?x64xf32> -> tensor<?x8x8xf32>
  %groups = fuse.reshape %whole : tensor<?x64xf32> -> tensor<?x8x8xf32>
  // CHECK: fuse.reduce max %{{.*}} dim 2 : tensor<?x8x8xf32> -> tensor<?x8xf32>
  %best = fuse.reduce max %groups dim 2 : tensor<?x8x8xf32> -> tensor<?x8xf32>
  // CHECK: %[[CHOSEN:.*]] = fuse.topk_mask 4 of %{{.*}} : tensor<?x8xf32>
  %chosen = fuse.topk_mask 4 of %best : tensor<?x8xf32>
  // CHECK: %{{.*}}, %[[INDICES:.*]] = fuse.topk %{{.*}} where %[[CHOSEN]] : tensor<?x8xf32> -> tensor<?x3xf32>
  %values, %indices = fuse.topk %best where %chosen : tensor<?x8xf32> -> tensor<?x3xf32>
  // CHECK: fuse.take %{{.*}}[%[[INDICES]]] : tensor<?x60xf32> -> tensor<?x3xf32>
  %taken = fuse.take %wide[%indices] : tensor<?x60xf32> -> tensor<?x3xf32>
  // CHECK: fuse.slice %{{.*}} dim 1 from 1 : tensor<?x3xf32> -> tensor<?x2xf32>
  %out = fuse.slice %taken dim 1 from 1 : tensor<?x3xf32> -> tensor<?x2xf32>
  // CHECK: fuse.concat %{{.*}}, %{{.*}}, %{{.*}} dim 1 : tensor<?x3xf32>, tensor<?x2xf32>, tensor<?x8xf32> -> tensor<?x13xf32>
  %joined = fuse.concat %taken, %out, %best dim 1 : tensor<?x3xf32>, tensor<?x2xf32>, tensor<?x8xf32> -> tensor<?x13xf32>
  // CHECK: fuse.iota 1 : tensor<?x2xi32>
  %column = fuse.iota 1 : tensor<?x2xi32>
  fuse.return %out, %column : tensor<?x2xf32>, tensor<?x2xi32>
}
