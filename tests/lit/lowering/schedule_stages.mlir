// RUN: warpsmith-opt %s --schedule-kernels --split-input-file --verify-diagnostics | FileCheck %s

// The chain has the kernel's own arguments, and one variant with the launches of both stages, each pinned on its own.
// CHECK-LABEL: host.program "chain"
// CHECK: host.argument input "x"
// CHECK: host.argument output "out"
// CHECK-NOT: host.argument
// CHECK: host.workspace
// CHECK: host.override "negate" among ["many_rows", "any_strides"]
// CHECK: host.variant "stages"
// CHECK-COUNT-2: host.launch {{.*}}pdl, stage = "negate", {{.*}}threads = 64
// CHECK-COUNT-2: host.launch {{.*}}pdl, stage = "last", {{.*}}threads = 32
// CHECK-NOT: host.variant
// CHECK-NOT: host.program
// CHECK-NOT: fuse.kernel
fuse.kernel @chain(%x: tensor<?x64xf32>) -> (out: tensor<?x64xf32> {may_alias = ["x"]})
    attributes {schedule = {negate = {rows = 4}, rows = 2}} {
  %negated = arith.negf %x : tensor<?x64xf32>
  %kept = fuse.stage "negate" %negated : tensor<?x64xf32>
  %out = math.absf %kept : tensor<?x64xf32>
  fuse.return %out : tensor<?x64xf32>
}

// -----

// expected-error @below {{cannot let "first" overwrite "x", which a later stage reads}}
fuse.kernel @k(%x: tensor<?xf32>) -> (first: tensor<?xf32> {may_alias = ["x"]}, second: tensor<?xf32>) {
  %negated = arith.negf %x : tensor<?xf32>
  %first = fuse.stage "negate" %negated : tensor<?xf32>
  %second = arith.addf %first, %x : tensor<?xf32>
  fuse.return %first, %second : tensor<?xf32>, tensor<?xf32>
}

// -----

// expected-error @below {{schedule.copy is a stage, and so takes a dictionary}}
fuse.kernel @k(%x: tensor<?xf32>) -> (out: tensor<?xf32>) attributes {schedule = {copy = 1}} {
  %out = fuse.stage "copy" %x : tensor<?xf32>
  fuse.return %out : tensor<?xf32>
}
