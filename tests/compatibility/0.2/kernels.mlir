// The source of kernels.wsb: one kernel for each thing that release 0.2 added to a bundle, and a collective.

// Signed bytes.
fuse.kernel @halve(%x: tensor<?x4xi8> {signed}) -> (out: tensor<?x4xi8> {signed}) {
  %one = arith.constant 1 : i8
  %ones = fuse.broadcast %one : i8 -> tensor<?x4xi8>
  %out = arith.shrsi %x, %ones : tensor<?x4xi8>
  fuse.return %out : tensor<?x4xi8>
}

// Named stages, and overrides.
fuse.kernel @shares(%x: tensor<?x4xf32>) -> (out: tensor<?x4xf32>) {
  %sums = fuse.reduce add %x dim 1 : tensor<?x4xf32> -> tensor<?xf32>
  %totals = fuse.stage "sums" %sums : tensor<?xf32>
  %each = fuse.broadcast %totals dims [0] : tensor<?xf32> -> tensor<?x4xf32>
  %out = arith.divf %x, %each : tensor<?x4xf32>
  fuse.return %out : tensor<?x4xf32>
}

// A TMA box whose rows are an expression.
fuse.kernel @product(%a: tensor<?x64xbf16>, %b: tensor<64x64xbf16>) -> (out: tensor<?x64xf32>)
    attributes {schedule = {swap_ab = false, tile_m = 64, tile_n = 64, split_k = 1}} {
  %out, %groups = fuse.matmul dense %a, %b : tensor<?x64xbf16>, tensor<64x64xbf16> -> tensor<?x64xf32>
  fuse.return %out : tensor<?x64xf32>
}

fuse.kernel @all_reduce(%x: tensor<?x128xf32>) -> (out: tensor<?x128xf32>)
    attributes {ranks = {world = 2, transport = "peer"}} {
  %sum = fuse.reduce_scatter %x : tensor<?x128xf32>
  %out = fuse.all_gather %sum : tensor<?x128xf32>
  fuse.return %out : tensor<?x128xf32>
}
