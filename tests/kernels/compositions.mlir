// Kernels that mix ops of different schedules, one for each way in which the tiler evaluates an op.

fuse.kernel @embedding_norm(%ids: tensor<?xi32>, %table: tensor<?x200xf32> {dims = ["V"]}) -> (out: tensor<?x200xf32>) {
  %rows = fuse.gather %table[%ids] : tensor<?x200xf32>, tensor<?xi32> -> tensor<?x200xf32>
  %squares = arith.mulf %rows, %rows : tensor<?x200xf32>
  %sum = fuse.reduce add %squares dim 1 : tensor<?x200xf32> -> tensor<?xf32>
  %epsilon = arith.constant 0.5 : f32
  %epsilons = fuse.broadcast %epsilon : f32 -> tensor<?xf32>
  %positive = arith.addf %sum, %epsilons : tensor<?xf32>
  %inverse = math.rsqrt %positive : tensor<?xf32>
  %factors = fuse.broadcast %inverse dims [0] : tensor<?xf32> -> tensor<?x200xf32>
  %out = arith.mulf %rows, %factors : tensor<?x200xf32>
  fuse.return %out : tensor<?x200xf32>
}

fuse.kernel @wide_combine(%ids: tensor<?x8xi32>, %y: tensor<?x7168xbf16> {dims = ["R"]}) -> (out: tensor<?x7168xf32>) {
  %picked = fuse.gather %y[%ids] : tensor<?x7168xbf16>, tensor<?x8xi32> -> tensor<?x8x7168xbf16>
  %wide = fuse.convert %picked : tensor<?x8x7168xbf16> -> tensor<?x8x7168xf32>
  %sum = fuse.reduce add %wide dim 1 : tensor<?x8x7168xf32> -> tensor<?x7168xf32>
  %peak = fuse.reduce max %sum dim 1 : tensor<?x7168xf32> -> tensor<?xf32>
  %peaks = fuse.broadcast %peak dims [0] : tensor<?xf32> -> tensor<?x7168xf32>
  %out = arith.subf %sum, %peaks : tensor<?x7168xf32>
  fuse.return %out : tensor<?x7168xf32>
}

fuse.kernel @combine_block_peaks(%ids: tensor<?x4xi32>, %y: tensor<?x2304xf32> {dims = ["R"]}) -> (out: tensor<?x18xf32>) {
  %picked = fuse.gather %y[%ids] : tensor<?x2304xf32>, tensor<?x4xi32> -> tensor<?x4x2304xf32>
  %sum = fuse.reduce add %picked dim 1 : tensor<?x4x2304xf32> -> tensor<?x2304xf32>
  %blocks = fuse.reshape %sum : tensor<?x2304xf32> -> tensor<?x18x128xf32>
  %out = fuse.reduce max %blocks dim 2 : tensor<?x18x128xf32> -> tensor<?x18xf32>
  fuse.return %out : tensor<?x18xf32>
}

fuse.kernel @gather_by_topk(%scores: tensor<?x40xf32>, %table: tensor<40x24xf32>) -> (out: tensor<?x3x24xf32>) {
  %best, %ids = fuse.topk %scores : tensor<?x40xf32> -> tensor<?x3xf32>
  %out = fuse.gather %table[%ids] : tensor<40x24xf32>, tensor<?x3xi32> -> tensor<?x3x24xf32>
  fuse.return %out : tensor<?x3x24xf32>
}

fuse.kernel @gather_of_computed(%ids: tensor<?x2xi32>, %x: tensor<?x48xf32> {dims = ["R"]}) -> (out: tensor<?x2x48xf32>) {
  %peak = fuse.reduce max %x dim 1 : tensor<?x48xf32> -> tensor<?xf32>
  %peaks = fuse.broadcast %peak dims [0] : tensor<?xf32> -> tensor<?x48xf32>
  %shifted = arith.subf %x, %peaks : tensor<?x48xf32>
  %table = math.exp2 %shifted : tensor<?x48xf32>
  %out = fuse.gather %table[%ids] : tensor<?x48xf32>, tensor<?x2xi32> -> tensor<?x2x48xf32>
  fuse.return %out : tensor<?x2x48xf32>
}

