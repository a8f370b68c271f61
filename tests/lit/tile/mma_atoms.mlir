// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: #tile.wgmma<f8E4M3FN, f8E5M2>, #tile.warp_mma<f8E4M3FN, f4E2M1FN by f8E8M0FNU>
module attributes {tile.atoms = [#tile.wgmma<f8E4M3FN, f8E5M2>, #tile.warp_mma<f8E4M3FN, f4E2M1FN by f8E8M0FNU>]} {}

// -----

// expected-error @below {{cannot multiply 'bf16' by 'f8E5M2'}}
module attributes {tile.atom = #tile.wgmma<bf16, f8E5M2>} {}
