// Each row's probabilities at a temperature that is given at launch.
fuse.kernel @softmax(%logits: tensor<?x1000xf16>, %temperature: f32 {default = 1.0}) -> (p: tensor<?x1000xf32>) {
  %wide = fuse.convert %logits : tensor<?x1000xf16> -> tensor<?x1000xf32>
  %temperatures = fuse.broadcast %temperature : f32 -> tensor<?x1000xf32>
  %x = arith.divf %wide, %temperatures : tensor<?x1000xf32>
  %peak = fuse.reduce max %x dim 1 : tensor<?x1000xf32> -> tensor<?xf32>
  %peaks = fuse.broadcast %peak dims [0] : tensor<?xf32> -> tensor<?x1000xf32>
  %shifted = arith.subf %x, %peaks : tensor<?x1000xf32>
  %weights = math.exp %shifted : tensor<?x1000xf32>
  %sum = fuse.reduce add %weights dim 1 : tensor<?x1000xf32> -> tensor<?xf32>
  %sums = fuse.broadcast %sum dims [0] : tensor<?xf32> -> tensor<?x1000xf32>
  %p = arith.divf %weights, %sums : tensor<?x1000xf32>
  fuse.return %p : tensor<?x1000xf32>
}
