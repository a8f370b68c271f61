// RUN: warpsmith-opt %s --schedule-kernels --split-input-file --verify-diagnostics

fuse.kernel @k(%a: tensor<?x256xf8E4M3FN>, %sa: tensor<?x2xf32>, %b: tensor<512x256xf8E4M3FN>, %sb: tensor<4x2xf32>)
    -> (out: tensor<?x512xf32>) {
  // expected-error @below {{needs b's scales to be 'tensor<2x2xf32>'}}
  %x, %groups = fuse.scaled_matmul dense %a * %sa block 128, %b * %sb block [256, 128]
      : tensor<?x256xf8E4M3FN>, tensor<?x2xf32>, tensor<512x256xf8E4M3FN>, tensor<4x2xf32> -> tensor<?x512xf32>
  fuse.return %x : tensor<?x512xf32>
}

// -----

fuse.kernel @k(%a: tensor<?x256xf8E4M3FN>, %sa: tensor<?x2xf32>, %b: tensor<512x256xf8E4M3FN>, %sb: tensor<4x2xf32>)
    -> (out: tensor<?x512xf32>) {
  // expected-error @below {{needs b to have 3 static dimensions in the masked layout}}
  %x, %groups = fuse.scaled_matmul masked %a * %sa block 128, %b * %sb block [128, 128]
      : tensor<?x256xf8E4M3FN>, tensor<?x2xf32>, tensor<512x256xf8E4M3FN>, tensor<4x2xf32> -> tensor<?x512xf32>
  fuse.return %x : tensor<?x512xf32>
}

// -----

// expected-error @below {{a scale covers 32, 64, a multiple of 128 or all of k, not 160}}
fuse.kernel @k(%a: tensor<?x256xf8E4M3FN>, %sa: tensor<?x2xf32>, %b: tensor<512x256xf8E4M3FN>, %sb: tensor<4x2xf32>)
    -> (out: tensor<?x512xf32>) {
  %x, %groups = fuse.scaled_matmul dense %a * %sa block 160, %b * %sb block [128, 128]
      : tensor<?x256xf8E4M3FN>, tensor<?x2xf32>, tensor<512x256xf8E4M3FN>, tensor<4x2xf32> -> tensor<?x512xf32>
  fuse.return %x : tensor<?x512xf32>
}

// -----

fuse.kernel @k(%a: tensor<?x256xf8E4M3FN>, %sa: tensor<?x2xf32>, %b: tensor<512x256xf8E4M3FN>, %sb: tensor<4x2xf32>)
    -> (out: tensor<?xf32>) attributes {schedule = {tile_n = 256}} {
  %x, %groups = fuse.scaled_matmul dense %a * %sa block 128, %b * %sb block [128, 128]
      : tensor<?x256xf8E4M3FN>, tensor<?x2xf32>, tensor<512x256xf8E4M3FN>, tensor<4x2xf32> -> tensor<?x512xf32>
  // expected-error @below {{needs 512 columns together, which fits no tile of the product at line}}
  %y = fuse.reduce add %x dim 1 : tensor<?x512xf32> -> tensor<?xf32>
  fuse.return %y : tensor<?xf32>
}

// -----

fuse.kernel @k(%a: tensor<?x256xf8E4M3FN>, %sa: tensor<?x2xf32>, %b: tensor<512x256xf8E4M3FN>, %sb: tensor<4x2xf32>)
    -> (out: tensor<512xf32>) {
  %x, %groups = fuse.scaled_matmul dense %a * %sa block 128, %b * %sb block [128, 128]
      : tensor<?x256xf8E4M3FN>, tensor<?x2xf32>, tensor<512x256xf8E4M3FN>, tensor<4x2xf32> -> tensor<?x512xf32>
  // expected-error @below {{works across rows}}
  %y = fuse.reduce add %x dim 0 : tensor<?x512xf32> -> tensor<512xf32>
  fuse.return %y : tensor<512xf32>
}

// -----

// expected-error @below {{tile_m must be a multiple of 64}}
fuse.kernel @k(%a: tensor<?x256xf8E4M3FN>, %sa: tensor<?x2xf32>, %b: tensor<512x256xf8E4M3FN>, %sb: tensor<4x2xf32>)
    -> (out: tensor<?x512xf32>) attributes {schedule = {tile_m = 96}} {
  %x, %groups = fuse.scaled_matmul dense %a * %sa block 128, %b * %sb block [128, 128]
      : tensor<?x256xf8E4M3FN>, tensor<?x2xf32>, tensor<512x256xf8E4M3FN>, tensor<4x2xf32> -> tensor<?x512xf32>
  fuse.return %x : tensor<?x512xf32>
}

// -----

// expected-error @below {{9 stages need}}
fuse.kernel @k(%a: tensor<?x256xf8E4M3FN>, %sa: tensor<?x2xf32>, %b: tensor<512x256xf8E4M3FN>, %sb: tensor<4x2xf32>)
    -> (out: tensor<?x512xf32>) attributes {schedule = {tile_m = 128, stages = 9}} {
  %x, %groups = fuse.scaled_matmul dense %a * %sa block 128, %b * %sb block [128, 128]
      : tensor<?x256xf8E4M3FN>, tensor<?x2xf32>, tensor<512x256xf8E4M3FN>, tensor<4x2xf32> -> tensor<?x512xf32>
  fuse.return %x : tensor<?x512xf32>
}

