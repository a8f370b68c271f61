// QK norm, rotary embedding and a paged cache write for 8 heads of 128: a gather beside a reduction, slices and a scatter.
!heads = tensor<?x8x128xf32>
!half = tensor<?x8x64xf32>
fuse.kernel @rope_and_cache(%k: tensor<?x8x128xbf16>, %positions: tensor<?xi32>, %angles: tensor<4096x128xf32>,
    %slots: tensor<?x1xi32>, %cache: tensor<?x8x128xbf16> {dims = ["S"]})
    -> (updated: tensor<?x8x128xbf16> {dims = ["S"], may_alias = ["cache"]}) {
  %x = fuse.convert %k : tensor<?x8x128xbf16> -> !heads
  %squares = arith.mulf %x, %x : !heads
  %sums = fuse.reduce add %squares dim 2 : !heads -> tensor<?x8xf32>
  %inverse = math.rsqrt %sums : tensor<?x8xf32>
  %factors = fuse.broadcast %inverse dims [0, 1] : tensor<?x8xf32> -> !heads
  %normed = arith.mulf %x, %factors : !heads

  %row = fuse.gather %angles[%positions] : tensor<4096x128xf32>, tensor<?xi32> -> tensor<?x128xf32>
  %cos_row = fuse.slice %row dim 1 from 0 : tensor<?x128xf32> -> tensor<?x64xf32>
  %sin_row = fuse.slice %row dim 1 from 64 : tensor<?x128xf32> -> tensor<?x64xf32>
  %cos = fuse.broadcast %cos_row dims [0, 2] : tensor<?x64xf32> -> !half
  %sin = fuse.broadcast %sin_row dims [0, 2] : tensor<?x64xf32> -> !half
  %low = fuse.slice %normed dim 2 from 0 : !heads -> !half
  %high = fuse.slice %normed dim 2 from 64 : !heads -> !half
  %low_cos = arith.mulf %low, %cos : !half
  %high_sin = arith.mulf %high, %sin : !half
  %high_cos = arith.mulf %high, %cos : !half
  %low_sin = arith.mulf %low, %sin : !half
  %first = arith.subf %low_cos, %high_sin : !half
  %second = arith.addf %high_cos, %low_sin : !half
  %rotated = fuse.concat %first, %second dim 2 : !half, !half -> !heads

  %narrow = fuse.convert %rotated : !heads -> tensor<?x8x128xbf16>
  %updated = fuse.scatter %narrow[%slots] rows "S" : tensor<?x8x128xbf16>, tensor<?x1xi32>
  fuse.return %updated : tensor<?x8x128xbf16>
}
