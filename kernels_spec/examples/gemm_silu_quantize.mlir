// GEMM -> gated SiLU -> quantise, as one kernel. The weights hold 256 gate rows and then 256 up rows.
//
//     warpsmith compile gemm_silu_quantize.mlir --arch sm_90a -o gemm_silu_quantize.wsb
!half = tensor<?x256xf32>
!blocks = tensor<?x2x128xf32>
!scales = tensor<?x2xf32>

fuse.kernel @gemm_silu_quantize(%a: tensor<?x512xf8E4M3FN>, %a_scale: tensor<?x4xf32>,
                                %b: tensor<512x512xf8E4M3FN>, %b_scale: tensor<4x4xf32>)
    -> (q: tensor<?x256xf8E4M3FN>, q_scale: !scales) {
  %product, %groups = fuse.scaled_matmul dense %a * %a_scale block 128, %b * %b_scale block [128, 128]
      : tensor<?x512xf8E4M3FN>, tensor<?x4xf32>, tensor<512x512xf8E4M3FN>, tensor<4x4xf32> -> tensor<?x512xf32>
  %gate = fuse.slice %product dim 1 from 0 : tensor<?x512xf32> -> !half
  %up = fuse.slice %product dim 1 from 256 : tensor<?x512xf32> -> !half

  %one = arith.constant 1.0 : f32
  %ones = fuse.broadcast %one : f32 -> !half
  %negated = arith.negf %gate : !half
  %decay = math.exp %negated fastmath<afn> : !half
  %divisor = arith.addf %decay, %ones : !half
  %silu = arith.divf %gate, %divisor fastmath<afn> : !half
  %gated = arith.mulf %silu, %up : !half

  %blocks = fuse.reshape %gated : !half -> !blocks
  %sizes = math.absf %blocks : !blocks
  %peaks = fuse.reduce max %sizes dim 2 : !blocks -> !scales
  %step = arith.constant 0.002232142857 : f32  // 1 / 448
  %steps = fuse.broadcast %step : f32 -> !scales
  %least = arith.constant 1.0e-30 : f32
  %floor = fuse.broadcast %least : f32 -> !scales
  %exact = arith.mulf %peaks, %steps : !scales
  %scale = arith.maximumf %exact, %floor : !scales

  %spread = fuse.broadcast %scale dims [0, 1] : !scales -> !blocks
  %scaled = arith.divf %blocks, %spread fastmath<afn> : !blocks
  %flat = fuse.reshape %scaled : !blocks -> !half
  %q = fuse.convert %flat : !half -> tensor<?x256xf8E4M3FN>
  fuse.return %q, %scale : tensor<?x256xf8E4M3FN>, !scales
}
