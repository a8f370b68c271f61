// Chooses each token's 4 best of 96 experts by biased sigmoid score, and gathers their unbiased scores.
fuse.kernel @sigmoid_topk_gather(%logits: tensor<?x96xbf16>, %bias: tensor<96xf32> {default = 0.0})
    -> (scores: tensor<?x4xf32>, ids: tensor<?x4xi32>) {
  %one = arith.constant 1.0 : f32
  %ones = fuse.broadcast %one : f32 -> tensor<?x96xf32>
  %x = fuse.convert %logits : tensor<?x96xbf16> -> tensor<?x96xf32>
  %negated = arith.negf %x : tensor<?x96xf32>
  %odds = math.exp %negated : tensor<?x96xf32>
  %total = arith.addf %ones, %odds : tensor<?x96xf32>
  %sigmoid = arith.divf %ones, %total : tensor<?x96xf32>

  %biases = fuse.broadcast %bias dims [1] : tensor<96xf32> -> tensor<?x96xf32>
  %keys = arith.addf %sigmoid, %biases : tensor<?x96xf32>
  %best, %ids = fuse.topk %keys : tensor<?x96xf32> -> tensor<?x4xf32>
  %scores = fuse.take %sigmoid[%ids] : tensor<?x96xf32> -> tensor<?x4xf32>
  fuse.return %scores, %ids : tensor<?x4xf32>, tensor<?x4xi32>
}