// -----

// expected-error @below {{no pass over a tile of 256 x 256 fits the registers}}
fuse.kernel @k(%a: tensor<?x256xf8E4M3FN>, %sa: tensor<?x2xf32>, %b: tensor<512x256xf8E4M3FN>, %sb: tensor<4x2xf32>)
    -> (out: tensor<?x512xf32>) attributes {schedule = {tile_m = 256, tile_n = 256}} {
  %x, %groups = fuse.scaled_matmul dense %a * %sa block 128, %b * %sb block [128, 128]
      : tensor<?x256xf8E4M3FN>, tensor<?x2xf32>, tensor<512x256xf8E4M3FN>, tensor<4x2xf32> -> tensor<?x512xf32>
  fuse.return %x : tensor<?x512xf32>
}

// -----

// expected-error @below {{split_k would change the order of a batch_invariant sum}}
fuse.kernel @k(%a: tensor<?x256xf8E4M3FN>, %sa: tensor<?x2xf32>, %b: tensor<512x256xf8E4M3FN>, %sb: tensor<4x2xf32>)
    -> (out: tensor<?x512xf32>) attributes {batch_invariant, schedule = {split_k = 2}} {
  %x, %groups = fuse.scaled_matmul dense %a * %sa block 128, %b * %sb block [128, 128]
      : tensor<?x256xf8E4M3FN>, tensor<?x2xf32>, tensor<512x256xf8E4M3FN>, tensor<4x2xf32> -> tensor<?x512xf32>
  fuse.return %x : tensor<?x512xf32>
}

// -----

// expected-error @below {{widen is for e4m3 with ue8m0 scales}}
fuse.kernel @k(%a: tensor<?x256xf8E4M3FN>, %sa: tensor<?x2xf32>, %b: tensor<512x256xf8E4M3FN>, %sb: tensor<4x2xf32>)
    -> (out: tensor<?x512xf32>) attributes {schedule = {widen = true}} {
  %x, %groups = fuse.scaled_matmul dense %a * %sa block 128, %b * %sb block [128, 128]
      : tensor<?x256xf8E4M3FN>, tensor<?x2xf32>, tensor<512x256xf8E4M3FN>, tensor<4x2xf32> -> tensor<?x512xf32>
  fuse.return %x : tensor<?x512xf32>
}

// -----

// expected-error @below {{multicast_a pairs two tiles of weights, but the epilogue needs all columns in one}}
fuse.kernel @k(%a: tensor<?x256xf8E4M3FN>, %sa: tensor<?x2xf32>, %b: tensor<32x256xf8E4M3FN>, %sb: tensor<1x2xf32>)
    -> (out: tensor<?xf32>) attributes {schedule = {tile_n = 64, multicast_a = true}} {
  %x, %groups = fuse.scaled_matmul dense %a * %sa block 128, %b * %sb block [128, 128]
      : tensor<?x256xf8E4M3FN>, tensor<?x2xf32>, tensor<32x256xf8E4M3FN>, tensor<1x2xf32> -> tensor<?x32xf32>
  %peak = fuse.reduce max %x dim 1 : tensor<?x32xf32> -> tensor<?xf32>
  fuse.return %peak : tensor<?xf32>
}

// -----

// expected-error @below {{the epilogue pads the product to 300 columns, but its tiles end at 256}}
fuse.kernel @k(%a: tensor<?x256xf8E4M3FN>, %sa: tensor<?x2xf32>, %b: tensor<240x256xf8E4M3FN>, %sb: tensor<2x2xf32>)
    -> (out: tensor<?x300xf32>) attributes {schedule = {tile_n = 64}} {
  %x, %groups = fuse.scaled_matmul dense %a * %sa block 128, %b * %sb block [128, 128]
      : tensor<?x256xf8E4M3FN>, tensor<?x2xf32>, tensor<240x256xf8E4M3FN>, tensor<2x2xf32> -> tensor<?x240xf32>
  %out = fuse.pad %x dim 1 : tensor<?x240xf32> -> tensor<?x300xf32>
  fuse.return %out : tensor<?x300xf32>
}

// -----

fuse.kernel @k(%a: tensor<2x?x128xf8E4M3FN>, %sa: tensor<2x?x1xf32>, %b: tensor<2x64x128xf8E4M3FN>, %sb: tensor<2x1x1xf32>,
    %counts: tensor<2xi32>, %table: tensor<2xf4E2M1FN>) -> (out: tensor<2x?x64xf32>, code: tensor<2x?xf32>) {
  %x, %groups = fuse.scaled_matmul masked %a * %sa block 128, %b * %sb block [128, 128] by %counts : tensor<2xi32>
      : tensor<2x?x128xf8E4M3FN>, tensor<2x?x1xf32>, tensor<2x64x128xf8E4M3FN>, tensor<2x1x1xf32> -> tensor<2x?x64xf32>
  // expected-error @below {{the 4- or 6-bit elements of "table" move only in whole bytes}}
  %codes = fuse.gather %table[%groups] : tensor<2xf4E2M1FN>, tensor<2x?xi32> -> tensor<2x?xf4E2M1FN>
  %wide = fuse.convert %codes : tensor<2x?xf4E2M1FN> -> tensor<2x?xf32>
  fuse.return %x, %wide : tensor<2x?x64xf32>, tensor<2x?xf32>
}
