// out[t] = the sum of weights[i] * table[ids[i]], over i from indptr[t] up to indptr[t + 1]: an embedding bag.
fuse.kernel @weighted_rows(
    %ids: tensor<?xi32> {dims = ["nnz"], sample = {low = 0, high = "rows-1"}},
    %weights: tensor<?xf32> {dims = ["nnz"]},
    %table: tensor<?x1280xbf16> {dims = ["rows"]},
    %indptr: tensor<?xi32> {dims = ["T+1"], sample = {low = 0, high = "nnz", sorted}}) -> (out: tensor<?x1280xbf16>) {
  %picked = fuse.gather %table[%ids] : tensor<?x1280xbf16>, tensor<?xi32> -> tensor<?x1280xbf16>
  %rows = fuse.convert %picked : tensor<?x1280xbf16> -> tensor<?x1280xf32>
  %factors = fuse.broadcast %weights dims [0] : tensor<?xf32> -> tensor<?x1280xf32>
  %terms = arith.mulf %rows, %factors : tensor<?x1280xf32>
  %sums = fuse.segment_reduce add %terms by %indptr : tensor<?x1280xf32>, tensor<?xi32> -> tensor<?x1280xf32>
  %out = fuse.convert %sums : tensor<?x1280xf32> -> tensor<?x1280xbf16>
  fuse.return %out : tensor<?x1280xbf16>
}
