// Every rank ends with the sum of all ranks' x.
fuse.kernel @all_reduce(%x: tensor<?x7168xbf16>) -> (out: tensor<?x7168xbf16> {may_alias = ["x"]})
    attributes {ranks = {world = 4}} {
  %sum = fuse.reduce_scatter %x : tensor<?x7168xbf16>
  %out = fuse.all_gather %sum : tensor<?x7168xbf16>
  fuse.return %out : tensor<?x7168xbf16>
}
