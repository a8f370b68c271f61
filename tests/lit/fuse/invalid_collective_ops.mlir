// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics --schedule-kernels

// expected-error @below {{needs to know its ranks}}
fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) {
  %0 = fuse.all_gather %x : tensor<?x8xf32>
  fuse.return %0 : tensor<?x8xf32>
}

// -----

// expected-error @below {{has `ranks`, but no fuse.reduce_scatter or fuse.all_gather}}
fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) attributes {ranks = {world = 2}} {
  fuse.return %x : tensor<?x8xf32>
}

// -----

// expected-error @below {{ranks.world = 65 : i64 must be 2 to 64}}
fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) attributes {ranks = {world = 65}} {
  %0 = fuse.all_gather %x : tensor<?x8xf32>
  fuse.return %0 : tensor<?x8xf32>
}

// -----

// expected-error @below {{ranks.transport = "nccl" must be "auto", "multimem" or "peer"}}
fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) attributes {ranks = {world = 2, transport = "nccl"}} {
  %0 = fuse.all_gather %x : tensor<?x8xf32>
  fuse.return %0 : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x12xf16>) -> (out: tensor<?x12xf16>) attributes {ranks = {world = 2}} {
  // expected-error @below {{needs rows of a multiple of 16 bytes}}
  %0 = fuse.reduce_scatter %x : tensor<?x12xf16>
  fuse.return %0 : tensor<?x12xf16>
}

// -----

fuse.kernel @k(%x: tensor<4x8xf32>) -> (out: tensor<4x8xf32>) attributes {ranks = {world = 2}} {
  // expected-error @below {{needs a dynamic number of rows of a static width}}
  %0 = fuse.reduce_scatter %x : tensor<4x8xf32>
  fuse.return %0 : tensor<4x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) attributes {ranks = {world = 2}} {
  %0 = fuse.reduce_scatter %x : tensor<?x8xf32>
  // expected-error @below {{is the second of its kind}}
  %1 = fuse.reduce_scatter %0 : tensor<?x8xf32>
  fuse.return %1 : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) attributes {ranks = {world = 2}} {
  %0 = fuse.all_gather %x : tensor<?x8xf32>
  // expected-error @below {{would give a sharded value from a gathered one}}
  %1 = fuse.reduce_scatter %0 : tensor<?x8xf32>
  fuse.return %1 : tensor<?x8xf32>
}

// -----

// expected-error @below {{port "sum" cannot alias "x", which is still read after the rows' owners have written}}
fuse.kernel @k(%x: tensor<?x8xf32>) -> (sum: tensor<?x8xf32> {may_alias = ["x"]}, others: tensor<?x8xf32>)
    attributes {ranks = {world = 2}} {
  %0 = fuse.reduce_scatter %x : tensor<?x8xf32>
  %1 = fuse.all_gather %0 : tensor<?x8xf32>
  %2 = arith.subf %1, %x : tensor<?x8xf32>
  fuse.return %1, %2 : tensor<?x8xf32>, tensor<?x8xf32>
}

// -----

// expected-error @below {{the low_latency mode needs both a fuse.reduce_scatter and a fuse.all_gather}}
fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) attributes {ranks = {world = 2, mode = "low_latency"}} {
  %0 = fuse.all_gather %x : tensor<?x8xf32>
  fuse.return %0 : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<8xf32>) attributes {ranks = {world = 2}} {
  %0 = fuse.all_gather %x : tensor<?x8xf32>
  // expected-error @below {{it needs every row of the all_gather at line 88; a collective can have no fuse.stage}}
  %1 = fuse.reduce add %0 dim 0 : tensor<?x8xf32> -> tensor<8xf32>
  fuse.return %1 : tensor<8xf32>
}
