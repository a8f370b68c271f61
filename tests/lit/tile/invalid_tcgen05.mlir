// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics

!a = !tile.buffer<tensor<128x64xbf16>, swizzle 128>
!d = !tile.buffer<tensor<128x16xf32> in tensor_memory>
tile.kernel @k(%a: !a, %d: !d, %keep: i1) attributes {threads = 128} {
  tile.roles {
    tile.role 1 of 128 {
    ^bb0(%team: i32):
      // expected-error @below {{must be part of a role of one warp}}
      tile.tcgen05_mma #tile.tcgen05<bf16, bf16> %a, %a depth 64 into %d keep %keep : !a, !a -> !d
    }
  }
}

// -----

!a = !tile.buffer<tensor<128x64xbf16>, swizzle 128>
!d = !tile.buffer<tensor<128x12xf32> in tensor_memory>
tile.kernel @k(%a: !a, %d: !d, %keep: i1) attributes {threads = 32} {
  tile.roles {
    tile.role 1 of 32 {
    ^bb0(%team: i32):
      // expected-error @below {{by a multiple of 8 columns up to 256}}
      tile.tcgen05_mma #tile.tcgen05<bf16, bf16> %a, %a depth 64 into %d keep %keep : !a, !a -> !d
    }
  }
}

// -----

!a = !tile.buffer<tensor<128x64xbf16>, swizzle 128>
!d = !tile.buffer<tensor<128x16xf32> in tensor_memory>
tile.kernel @k(%a: !a, %d: !d, %keep: i1) attributes {threads = 32} {
  tile.roles {
    tile.role 1 of 32 {
    ^bb0(%team: i32):
      // expected-error @below {{reaches 128 along dimension 1}}
      tile.tcgen05_mma #tile.tcgen05<bf16, bf16> %a, %a depth 128 into %d keep %keep : !a, !a -> !d
    }
  }
}

// -----

!a = !tile.buffer<tensor<128x128xf8E4M3FN>, swizzle 128>
!d = !tile.buffer<tensor<128x16xf32> in tensor_memory>
tile.kernel @k(%a: !a, %d: !d, %keep: i1) attributes {threads = 32} {
  tile.roles {
    tile.role 1 of 32 {
    ^bb0(%team: i32):
      // expected-error @below {{needs the scales of both sides}}
      tile.tcgen05_mma #tile.tcgen05<f8E4M3FN, f8E4M3FN by f8E8M0FNU> %a, %a depth 32 into %d keep %keep : !a, !a -> !d
    }
  }
}

// -----

#d = #tile.layout<reg 2 d1, lane 4 d1, lane 8 d0, reg 2 d0, warp 8 d0>
!d = !tile.buffer<tensor<128x8xf32> in tensor_memory>
tile.kernel @k(%d: !d) attributes {threads = 128} {
  tile.roles {
    tile.role 1 of 128 {
    ^bb0(%team: i32):
      // expected-error @below {{a warpgroup for each 64 rows}}
      %x = tile.tensor_load %d : !d -> tensor<128x8xf32, #d>
    }
  }
}

// -----

// expected-error @below {{has 64 or 128 rows}}
!d = !tile.buffer<tensor<32x8xf32> in tensor_memory>

// -----

// expected-error @below {{cannot multiply 'f8E4M3FN' by 'f8E4M3FN' with scales of 'f8E4M3FN'}}
module attributes {tile.atom = #tile.tcgen05<f8E4M3FN, f8E4M3FN by f8E4M3FN>} {}
