// Makes each token's 4 by 4 matrix doubly stochastic, as hyper-connections do: rows and columns are scaled in turn.
!matrix = tensor<?x4x4xf32>
!sums = tensor<?x4xf32>
fuse.kernel @sinkhorn(%logits: !matrix {sample = {low = -2.0, high = 2.0}}) -> (out: !matrix) {
  %start = math.exp %logits : !matrix
  %out = fuse.repeat 20 as %trip (%matrix = %start) : !matrix {
    %row_sums = fuse.reduce add %matrix dim 2 : !matrix -> !sums
    %by_row = fuse.broadcast %row_sums dims [0, 1] : !sums -> !matrix
    %scaled = arith.divf %matrix, %by_row fastmath<afn> : !matrix
    %column_sums = fuse.reduce add %scaled dim 1 : !matrix -> !sums
    %by_column = fuse.broadcast %column_sums dims [0, 2] : !sums -> !matrix
    %next = arith.divf %scaled, %by_column fastmath<afn> : !matrix
    fuse.yield %next : !matrix
  }
  fuse.return %out : !matrix
}
