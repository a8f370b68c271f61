// RUN: warpsmith-opt %s --schedule-kernels --split-input-file | FileCheck %s

// CHECK-LABEL: host.program "flags"
// CHECK: host.argument input "x" f8E4M3FN[{{.*}}] {size_names = ["T", ""]}
// CHECK: host.argument scalar "on" i32[] {default_value = 1.0
// CHECK: host.argument scalar "off" i32[] {default_value = 0.0
// CHECK: host.argument output "needed" f8E4M3FN[{{.*}}] {size_names = ["T", ""]}
// CHECK: host.argument output "spare" f8E4M3FN[{{.*}}] {optional,
fuse.kernel @flags(%x: tensor<?x16xf8E4M3FN> {unsigned = false}, %on: i32 {default = true}, %off: i32 {default = false})
    -> (needed: tensor<?x16xf8E4M3FN> {optional = false}, spare: tensor<?x16xf8E4M3FN> {optional = true}) {
  fuse.return %x, %x : tensor<?x16xf8E4M3FN>, tensor<?x16xf8E4M3FN>
}

// -----

// The one-shot form would read each rank's own `bias`, in place of the owner's.
// CHECK-LABEL: host.program "unshared"
// CHECK-NOT: one_shot
// CHECK: host.variant "two_shot_multimem"
fuse.kernel @unshared(%x: tensor<?x8xf32>, %bias: tensor<?x8xf32> {replicated = false}) -> (out: tensor<?x8xf32>)
    attributes {ranks = {world = 2}} {
  %sum = fuse.reduce_scatter %x : tensor<?x8xf32>
  %biased = arith.addf %sum, %bias : tensor<?x8xf32>
  %out = fuse.all_gather %biased : tensor<?x8xf32>
  fuse.return %out : tensor<?x8xf32>
}
