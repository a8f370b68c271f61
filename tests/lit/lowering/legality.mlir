// RUN: warpsmith-opt %s --schedule-kernels --split-input-file --verify-diagnostics

!a = tensor<?x128xf8E4M3FN>
!sa = tensor<?x1xf32>
!b = tensor<128x128xf8E4M3FN>
!sb = tensor<1x1xf32>
!p = tensor<?x128xf32>
fuse.kernel @two_products(%a: !a, %sa: !sa, %b: !b, %sb: !sb) -> (out: !p) {
  %p, %groups = fuse.scaled_matmul dense %a * %sa block 128, %b * %sb block [128, 128] : !a, !sa, !b, !sb -> !p
  %codes = fuse.convert %p : !p -> !a
  // expected-error @below {{cannot share a launch with the product at line 9; put a fuse.stage between them}}
  %out, %more = fuse.scaled_matmul dense %codes * %sa block 128, %b * %sb block [128, 128] : !a, !sa, !b, !sb -> !p
  fuse.return %out : !p
}

// -----

!a = tensor<?x128xf8E4M3FN>
!sa = tensor<?x1xf32>
!b = tensor<128x128xf8E4M3FN>
!sb = tensor<1x1xf32>
!p = tensor<?x128xf32>
fuse.kernel @sort_of_product(%a: !a, %sa: !sa, %b: !b, %sb: !sb) -> (places: tensor<?x2xi32>) {
  %p, %groups = fuse.scaled_matmul dense %a * %sa block 128, %b * %sb block [128, 128] : !a, !sa, !b, !sb -> !p
  %best, %keys = fuse.topk %p : !p -> tensor<?x2xf32>
  // expected-error-re @below {{cannot share a launch with the product at line {{[0-9]+}}; put a fuse.stage between them}}
  %places, %offsets, %counts = fuse.counting_sort %keys : tensor<?x2xi32> -> tensor<129xi32>, tensor<128xi32>
  fuse.return %places : tensor<?x2xi32>
}

// -----

!a = tensor<?x128xf8E4M3FN>
!sa = tensor<?x1xf32>
!b = tensor<128x128xf8E4M3FN>
!sb = tensor<1x1xf32>
!p = tensor<?x128xf32>
fuse.kernel @exchange_of_product(%a: !a, %sa: !sa, %b: !b, %sb: !sb) -> (out: !p) attributes {ranks = {world = 2}} {
  %p, %groups = fuse.scaled_matmul dense %a * %sa block 128, %b * %sb block [128, 128] : !a, !sa, !b, !sb -> !p
  // expected-error-re @below {{cannot share a launch with the product at line {{[0-9]+}}; a collective can have no fuse.stage, so make them two kernels}}
  %out = fuse.reduce_scatter %p : !p
  fuse.return %out : !p
}

// -----

!a = tensor<?x128xf8E4M3FN>
!sa = tensor<?x1xf32>
!b = tensor<128x128xf8E4M3FN>
!sb = tensor<1x1xf32>
!p = tensor<?x128xf32>
fuse.kernel @column_sums(%a: !a, %sa: !sa, %b: !b, %sb: !sb) -> (out: tensor<128xf32>) {
  %p, %groups = fuse.scaled_matmul dense %a * %sa block 128, %b * %sb block [128, 128] : !a, !sa, !b, !sb -> !p
  // expected-error-re @below {{works across rows: it needs every row of the product at line {{[0-9]+}}; put a fuse.stage between them}}
  %out = fuse.reduce add %p dim 0 : !p -> tensor<128xf32>
  fuse.return %out : tensor<128xf32>
}

// -----

!a = tensor<?x128xf8E4M3FN>
!sa = tensor<?x1xf32>
!b = tensor<128x128xf8E4M3FN>
!sb = tensor<1x1xf32>
!p = tensor<?x128xf32>
fuse.kernel @gather_from_product(%a: !a, %sa: !sa, %b: !b, %sb: !sb, %ids: tensor<?xi32>) -> (out: !p) {
  %p, %groups = fuse.scaled_matmul dense %a * %sa block 128, %b * %sb block [128, 128] : !a, !sa, !b, !sb -> !p
  // expected-error-re @below {{works across rows: it needs other rows than its own of the product at line {{[0-9]+}}; put a fuse.stage between them}}
  %out = fuse.gather %p[%ids] : !p, tensor<?xi32> -> !p
  fuse.return %out : !p
}

// -----

!a = tensor<?x128xf8E4M3FN>
!sa = tensor<?x1xf32>
!b = tensor<128x128xf8E4M3FN>
!sb = tensor<1x1xf32>
!p = tensor<?x128xf32>
fuse.kernel @other_rows(%a: !a, %sa: !sa, %b: !b, %sb: !sb, %y: !p {dims = ["N"]}) -> (out: !p, other: !p {dims = ["N"]}) {
  %p, %groups = fuse.scaled_matmul dense %a * %sa block 128, %b * %sb block [128, 128] : !a, !sa, !b, !sb -> !p
  // expected-error-re @below {{the output "other" has other rows than the product at line {{[0-9]+}}; write one of them in a fuse.stage of its own}}
  %other = arith.negf %y : !p
  fuse.return %p, %other : !p, !p
}

