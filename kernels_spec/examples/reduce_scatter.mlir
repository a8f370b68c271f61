// Each rank gets its own rows of the sum of all ranks' x. The other rows of out are not written.
fuse.kernel @reduce_scatter(%x: tensor<?x1024xf32>) -> (out: tensor<?x1024xf32> {may_alias = ["x"]})
    attributes {ranks = {world = 4}} {
  %sum = fuse.reduce_scatter %x : tensor<?x1024xf32>
  fuse.return %sum : tensor<?x1024xf32>
}
