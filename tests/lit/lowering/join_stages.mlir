// Each pass reads what the one before it printed.
// RUN: warpsmith-opt %s --outline-stages | warpsmith-opt --tile-kernels > "%t"
// RUN: FileCheck %s --check-prefix=APART < "%t"
// RUN: warpsmith-opt "%t" --join-stages | warpsmith-opt | FileCheck %s --implicit-check-not=stored_0 --implicit-check-not=fuse.kernel
// RUN: warpsmith-opt %s --join-stages --verify-diagnostics

// APART: host.program "chain.negate" {{.*}}stage = {name = "negate", of = "chain"
// APART: host.argument output "stored_0"
// APART: host.program "chain.last"
// APART: host.argument input "stored_0"
// APART: fuse.kernel @chain(

// CHECK: host.program "chain" {
// CHECK: host.argument input "x"
// CHECK: host.argument output "out"
// CHECK: host.workspace
// CHECK: host.variant "stages"
// CHECK-NEXT: host.choose %{{.*}} stage "negate"
// CHECK-NEXT: host.case "many_rows"
// CHECK-NEXT: host.launch {{.*}}threads = 64
// CHECK: host.case "any_strides"
// CHECK: host.choose %{{.*}} stage "last"
// CHECK-NEXT: host.case "many_rows"
// CHECK-NEXT: host.launch {{.*}}threads = 32
// CHECK-NOT: host.variant
// CHECK-NOT: host.program

// expected-error @below {{has stages, but no programs of them; run outline-stages and tile-kernels}}
fuse.kernel @chain(%x: tensor<?x64xf32>) -> (out: tensor<?x64xf32>) attributes {schedule = {negate = {rows = 4}, rows = 2}} {
  %negated = arith.negf %x : tensor<?x64xf32>
  %kept = fuse.stage "negate" %negated : tensor<?x64xf32>
  %out = math.absf %kept : tensor<?x64xf32>
  fuse.return %out : tensor<?x64xf32>
}
