// Every rank gets each row of x as its owner has it. A rank's other rows of x are not read.
fuse.kernel @all_gather(%x: tensor<?x1024xf16>) -> (out: tensor<?x1024xf16> {may_alias = ["x"]})
    attributes {ranks = {world = 4}} {
  %out = fuse.all_gather %x : tensor<?x1024xf16>
  fuse.return %out : tensor<?x1024xf16>
}
