// RUN: warpsmith-opt %s --schedule-kernels --split-input-file --verify-diagnostics

// expected-error @below {{a row of 131072 elements does not fit a block's registers}}
fuse.kernel @k(%x: tensor<?x2x65536xf32>) -> (out: tensor<?xf32>) {
  %0 = fuse.reshape %x : tensor<?x2x65536xf32> -> tensor<?x1x2x65536xf32>
  %1 = fuse.reduce add %0 dim 3 : tensor<?x1x2x65536xf32> -> tensor<?x1x2xf32>
  %2 = fuse.reduce add %1 dim 2 : tensor<?x1x2xf32> -> tensor<?x1xf32>
  %3 = fuse.reshape %2 : tensor<?x1xf32> -> tensor<?xf32>
  fuse.return %3 : tensor<?xf32>
}

// -----

// expected-error @below {{has the schedule_kind "segments", but needs "rows"}}
fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) attributes {schedule_kind = "segments"} {
  fuse.return %x : tensor<?x8xf32>
}

// -----

// The blocks that write the rows run beside the one that adds them up.
// expected-error @below {{cannot let "out" overwrite "x", which other blocks read}}
fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32> {may_alias = ["x"]}, sums: tensor<8xf32>) {
  %out = arith.negf %x : tensor<?x8xf32>
  %sums = fuse.reduce add %x dim 0 : tensor<?x8xf32> -> tensor<8xf32>
  fuse.return %out, %sums : tensor<?x8xf32>, tensor<8xf32>
}

// -----

// expected-error @below {{schedule.row_threads is 24, but must be a power of two or a multiple of 32}}
fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) attributes {schedule = {row_threads = 24}} {
  fuse.return %x : tensor<?x8xf32>
}

// -----

// expected-error @below {{schedule.stages does not apply to this kernel}}
fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) attributes {schedule = {stages = 4}} {
  fuse.return %x : tensor<?x8xf32>
}

// -----

// expected-error @below {{schedule.rows takes a whole number, true or false, not "4"}}
fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) attributes {schedule = {rows = "4"}} {
  fuse.return %x : tensor<?x8xf32>
}