fuse.kernel @gather_of_regrouped(%ids: tensor<?xi32>, %a: tensor<6x20xf32>, %b: tensor<3x12xf32>) -> (out: tensor<?x12xf32>) {
  %regrouped = fuse.reshape %a : tensor<6x20xf32> -> tensor<10x12xf32>
  %joined = fuse.concat %regrouped, %b dim 0 : tensor<10x12xf32>, tensor<3x12xf32> -> tensor<13x12xf32>
  %table = fuse.pad %joined dim 0 : tensor<13x12xf32> -> tensor<15x12xf32>
  %out = fuse.gather %table[%ids] : tensor<15x12xf32>, tensor<?xi32> -> tensor<?x12xf32>
  fuse.return %out : tensor<?x12xf32>
}

fuse.kernel @gather_of_ranked(%ids: tensor<?x5xi32>, %keys: tensor<50xf32>) -> (out: tensor<?x5xf32>) {
  %best, %where = fuse.topk %keys : tensor<50xf32> -> tensor<7xf32>
  %out = fuse.gather %best[%ids] : tensor<7xf32>, tensor<?x5xi32> -> tensor<?x5xf32>
  fuse.return %out : tensor<?x5xf32>
}

fuse.kernel @gather_of_absent(%ids: tensor<?xi32>, %table: tensor<9x8xf32> {default = 2.0}) -> (out: tensor<?x8xf32>) {
  %out = fuse.gather %table[%ids] : tensor<9x8xf32>, tensor<?xi32> -> tensor<?x8xf32>
  fuse.return %out : tensor<?x8xf32>
}

fuse.kernel @uneven_concat(%a: tensor<?x5xf16>, %b: tensor<?x64xf16>, %c: tensor<?x131xf16>) -> (out: tensor<?x200xf16>) {
  %out = fuse.concat %a, %b, %c dim 1 : tensor<?x5xf16>, tensor<?x64xf16>, tensor<?x131xf16> -> tensor<?x200xf16>
  fuse.return %out : tensor<?x200xf16>
}

!column = tensor<?x1xi32>
!cache = tensor<?x72xbf16>
fuse.kernel @paged_write(%x: tensor<?x72xf32>, %positions: tensor<?xi32> {sample = {low = 0, high = "P*4-1", distinct}},
    %pages: tensor<?xi32> {dims = ["P"], sample = {low = 0, high = "P", distinct}}, %cache: !cache {dims = ["S"]})
    -> (updated: !cache {dims = ["S"], may_alias = ["cache"]}) {
  %four = arith.constant 4 : i32
  %size = fuse.broadcast %four : i32 -> !column
  %position = fuse.broadcast %positions dims [0] : tensor<?xi32> -> !column
  %number = arith.divui %position, %size : !column
  %within = arith.remui %position, %size : !column
  %page = fuse.gather %pages[%number] : tensor<?xi32>, !column -> !column
  %start = arith.muli %page, %size : !column
  %slots = arith.addi %start, %within : !column
  %narrow = fuse.convert %x : tensor<?x72xf32> -> !cache
  %updated = fuse.scatter %narrow[%slots] rows "S" : !cache, !column
  fuse.return %updated : !cache
}

!ragged = tensor<?x?xf32>
fuse.kernel @dynamic_softmax(%x: !ragged {dims = ["T", "N"]})
    -> (out: !ragged {dims = ["T", "N"], may_alias = ["x"]}, total: tensor<?xf32>) {
  %peak = fuse.reduce max %x dim 1 : !ragged -> tensor<?xf32>
  %peaks = fuse.broadcast %peak dims [0] : tensor<?xf32> -> !ragged
  %shifted = arith.subf %x, %peaks : !ragged
  %powers = math.exp2 %shifted : !ragged
  %total = fuse.reduce add %powers dim 1 : !ragged -> tensor<?xf32>
  %totals = fuse.broadcast %total dims [0] : tensor<?xf32> -> !ragged
  %out = arith.divf %powers, %totals : !ragged
  fuse.return %out, %total : !ragged, tensor<?xf32>
}

fuse.kernel @nested_reductions(%x: tensor<?x?x?xf32> {dims = ["T", "N", "M"]}) -> (out: tensor<?xf32>) {
  %peaks = fuse.reduce max %x dim 2 : tensor<?x?x?xf32> -> !ragged
  %out = fuse.reduce min %peaks dim 1 : !ragged -> tensor<?xf32>
  fuse.return %out : tensor<?xf32>
}

