// RUN: warpsmith-opt %s --convert-threads-to-llvm | FileCheck %s

// CHECK-LABEL: host.program "k"
// CHECK: arith.muli
host.program "k" {
  %0 = host.sm_count
  %1 = arith.muli %0, %0 : i64
}

// CHECK-LABEL: llvm.func @entry
// CHECK: llvm.cond_br
// CHECK: llvm.intr.fabs
// CHECK: llvm.intr.maximum
llvm.func @entry(%n: i32, %x: f32) -> f32 {
  %0 = scf.for %i = %n to %n step %n iter_args(%best = %x) -> f32 : i32 {
    %1 = math.absf %x : f32
    %2 = arith.maximumf %best, %1 : f32
    scf.yield %2 : f32
  }
  llvm.return %0 : f32
}
