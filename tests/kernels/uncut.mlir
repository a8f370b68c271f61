// Kernels that leave their stages to the compiler, for test_auto_stages.py.
!narrow = tensor<?x64xf32>
!wide = tensor<?x320xf32>
fuse.kernel @norm_mlp_norm(%x: tensor<?x64xbf16>, %up: tensor<320x64xbf16>, %down: tensor<320x320xbf16>)
    -> (out: !wide) attributes {auto_stages} {
  %floats = fuse.convert %x : tensor<?x64xbf16> -> !narrow
  %peak = fuse.reduce max %floats dim 1 : !narrow -> tensor<?xf32>
  %peaks = fuse.broadcast %peak dims [0] : tensor<?xf32> -> !narrow
  %centred = arith.subf %floats, %peaks : !narrow
  %a = fuse.convert %centred : !narrow -> tensor<?x64xbf16>
  %hidden, %groups = fuse.matmul dense %a, %up : tensor<?x64xbf16>, tensor<320x64xbf16> -> !wide
  %positive = math.absf %hidden : !wide
  %b = fuse.convert %positive : !wide -> tensor<?x320xbf16>
  %y, %more = fuse.matmul dense %b, %down : tensor<?x320xbf16>, tensor<320x320xbf16> -> !wide
  %residual = arith.addf %y, %hidden : !wide
  %least = fuse.reduce min %residual dim 1 : !wide -> tensor<?xf32>
  %leasts = fuse.broadcast %least dims [0] : tensor<?xf32> -> !wide
  %out = arith.subf %residual, %leasts : !wide
  fuse.return %out : !wide
}

fuse.kernel @one_scale_for_all(%x: !wide) -> (out: !wide {may_alias = ["x"]}, scale: tensor<1xf32>)
    attributes {auto_stages} {
  %sizes = math.absf %x : !wide
  %of_rows = fuse.reduce max %sizes dim 1 : !wide -> tensor<?xf32>
  %peak = fuse.reduce max %of_rows dim 0 : tensor<?xf32> -> tensor<f32>
  %peaks = fuse.broadcast %peak : tensor<f32> -> !wide
  %out = arith.divf %x, %peaks : !wide
  %scale = fuse.broadcast %peak : tensor<f32> -> tensor<1xf32>
  fuse.return %out, %scale : !wide, tensor<1xf32>
}

fuse.kernel @column_sums(%x: !wide) -> (out: tensor<320xf32>) attributes {auto_stages} {
  %out = fuse.reduce add %x dim 0 : !wide -> tensor<320xf32>
  fuse.return %out : tensor<320xf32>
}

fuse.kernel @update_state(%x: !narrow, %reads: tensor<?xi32>, %writes: tensor<?x1xi32>, %state: !narrow {dims = ["S"]})
    -> (out: !narrow, updated: !narrow {dims = ["S"], may_alias = ["state"]}) attributes {auto_stages} {
  %old = fuse.gather %state[%reads] : !narrow, tensor<?xi32> -> !narrow
  %new = arith.addf %old, %x : !narrow
  %updated = fuse.scatter %new[%writes] : !narrow, tensor<?x1xi32>
  fuse.return %old, %updated : !narrow, !narrow
}

fuse.kernel @product_in_place(%x: tensor<?x320xbf16>, %w: tensor<320x320xbf16>)
    -> (out: tensor<?x320xbf16> {may_alias = ["x"]}) attributes {auto_stages} {
  %y, %groups = fuse.matmul dense %x, %w : tensor<?x320xbf16>, tensor<320x320xbf16> -> !wide
  %out = fuse.convert %y : !wide -> tensor<?x320xbf16>
  fuse.return %out : tensor<?x320xbf16>
}
