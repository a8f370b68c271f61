// RUN: warpsmith-opt %s --flatten-choices | FileCheck %s

// CHECK: %[[ONE:.*]] = arith.constant 1 : i64
// CHECK: %[[OUTER:.*]] = host.override "outer"
// CHECK: %[[INNER:.*]] = host.override "inner"
// CHECK: %[[BLOCKS:.*]] = host.sm_count
// CHECK: %[[FEW:.*]] = arith.cmpi eq, %[[OUTER]], %c0_i64
// CHECK: %[[FEW_X:.*]] = arith.select %[[FEW]], %[[BLOCKS]], %c0_i64
// CHECK: %[[FEW_Y:.*]] = arith.select %[[FEW]], %[[BLOCKS]], %c1_i64
// CHECK: %[[MANY:.*]] = arith.cmpi eq, %[[OUTER]], %c1_i64
// CHECK: %[[COMPACT:.*]] = arith.cmpi eq, %[[INNER]], %c0_i64
// CHECK: %[[BOTH:.*]] = arith.andi %[[MANY]], %[[COMPACT]]
// CHECK: %[[COMPACT_X:.*]] = arith.select %[[BOTH]], %[[BLOCKS]], %c0_i64
// CHECK: %[[MANY_X:.*]] = arith.select %[[MANY]], %[[BLOCKS]], %c0_i64

// The launches keep their order, and those of an inner choice are labelled by the stage.
// CHECK: host.variant "only"
// CHECK-NEXT: host.launch @entry grid[%[[BLOCKS]], %[[ONE]], %[[ONE]]] {threads = 32
// CHECK-NEXT: host.launch @entry grid[%[[FEW_X]], %[[FEW_Y]], %[[ONE]]] {stage = "up", stage_variant = "few",
// CHECK-NEXT: host.launch @entry grid[%[[COMPACT_X]], %[[ONE]], %[[ONE]]] {stage = "up", stage_variant = "many",
// CHECK-NEXT: host.launch @entry grid[%[[MANY_X]], %[[ONE]], %[[ONE]]] {stage = "up", stage_variant = "many",
// CHECK-NEXT: host.launch @entry grid[%[[ONE]], %[[ONE]], %[[ONE]]] {threads = 32
// CHECK-NOT: host.
host.program "k" {
  %c1 = arith.constant 1 : i64
  %true = arith.constant true
  %outer = host.override "outer" among ["few", "many"]
  %inner = host.override "inner" among ["compact"]
  %blocks = host.sm_count
  host.variant "only" guard %true preferred %true workspace %c1 {
    host.launch @entry grid[%blocks, %c1, %c1] {threads = 32}
    host.choose %outer stage "up" {
      host.case "few" { host.launch @entry grid[%blocks, %blocks, %c1] {threads = 32} }
      host.case "many" {
        host.choose %inner {
          host.case "compact" { host.launch @entry grid[%blocks, %c1, %c1] {threads = 32} }
        }
        host.launch @entry grid[%blocks, %c1, %c1] {threads = 32}
      }
    }
    host.launch @entry grid[%c1, %c1, %c1] {threads = 32}
  }
}
tile.kernel @entry() attributes {threads = 32} {}
