// RUN: warpsmith-opt %s --schedule-kernels | FileCheck %s

// CHECK-LABEL: host.program "trailing"
// CHECK: host.argument input "x"
// CHECK: host.argument output "y"
// CHECK: host.argument scalar "first"
// CHECK: host.argument scalar "second"
fuse.kernel @trailing(%second: f32 {default = 1.0, trailing = 2}, %first: f32 {default = 1.0, trailing = 1},
                      %x: tensor<?x8xf32>) -> (y: tensor<?x8xf32>) {
  fuse.return %x : tensor<?x8xf32>
}

// Two matrices of 160 rows have 4 rows of scales, or 3 if they were quantised as one.
// CHECK-LABEL: host.program "stacked"
// CHECK: %[[GIVEN:.*]] = host.size "sb"[0]
// CHECK: %[[JOINT:.*]] = arith.cmpi eq, %[[GIVEN]], %c3_i64
// CHECK: %[[ROWS:.*]] = arith.select %[[JOINT]], %c3_i64{{.*}}, %c4_i64
// CHECK: host.argument input "sb" f32[%[[ROWS]],
fuse.kernel @stacked(%a: tensor<?x128xf8E4M3FN>, %sa: tensor<?x1xf32>, %b: tensor<320x128xf8E4M3FN>, %sb: tensor<4x1xf32>)
    -> (out: tensor<?x320xf32>) attributes {schedule = {tile_n = 64}} {
  %product, %groups = fuse.scaled_matmul dense %a * %sa block 128, %b * %sb block [128, 128] stacked 2
      : tensor<?x128xf8E4M3FN>, tensor<?x1xf32>, tensor<320x128xf8E4M3FN>, tensor<4x1xf32> -> tensor<?x320xf32>
  fuse.return %product : tensor<?x320xf32>
}
