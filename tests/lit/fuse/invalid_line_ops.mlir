// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics

fuse.kernel @k(%x: tensor<?x?xf32> {dims = ["T", "N"]}) -> (out: tensor<?x4097xf32>) {
  // expected-error @below {{can choose 1 to 4096 keys, not 4097}}
  %0:2 = fuse.topk %x : tensor<?x?xf32> -> tensor<?x4097xf32>
  fuse.return %0#0 : tensor<?x4097xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x40000xf32>) -> (out: tensor<?x40000xf32>) {
  // expected-error @below {{ranks at most 32768 keys, not 40000; compare them with a fuse.cutoff}}
  %0 = fuse.topk_mask 4 of %x : tensor<?x40000xf32>
  fuse.return %x : tensor<?x40000xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x?xf32> {dims = ["T", "N"]}, %w: tensor<?x?xi32> {dims = ["T", "M"]}, %b: tensor<?xi32>)
    -> (out: tensor<?xf32>) {
  // expected-error @below {{needs the sizes N and M to be equal}}
  %0:2 = fuse.cutoff %x weights %w within %b : tensor<?x?xf32>
  fuse.return %0#0 : tensor<?xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) {
  // expected-error @below {{can only add}}
  %0 = fuse.scan max %x : tensor<?x8xf32>
  fuse.return %0 : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x100xf32>, %fill: f32) -> (out: tensor<?x3x32xf32>) {
  // expected-error @below {{gives 'tensor<?x4x32xf32>', not 'tensor<?x3x32xf32>'}}
  %0 = fuse.chunk %x fill %fill : tensor<?x100xf32> -> tensor<?x3x32xf32>
  fuse.return %0 : tensor<?x3x32xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x?xf32> {dims = ["T", "N"]}, %fill: f32) -> (out: tensor<?x?x32xf32> {dims = ["T", "N/16"]}) {
  // expected-error @below {{needs the sizes N / 16 and N / 32 to be equal}}
  %0 = fuse.chunk %x fill %fill : tensor<?x?xf32> -> tensor<?x?x32xf32>
  fuse.return %0 : tensor<?x?x32xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x?x32xf32> {dims = ["T", "C"]}) -> (out: tensor<?x?xf32> {dims = ["T", "C*32"]}) {
  // expected-error @below {{needs as many chunks as fuse.chunk makes, such as C / 32, but has C}}
  %0 = fuse.unchunk %x : tensor<?x?x32xf32> -> tensor<?x?xf32>
  fuse.return %0 : tensor<?x?xf32>
}

// -----

// expected-error @below {{has the size N, which no required input has}}
fuse.kernel @k(%x: tensor<?xf32> {dims = ["N/8"]}) -> (out: tensor<?xf32> {dims = ["N/8"]}) {
  fuse.return %x : tensor<?xf32>
}
