// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{port "x" is declared twice}}
fuse.kernel @k(%x: tensor<?x8xf32>) -> (x: tensor<?x8xf32>) {
  fuse.return %x : tensor<?x8xf32>
}

// -----

// expected-error @below {{port "x" has an attribute other than dims, default, optional}}
fuse.kernel @k(%x: tensor<?x8xf32> {dimz = ["T"]}) -> (out: tensor<?x8xf32>) {
  fuse.return %x : tensor<?x8xf32>
}

// -----

// expected-error @below {{port "y" has several dynamic dimensions}}
fuse.kernel @k(%x: tensor<?x8xf32>, %y: tensor<?x?xf32>) -> (out: tensor<?x8xf32>) {
  fuse.return %x : tensor<?x8xf32>
}

// -----

// expected-error @below {{port "y" must have a static last dimension that fills whole bytes}}
fuse.kernel @k(%x: tensor<?x8xf32>, %y: tensor<?x3xf4E2M1FN>) -> (out: tensor<?x8xf32>) {
  fuse.return %x : tensor<?x8xf32>
}

// -----

// expected-error @below {{port "out" may alias only inputs of its own type}}
fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32> {may_alias = ["y"]}) {
  fuse.return %x : tensor<?x8xf32>
}

// -----

// expected-error @below {{port "out" has the size N, which no required input has}}
fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32> {dims = ["N"]}) {
  fuse.return %x : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf16>) {
  // expected-error @below {{returns ('tensor<?x8xf32>'), but the kernel declares ('tensor<?x8xf16>')}}
  fuse.return %x : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>, %y: tensor<?x8xf32> {dims = ["N"]}) -> (out: tensor<?x8xf32>) {
  // expected-error @below {{needs the sizes N and T to be equal}}
  %0 = arith.addf %x, %y : tensor<?x8xf32>
  fuse.return %0 : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) {
  // expected-error @below {{has a dynamic dimension 0 whose size no port determines}}
  %0 = fuse.iota 0 : tensor<?xi32>
  fuse.return %x : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) {
  // expected-error @below {{is spelt fuse.convert in a kernel}}
  %0 = arith.truncf %x : tensor<?x8xf32> to tensor<?x8xf16>
  fuse.return %x : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) {
  // expected-error @below {{cannot be part of a fuse.kernel}}
  %0 = math.tan %x : tensor<?x8xf32>
  fuse.return %x : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf8E4M3FN>) -> (out: tensor<?x8xf8E4M3FN>) {
  // expected-error @below {{cannot compute in 'tensor<?x8xf8E4M3FN>'; fuse.convert it to f32}}
  %0 = arith.addf %x, %x : tensor<?x8xf8E4M3FN>
  fuse.return %x : tensor<?x8xf8E4M3FN>
}

// -----

// expected-error @below {{expected an output's name, with no %, and its type}}
fuse.kernel @k(%x: tensor<?x8xf32>) -> (tensor<?x8xf32>) {
  fuse.return %x : tensor<?x8xf32>
}
