// Writes each row, as bf16, to two places. A place of -1 is skipped.
fuse.kernel @repeat_rows(%x: tensor<?x72xf32>, %places: tensor<?x2xi32>)
    -> (out: tensor<?x72xbf16> {dims = ["T*2+3"]}) {
  %narrow = fuse.convert %x : tensor<?x72xf32> -> tensor<?x72xbf16>
  %out = fuse.scatter %narrow[%places] rows "T*2+3" : tensor<?x72xbf16>, tensor<?x2xi32>
  fuse.return %out : tensor<?x72xbf16>
}
