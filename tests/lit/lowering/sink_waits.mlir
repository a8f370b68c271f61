// RUN: warpsmith-opt %s --sink-waits | FileCheck %s

// CHECK-LABEL: tile.kernel @lookup
// CHECK-NEXT: scf.if
// CHECK-NEXT: tile.load {{.*}}{constant}
// CHECK-NEXT: tile.wait_for_predecessor
// CHECK-NEXT: tile.start_successor
// CHECK-NEXT: tile.load
// CHECK-NEXT: tile.store
// CHECK-NEXT: }
// CHECK-NEXT: tile.wait_for_predecessor
tile.kernel @lookup(%table: i64, %out: i64, %exists: i1) attributes {threads = 32} {
  tile.wait_for_predecessor
  tile.start_successor
  scf.if %exists {
    %address = tile.load %table strides [] {constant} : i64
    %x = tile.load %address strides [] : i32
    tile.store %x, %out strides [] : i32
  }
}

// An access after the branch needs the wait whichever way that went.
// CHECK-LABEL: tile.kernel @after
// CHECK-NEXT: tile.wait_for_predecessor
// CHECK-NOT: tile.wait_for_predecessor
tile.kernel @after(%table: i64, %out: i64, %exists: i1) attributes {threads = 32} {
  tile.wait_for_predecessor
  tile.start_successor
  scf.if %exists {
    %x = tile.load %table strides [] {constant} : i32
    tile.store %x, %out strides [] : i32
  }
  tile.store %table, %out strides [] : i64
}