fuse.kernel @center_columns(%x: tensor<?x40xf32>) -> (out: tensor<?x40xf32>) {
  %peak = fuse.reduce max %x dim 0 : tensor<?x40xf32> -> tensor<40xf32>
  %peaks = fuse.broadcast %peak dims [1] : tensor<40xf32> -> tensor<?x40xf32>
  %out = arith.subf %x, %peaks : tensor<?x40xf32>
  fuse.return %out : tensor<?x40xf32>
}

!heads = tensor<?x?x128xf32>
fuse.kernel @unlike_rows(%x: tensor<?x128xf32>, %y: !heads {dims = ["M", "H"]}) -> (negated: tensor<?x128xf32> {may_alias = ["x"]},
    magnitudes: !heads {dims = ["M", "H"]}, peaks: tensor<?x128xf32> {dims = ["H"]}) {
  %negated = arith.negf %x : tensor<?x128xf32>
  %magnitudes = math.absf %y : !heads
  %peaks = fuse.reduce max %y dim 0 : !heads -> tensor<?x128xf32>
  fuse.return %negated, %magnitudes, %peaks : tensor<?x128xf32>, !heads, tensor<?x128xf32>
}

fuse.kernel @outer_product(%x: tensor<?xf32>) -> (out: !ragged {dims = ["T", "T"]}) {
  %rows = fuse.broadcast %x dims [0] : tensor<?xf32> -> !ragged
  %columns = fuse.broadcast %x dims [1] : tensor<?xf32> -> !ragged
  %out = arith.subf %rows, %columns : !ragged
  fuse.return %out : !ragged
}

fuse.kernel @long_row(%x: tensor<?x70001xf32>, %label: tensor<?x1xi32>) -> (out: tensor<?x70001xf32>, picked: tensor<?x1xf32>) {
  %peak = fuse.reduce max %x dim 1 : tensor<?x70001xf32> -> tensor<?xf32>
  %peaks = fuse.broadcast %peak dims [0] : tensor<?xf32> -> tensor<?x70001xf32>
  %out = arith.subf %x, %peaks : tensor<?x70001xf32>
  %picked = fuse.take %out[%label] : tensor<?x70001xf32> -> tensor<?x1xf32>
  fuse.return %out, %picked : tensor<?x70001xf32>, tensor<?x1xf32>
}

!items = tensor<?x96xf32>
fuse.kernel @segment_block_peaks(%x: !items {dims = ["N"]}, %indptr: tensor<?xi32> {dims = ["T+1"]})
    -> (out: tensor<?x3xf32>, lengths: tensor<?xi32>) {
  %least = fuse.segment_reduce min %x by %indptr : !items, tensor<?xi32> -> !items
  %spread = fuse.segment_broadcast %least by %indptr : !items, tensor<?xi32> -> !items
  %shifted = arith.subf %x, %spread : !items
  %sums = fuse.segment_reduce add %shifted by %indptr : !items, tensor<?xi32> -> !items
  %blocks = fuse.reshape %sums : !items -> tensor<?x3x32xf32>
  %out = fuse.reduce max %blocks dim 2 : tensor<?x3x32xf32> -> tensor<?x3xf32>
  %lengths = fuse.segment_length %x by %indptr : !items, tensor<?xi32> -> tensor<?xi32>
  fuse.return %out, %lengths : tensor<?x3xf32>, tensor<?xi32>
}

fuse.kernel @segment_center(%x: tensor<?xf32> {dims = ["N"]}, %indptr: tensor<?xi32> {dims = ["T+1"]})
    -> (out: tensor<?xf32> {dims = ["N"]}) {
  %peak = fuse.segment_reduce max %x by %indptr : tensor<?xf32>, tensor<?xi32> -> tensor<?xf32>
  %peaks = fuse.segment_broadcast %peak by %indptr : tensor<?xf32>, tensor<?xi32> -> tensor<?xf32>
  %out = arith.subf %x, %peaks : tensor<?xf32>
  fuse.return %out : tensor<?xf32>
}

