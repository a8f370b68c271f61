// RUN: warpsmith-opt %s --canonicalize-kernels --cut-stages --split-input-file --verify-diagnostics | FileCheck %s

// The stage stores bf16, and not its f32 copy.
// CHECK-LABEL: @router
// CHECK: fuse.matmul
// CHECK: %[[LOGITS:.*]] = fuse.stage "product" %{{.*}} : tensor<?x128xbf16>
// CHECK: fuse.convert %[[LOGITS]]
// CHECK: fuse.topk
!logits = tensor<?x128xf32>
fuse.kernel @router(%x: tensor<?x2048xbf16>, %w: tensor<128x2048xbf16>) -> (ids: tensor<?x8xi32>) attributes {auto_stages} {
  %product, %groups = fuse.matmul dense %x, %w : tensor<?x2048xbf16>, tensor<128x2048xbf16> -> !logits
  %rounded = fuse.convert %product : !logits -> tensor<?x128xbf16>
  %logits = fuse.convert %rounded : tensor<?x128xbf16> -> !logits
  // expected-remark @below {{cut a stage here: this needs whole rows of the product at line}}
  %best, %ids = fuse.topk %logits : !logits -> tensor<?x8xf32>
  fuse.return %ids : tensor<?x8xi32>
}

// -----

// CHECK-LABEL: @small_router
// CHECK-NOT: fuse.stage
// CHECK: fuse.return
!logits = tensor<?x64xf32>
fuse.kernel @small_router(%x: tensor<?x256xbf16>, %w: tensor<64x256xbf16>) -> (ids: tensor<?x8xi32>) attributes {auto_stages} {
  %logits, %groups = fuse.matmul dense %x, %w : tensor<?x256xbf16>, tensor<64x256xbf16> -> !logits
  %best, %ids = fuse.topk %logits : !logits -> tensor<?x8xf32>
  fuse.return %ids : tensor<?x8xi32>
}

// -----

// The schedule's own refusal gives the reason. A mask crosses the cut as bytes.
// CHECK-LABEL: @gather_from_product
// CHECK: fuse.stage "product" %{{.*}} : tensor<?x64xi8>
// CHECK: fuse.gather
!p = tensor<?x64xf32>
!mask = tensor<?x64xi1>
fuse.kernel @gather_from_product(%x: tensor<?x64xbf16>, %w: tensor<64x64xbf16>, %ids: tensor<?xi32>) -> (out: !p)
    attributes {auto_stages} {
  %p, %groups = fuse.matmul dense %x, %w : tensor<?x64xbf16>, tensor<64x64xbf16> -> !p
  %is_nan = arith.cmpf uno, %p, %p : !p
  // expected-remark @below {{cut a stage here: 'fuse.gather' op works across rows}}
  %picked = fuse.gather %is_nan[%ids] : !mask, tensor<?xi32> -> !mask
  %out = arith.uitofp %picked : !mask to !p
  fuse.return %out : !p
}

// -----

// CHECK-LABEL: @permute_in_place
// CHECK: %[[READ:.*]] = fuse.stage "reads"
// CHECK: %[[WRITTEN:.*]] = fuse.stage "writes" %[[READ]]
// CHECK: fuse.return %[[WRITTEN]]
!rows = tensor<?x64xf32>
// expected-remark @below {{cannot let "out" overwrite "x", which other blocks read}}
fuse.kernel @permute_in_place(%x: !rows, %ids: tensor<?xi32>) -> (out: !rows {may_alias = ["x"]}) attributes {auto_stages} {
  %out = fuse.gather %x[%ids] : !rows, tensor<?xi32> -> !rows
  fuse.return %out : !rows
}

// -----

// CHECK-LABEL: @does_not_ask
// CHECK-NOT: fuse.stage
!rows = tensor<?x64xf32>
fuse.kernel @does_not_ask(%x: !rows, %ids: tensor<?xi32>) -> (out: !rows {may_alias = ["x"]}) {
  %out = fuse.gather %x[%ids] : !rows, tensor<?xi32> -> !rows
  fuse.return %out : !rows
}

// -----

// Without a cut, the first sum would be computed 32 times.
// CHECK-LABEL: @nested_lookups
// CHECK: fuse.stage "part"
!rows = tensor<?x64xf32>
fuse.kernel @nested_lookups(%x: !rows, %a: tensor<?xi32>, %b: tensor<?xi32>) -> (out: !rows) attributes {auto_stages} {
  %out = fuse.repeat 6 as %trip (%rows = %x) : !rows {
    %first = fuse.gather %rows[%a] : !rows, tensor<?xi32> -> !rows
    %second = fuse.gather %rows[%b] : !rows, tensor<?xi32> -> !rows
    // expected-remark @below {{lookups would compute this 8 times}}
    %sum = arith.addf %first, %second : !rows
    fuse.yield %sum : !rows
  }
  fuse.return %out : !rows
}