// -----

!a = tensor<?x128xf8E4M3FN>
!sa = tensor<?x1xf32>
!b = tensor<128x128xf8E4M3FN>
!sb = tensor<1x1xf32>
!p = tensor<?x128xf32>
fuse.kernel @one_scale_for_all_tokens(%a: !a, %x: !sa, %b: !b, %sb: !sb) -> (out: !p) {
  // expected-error-re @below {{works across rows, so it must end before the start of the product at line {{[0-9]+}}; put a fuse.stage between them}}
  %peak = fuse.reduce max %x dim 0 : !sa -> tensor<1xf32>
  %sa = fuse.broadcast %peak dims [1] : tensor<1xf32> -> !sa
  %p, %groups = fuse.scaled_matmul dense %a * %sa block 128, %b * %sb block [128, 128] : !a, !sa, !b, !sb -> !p
  fuse.return %p : !p
}

// -----

!a = tensor<?x128xf8E4M3FN>
!sa = tensor<?x1xf32>
!b = tensor<128x128xf8E4M3FN>
!sb = tensor<1x1xf32>
!p = tensor<?x128xf32>
fuse.kernel @reduced_weights(%a: !a, %sa: !sa, %w: tensor<128x128x2xf32>, %sb: !sb) -> (out: !p) {
  // expected-error-re @below {{would be repeated for each tile of tokens, if it made the weights of the product at line {{[0-9]+}}; put a fuse.stage between them}}
  %sums = fuse.reduce add %w dim 2 : tensor<128x128x2xf32> -> tensor<128x128xf32>
  %b = fuse.convert %sums : tensor<128x128xf32> -> !b
  %p, %groups = fuse.scaled_matmul dense %a * %sa block 128, %b * %sb block [128, 128] : !a, !sa, !b, !sb -> !p
  fuse.return %p : !p
}

// -----

!a = tensor<?x128xf8E4M3FN>
!sa = tensor<?x1xf32>
!b = tensor<128x128xf8E4M3FN>
!sb = tensor<1x1xf32>
!p = tensor<?x128xf32>
fuse.kernel @odd_lines(%x: tensor<?x128x3xf32>, %sa: !sa, %b: !b, %sb: !sb) -> (out: !p) {
  // expected-error-re @below {{needs 3 columns together, which is not a piece of one stage of the product at line {{[0-9]+}}; put a fuse.stage between them}}
  %sums = fuse.reduce add %x dim 2 : tensor<?x128x3xf32> -> !p
  %a = fuse.convert %sums : !p -> !a
  %p, %groups = fuse.scaled_matmul dense %a * %sa block 128, %b * %sb block [128, 128] : !a, !sa, !b, !sb -> !p
  fuse.return %p : !p
}

// -----

!rows = tensor<?x8xf32>
fuse.kernel @gather_from_exchange(%x: !rows, %ids: tensor<?xi32>) -> (out: !rows) attributes {ranks = {world = 2}} {
  %all = fuse.all_gather %x : !rows
  // expected-error-re @below {{needs other rows than its own of the all_gather at line {{[0-9]+}}; a collective can have no fuse.stage, so make them two kernels}}
  %out = fuse.gather %all[%ids] : !rows, tensor<?xi32> -> !rows
  fuse.return %out : !rows
}

// -----

!rows = tensor<?x8xf32>
// expected-error @below {{cannot let "out" overwrite "cache", which other blocks read; read it in an earlier fuse.stage}}
fuse.kernel @scatter_of_what_it_overwrites(%cache: !rows, %to: tensor<?x1xi32>) -> (out: !rows {may_alias = ["cache"]}) {
  %out = fuse.scatter %cache[%to] rows "T" : !rows, tensor<?x1xi32>
  fuse.return %out : !rows
}

// -----

// The advice works.
!a = tensor<?x128xf8E4M3FN>
!sa = tensor<?x1xf32>
!b = tensor<128x128xf8E4M3FN>
!sb = tensor<1x1xf32>
!p = tensor<?x128xf32>
fuse.kernel @staged(%a: !a, %sa: !sa, %b: !b, %sb: !sb) -> (out: tensor<128xf32>) {
  %p, %groups = fuse.scaled_matmul dense %a * %sa block 128, %b * %sb block [128, 128] : !a, !sa, !b, !sb -> !p
  %kept = fuse.stage "product" %p : !p
  %out = fuse.reduce add %kept dim 0 : !p -> tensor<128xf32>
  fuse.return %out : tensor<128xf32>
}
