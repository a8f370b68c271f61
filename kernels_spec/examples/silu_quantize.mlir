// silu(gate) * up, quantised to FP8 with one f32 scale for each block of 128.
fuse.kernel @silu_quantize(%gate_up: tensor<?x1536xbf16>) -> (q: tensor<?x768xf8E4M3FN>, q_scale: tensor<?x6xf32>) {
  %x = fuse.convert %gate_up : tensor<?x1536xbf16> -> tensor<?x1536xf32>
  %gate = fuse.slice %x dim 1 from 0 : tensor<?x1536xf32> -> tensor<?x768xf32>
  %up = fuse.slice %x dim 1 from 768 : tensor<?x1536xf32> -> tensor<?x768xf32>
  %one = arith.constant 1.0 : f32
  %ones = fuse.broadcast %one : f32 -> tensor<?x768xf32>
  %negated = arith.negf %gate : tensor<?x768xf32>
  %odds = math.exp %negated fastmath<afn> : tensor<?x768xf32>
  %total = arith.addf %ones, %odds : tensor<?x768xf32>
  %silu = arith.divf %gate, %total fastmath<afn> : tensor<?x768xf32>
  %product = arith.mulf %silu, %up : tensor<?x768xf32>

  %blocks = fuse.reshape %product : tensor<?x768xf32> -> tensor<?x6x128xf32>
  %sizes = math.absf %blocks : tensor<?x6x128xf32>
  %peaks = fuse.reduce max %sizes dim 2 : tensor<?x6x128xf32> -> tensor<?x6xf32>
  %largest = arith.constant 448.0 : f32
  %limits = fuse.broadcast %largest : f32 -> tensor<?x6xf32>
  %ratios = arith.divf %peaks, %limits : tensor<?x6xf32>
  // A block of zeros must not divide by zero.
  %tiny = arith.constant 1.0e-30 : f32
  %floors = fuse.broadcast %tiny : f32 -> tensor<?x6xf32>
  %scales = arith.maximumf %ratios, %floors : tensor<?x6xf32>

  %divisors = fuse.broadcast %scales dims [0, 1] : tensor<?x6xf32> -> tensor<?x6x128xf32>
  %scaled = arith.divf %blocks, %divisors fastmath<afn> : tensor<?x6x128xf32>
  %rows = fuse.reshape %scaled : tensor<?x6x128xf32> -> tensor<?x768xf32>
  %q = fuse.convert %rows : tensor<?x768xf32> -> tensor<?x768xf8E4M3FN>
  fuse.return %q, %scales : tensor<?x768xf8E4M3FN>, tensor<?x6xf32>
}
