// Transposes, strided slices, loops, sines and scatters, for test_rearranging.py.
fuse.kernel @swap_inner(%x: tensor<?x12x40xbf16>) -> (out: tensor<?x40x12xbf16>) {
  %out = fuse.transpose %x dims [0, 2, 1] : tensor<?x12x40xbf16> -> tensor<?x40x12xbf16>
  fuse.return %out : tensor<?x40x12xbf16>
}

fuse.kernel @heads_first(%x: tensor<?x3x16xf32>) -> (out: tensor<3x?x16xf32>) {
  %out = fuse.transpose %x dims [1, 0, 2] : tensor<?x3x16xf32> -> tensor<3x?x16xf32>
  fuse.return %out : tensor<3x?x16xf32>
}

fuse.kernel @swap_dynamic(%x: tensor<?x?xf32> {dims = ["T", "N"]}) -> (out: tensor<?x?xf32> {dims = ["N", "T"]}) {
  %out = fuse.transpose %x dims [1, 0] : tensor<?x?xf32> -> tensor<?x?xf32>
  fuse.return %out : tensor<?x?xf32>
}

fuse.kernel @strides(%x: tensor<5x?x100xbf16>) -> (odd: tensor<5x?x50xbf16>, thirds: tensor<2x?x100xbf16>) {
  %odd = fuse.strided_slice %x dim 2 from 1 step 2 : tensor<5x?x100xbf16> -> tensor<5x?x50xbf16>
  %thirds = fuse.strided_slice %x dim 0 from 1 step 3 : tensor<5x?x100xbf16> -> tensor<2x?x100xbf16>
  fuse.return %odd, %thirds : tensor<5x?x50xbf16>, tensor<2x?x100xbf16>
}

fuse.kernel @sine_and_cosine(%x: tensor<?x64xf32>) -> (sin: tensor<?x64xf32>, cos: tensor<?x64xf32>) {
  %sin = math.sin %x : tensor<?x64xf32>
  %cos = math.cos %x : tensor<?x64xf32>
  fuse.return %sin, %cos : tensor<?x64xf32>, tensor<?x64xf32>
}

fuse.kernel @divide_rows(%x: tensor<?x256xf32>, %by: tensor<?xf32>) -> (out: tensor<?x256xf32>)
    attributes {schedule = {row_threads = 32}} {
  %each = fuse.broadcast %by dims [0] : tensor<?xf32> -> tensor<?x256xf32>
  %out = arith.divf %x, %each : tensor<?x256xf32>
  fuse.return %out : tensor<?x256xf32>
}

fuse.kernel @static_scatter(%x: tensor<6x700xf32>, %places: tensor<6x1xi32>) -> (out: tensor<9x700xf32>) {
  %out = fuse.scatter %x[%places] : tensor<6x700xf32>, tensor<6x1xi32> -> tensor<9x700xf32>
  fuse.return %out : tensor<9x700xf32>
}