fuse.kernel @two_kinds_of_segment(%x: tensor<64xf32>, %a: tensor<6xi32>, %b: tensor<6xi32>, %ids: tensor<?xi32>)
    -> (out: tensor<?xf32>, low: tensor<5xf32>) {
  %low = fuse.segment_reduce min %x by %a : tensor<64xf32>, tensor<6xi32> -> tensor<5xf32>
  %high = fuse.segment_reduce add %x by %b : tensor<64xf32>, tensor<6xi32> -> tensor<5xf32>
  %out = fuse.gather %high[%ids] : tensor<5xf32>, tensor<?xi32> -> tensor<?xf32>
  fuse.return %out, %low : tensor<?xf32>, tensor<5xf32>
}

fuse.kernel @mask_by_reduction(%x: !ragged {dims = ["T", "N"]}) -> (out: tensor<?xf32>) {
  %peak = fuse.reduce max %x dim 1 : !ragged -> tensor<?xf32>
  %zero = arith.constant 0.0 : f32
  %zeros = fuse.broadcast %zero : f32 -> tensor<?xf32>
  %positive = arith.cmpf ogt, %peak, %zeros : tensor<?xf32>
  %out = fuse.write_if %positive, %peak : tensor<?xi1>, tensor<?xf32>
  fuse.return %out : tensor<?xf32>
}

fuse.kernel @masked_packed_sums(%x: tensor<?x8x4xf4E2M1FN>, %live: tensor<?xi32>) -> (out: tensor<?x8xf32>) {
  %wide = fuse.convert %x : tensor<?x8x4xf4E2M1FN> -> tensor<?x8x4xf32>
  %sums = fuse.reduce add %wide dim 2 : tensor<?x8x4xf32> -> tensor<?x8xf32>
  %rows = arith.trunci %live : tensor<?xi32> to tensor<?xi1>
  %out = fuse.write_if %rows, %sums : tensor<?xi1>, tensor<?x8xf32>
  fuse.return %out : tensor<?x8xf32>
}

fuse.kernel @gather_around_sort(%tokens: tensor<?xi32>, %experts: tensor<30x2xi32> {sample = {low = -1, high = 5}}, %table: tensor<30x2048xf32>)
    -> (sorted: tensor<?x2048xf32> {dims = ["T*2"]}, twice: tensor<?x2xi32>, fullest: tensor<1xi32>) {
  %keys = fuse.gather %experts[%tokens] : tensor<30x2xi32>, tensor<?xi32> -> tensor<?x2xi32>
  %places, %offsets, %counts = fuse.counting_sort %keys : tensor<?x2xi32> -> tensor<7xi32>, tensor<6xi32>
  %rows = fuse.gather %table[%tokens] : tensor<30x2048xf32>, tensor<?xi32> -> tensor<?x2048xf32>
  %sorted = fuse.scatter %rows[%places] rows "T*2" : tensor<?x2048xf32>, tensor<?x2xi32>
  %twice = arith.addi %places, %places : tensor<?x2xi32>
  %line = fuse.reshape %counts : tensor<6xi32> -> tensor<1x6xi32>
  %fullest = fuse.reduce max %line dim 1 : tensor<1x6xi32> -> tensor<1xi32>
  fuse.return %sorted, %twice, %fullest : tensor<?x2048xf32>, tensor<?x2xi32>, tensor<1xi32>
}

fuse.kernel @around_all_reduce(%x: tensor<?x64xf32> {dims = ["N"]}, %indptr: tensor<?xi32> {dims = ["T+1"]}, %ids: tensor<?xi32>,
    %bias: tensor<9x64xf32>, %to: tensor<?x1xi32>) -> (out: tensor<?x64xf32>) attributes {ranks = {world = 2}} {
  %own = fuse.segment_reduce add %x by %indptr : tensor<?x64xf32>, tensor<?xi32> -> tensor<?x64xf32>
  %sum = fuse.reduce_scatter %own : tensor<?x64xf32>
  %whole = fuse.all_gather %sum : tensor<?x64xf32>
  %rows = fuse.gather %bias[%ids] : tensor<9x64xf32>, tensor<?xi32> -> tensor<?x64xf32>
  %biased = arith.addf %whole, %rows : tensor<?x64xf32>
  %out = fuse.scatter %biased[%to] rows "T" : tensor<?x64xf32>, tensor<?x1xi32>
  fuse.return %out : tensor<?x64xf32>
}
