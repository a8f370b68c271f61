// RUN: warpsmith-opt %s --expand-math | FileCheck %s

// CHECK-LABEL: @exponentials
llvm.func @exponentials(%x: f32) -> f32 {
  // CHECK: arith.constant 1.44269502
  // CHECK: "ex2.approx.f32 $0, $1;"
  %0 = math.exp %x : f32
  // CHECK: "ex2.approx.ftz.f32 $0, $1;"
  %1 = math.exp %0 fastmath<afn> : f32
  llvm.return %1 : f32
}

// CHECK-LABEL: @divisions
llvm.func @divisions(%x: f32) -> f32 {
  // CHECK: arith.divf
  %0 = arith.divf %x, %x : f32
  // CHECK: "rcp.approx.ftz.f32 $0, $1;"
  // CHECK-NOT: arith.divf
  %1 = arith.divf %x, %0 fastmath<afn> : f32
  llvm.return %1 : f32
}

// The hardware's own tanh is right to three digits only.
// CHECK-LABEL: @half
// CHECK: arith.extf
// CHECK-NOT: tanh
// CHECK: arith.truncf
llvm.func @half(%x: f16) -> f16 {
  %0 = math.tanh %x : f16
  llvm.return %0 : f16
}
