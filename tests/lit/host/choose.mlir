// RUN: warpsmith-opt %s | warpsmith-opt | FileCheck %s

// CHECK: %[[INDEX:.*]] = host.sm_count
// CHECK: host.choose %[[INDEX]] stage "up" {
// CHECK-NEXT: host.case "few" {
// CHECK-NEXT: host.choose %[[INDEX]] {
// CHECK-NEXT: host.case "compact" {
// CHECK-NEXT: host.launch @entry
// CHECK: host.case "none" {
// CHECK-NEXT: }
host.program "k" {
  %c1 = arith.constant 1 : i64
  %true = arith.constant true
  %index = host.sm_count
  host.variant "only" guard %true preferred %true workspace %c1 {
    host.choose %index stage "up" {
      host.case "few" {
        host.choose %index {
          host.case "compact" { host.launch @entry grid[%c1, %c1, %c1] {threads = 32} }
        }
      }
      host.case "none" {}
    }
  }
}
tile.kernel @entry() attributes {threads = 32} {}
