// Weights in a format that the compiler has never heard of: 4-bit indices into a table of 16 numbers, with a scale for
// each 64 k, as in NF4.
fuse.kernel @codebook_gemm(%x: tensor<?x256xbf16>, %codes: tensor<128x256xi4>, %codebook: tensor<16xf32>,
                           %scales: tensor<128x4xf32>) -> (out: tensor<?x128xbf16>) {
  %indices = arith.extui %codes : tensor<128x256xi4> to tensor<128x256xi32>
  %entries = fuse.gather %codebook[%indices] : tensor<16xf32>, tensor<128x256xi32> -> tensor<128x256xf32>
  %blocks = fuse.broadcast %scales dims [0, 1] : tensor<128x4xf32> -> tensor<128x4x64xf32>
  %each = fuse.reshape %blocks : tensor<128x4x64xf32> -> tensor<128x256xf32>
  %scaled = arith.mulf %entries, %each : tensor<128x256xf32>
  %weights = fuse.convert %scaled : tensor<128x256xf32> -> tensor<128x256xbf16>
  %product, %groups = fuse.matmul dense %x, %weights : tensor<?x256xbf16>, tensor<128x256xbf16> -> tensor<?x128xf32>
  %out = fuse.convert %product : tensor<?x128xf32> -> tensor<?x128xbf16>
  fuse.return %out : tensor<?x128xbf16>
}
