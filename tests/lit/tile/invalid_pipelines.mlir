// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics

!codes = !tile.buffer<tensor<64x128xf8E4M3FN>, swizzle 128>
!ring = !tile.ring<2 of !codes>
!sum = tensor<64x8xf32, #tile.layout<reg 2 d1, lane 4 d1, lane 8 d0, reg 2 d0, warp 4 d0>>
tile.kernel @k(%map: !host.tensor_map, %zero: i32) attributes {threads = 160} {
  %ring = tile.ring : !ring
  %at = tile.start %zero
  tile.roles {
    tile.role 1 of 128 {
    ^bb0(%team: i32):
      // expected-error @below {{has no release of the same stage and side after it}}
      %full = tile.acquire drain %ring[%at] : !ring
      %pending = tile.mma %full, %full depth 128 : !codes, !codes -> !tile.in_flight<!sum>
      %sum = tile.mma_wait %pending : !tile.in_flight<!sum>
    }
    tile.role 1 of 32 {
    ^bb0(%team: i32):
      %free = tile.acquire fill %ring[%at] : !ring
      tile.tma_load %map[%zero, %zero] into %free : !codes
      tile.release fill %ring[%at] : !ring
    }
  }
}

// -----

!codes = !tile.buffer<tensor<64x128xf8E4M3FN>, swizzle 128>
!ring = !tile.ring<2 of !codes>
!sum = tensor<64x8xf32, #tile.layout<reg 2 d1, lane 4 d1, lane 8 d0, reg 2 d0, warp 4 d0>>
tile.kernel @k(%map: !host.tensor_map, %zero: i32) attributes {threads = 160} {
  %ring = tile.ring : !ring
  %at = tile.start %zero
  tile.roles {
    tile.role 1 of 128 {
    ^bb0(%team: i32):
      %full = tile.acquire drain %ring[%at] : !ring
      // expected-error @below {{is still in flight when its buffer is released}}
      %pending = tile.mma %full, %full depth 128 : !codes, !codes -> !tile.in_flight<!sum>
      tile.release drain %ring[%at] : !ring
      %sum = tile.mma_wait %pending : !tile.in_flight<!sum>
    }
    tile.role 1 of 32 {
    ^bb0(%team: i32):
      %free = tile.acquire fill %ring[%at] : !ring
      tile.tma_load %map[%zero, %zero] into %free : !codes
      tile.release fill %ring[%at] : !ring
    }
  }
}

// -----

!codes = !tile.buffer<tensor<64x128xf8E4M3FN>, swizzle 128>
!ring = !tile.ring<2 of !codes>
!sum = tensor<64x8xf32, #tile.layout<reg 2 d1, lane 4 d1, lane 8 d0, reg 2 d0, warp 4 d0>>
tile.kernel @k(%map: !host.tensor_map, %zero: i32) attributes {threads = 160} {
  %ring = tile.ring : !ring
  %at = tile.start %zero
  tile.roles {
    tile.role 1 of 128 {
    ^bb0(%team: i32):
      %full = tile.acquire drain %ring[%at] : !ring
      // expected-error @below {{needs one tile.mma_wait in the same block}}
      %pending = tile.mma %full, %full depth 128 : !codes, !codes -> !tile.in_flight<!sum>
      tile.release drain %ring[%at] : !ring
    }
    tile.role 1 of 32 {
    ^bb0(%team: i32):
      %free = tile.acquire fill %ring[%at] : !ring
      tile.tma_load %map[%zero, %zero] into %free : !codes
      tile.release fill %ring[%at] : !ring
    }
  }
}

// -----

!codes = !tile.buffer<tensor<64x128xf8E4M3FN>, swizzle 128>
!ring = !tile.ring<2 of !codes>
!sum = tensor<64x8xf32, #tile.layout<reg 2 d1, lane 4 d1, lane 8 d0, reg 2 d0, warp 4 d0>>
tile.kernel @k(%map: !host.tensor_map, %zero: i32) attributes {threads = 160} {
  %ring = tile.ring : !ring
  %at = tile.start %zero
  tile.roles {
    tile.role 1 of 128 {
    ^bb0(%team: i32):
      %full = tile.acquire drain %ring[%at] : !ring
      %pending = tile.mma %full, %full depth 128 : !codes, !codes -> !tile.in_flight<!sum>
      // expected-error @below {{invalid kind of type}}
      %sum = tile.pin %pending : !tile.in_flight<!sum>
      tile.release drain %ring[%at] : !ring
    }
    tile.role 1 of 32 {
    ^bb0(%team: i32):
      %free = tile.acquire fill %ring[%at] : !ring
      tile.tma_load %map[%zero, %zero] into %free : !codes
      tile.release fill %ring[%at] : !ring
    }
  }
}

// -----

!codes = !tile.buffer<tensor<64x128xf8E4M3FN>, swizzle 128>
!ring = !tile.ring<2 of !codes>
!sum = tensor<64x8xf32, #tile.layout<reg 2 d1, lane 4 d1, lane 8 d0, reg 2 d0, warp 4 d0>>
tile.kernel @k(%map: !host.tensor_map, %zero: i32) attributes {threads = 160} {
  // expected-error @below {{is never filled}}
  %ring = tile.ring : !ring
  %at = tile.start %zero
  tile.roles {
    tile.role 1 of 128 {
    ^bb0(%team: i32):
      %full = tile.acquire drain %ring[%at] : !ring
      %pending = tile.mma %full, %full depth 128 : !codes, !codes -> !tile.in_flight<!sum>
      %sum = tile.mma_wait %pending : !tile.in_flight<!sum>
      tile.release drain %ring[%at] : !ring
    }
    tile.role 1 of 32 {
    ^bb0(%team: i32):
    }
  }
}

// -----

!codes = !tile.buffer<tensor<64x128xf8E4M3FN>, swizzle 128>
!ring = !tile.ring<2 of !codes>
!sum = tensor<64x8xf32, #tile.layout<reg 2 d1, lane 4 d1, lane 8 d0, reg 2 d0, warp 4 d0>>
tile.kernel @k(%map: !host.tensor_map, %zero: i32) attributes {threads = 160} {
  %ring = tile.ring : !ring
  %at = tile.start %zero
  tile.roles {
    tile.role 1 of 128 {
    ^bb0(%team: i32):
      %full = tile.acquire drain %ring[%at] : !ring
      %pending = tile.mma %full, %full depth 128 : !codes, !codes -> !tile.in_flight<!sum>
      %sum = tile.mma_wait %pending : !tile.in_flight<!sum>
      tile.release drain %ring[%at] : !ring
    }
    tile.role 1 of 32 {
    ^bb0(%team: i32):
      // expected-error @below {{unwritten}}
      %free = tile.acquire fill %ring[%at] : !ring
      tile.release fill %ring[%at] : !ring
    }
  }
}

// -----

!codes = !tile.buffer<tensor<64x128xf8E4M3FN>, swizzle 128>
!ring = !tile.ring<2 of !codes>
!sum = tensor<64x8xf32, #tile.layout<reg 2 d1, lane 4 d1, lane 8 d0, reg 2 d0, warp 4 d0>>
tile.kernel @k(%map: !host.tensor_map, %zero: i32) attributes {threads = 160} {
  %ring = tile.ring : !ring
  %at = tile.start %zero
  tile.roles {
    tile.role 1 of 128 {
    ^bb0(%team: i32):
      %full = tile.acquire drain %ring[%at] : !ring
      %pending = tile.mma %full, %full depth 128 : !codes, !codes -> !tile.in_flight<!sum>
      %sum = tile.mma_wait %pending : !tile.in_flight<!sum>
      tile.release drain %ring[%at] : !ring
    }
    tile.role 1 of 32 {
    ^bb0(%team: i32):
      %free = tile.acquire fill %ring[%at] : !ring
      %some = arith.cmpi eq, %team, %zero : i32
      scf.if %some {
        // expected-error @below {{the stage waits for these bytes}}
        tile.tma_load %map[%zero, %zero] into %free : !codes
      }
      tile.release fill %ring[%at] : !ring
    }
  }
}

// -----

!codes = !tile.buffer<tensor<64x128xf8E4M3FN>, swizzle 128>
!ring = !tile.ring<2 of !codes>
!sum = tensor<64x8xf32, #tile.layout<reg 2 d1, lane 4 d1, lane 8 d0, reg 2 d0, warp 4 d0>>
tile.kernel @k(%map: !host.tensor_map, %zero: i32) attributes {threads = 224} {
  // expected-error @below {{has 2 stages for 3 teams that fill it}}
  %ring = tile.ring : !ring
  %at = tile.start %zero
  tile.roles {
    tile.role 1 of 128 {
    ^bb0(%team: i32):
      %full = tile.acquire drain %ring[%at] : !ring
      %pending = tile.mma %full, %full depth 128 : !codes, !codes -> !tile.in_flight<!sum>
      %sum = tile.mma_wait %pending : !tile.in_flight<!sum>
      tile.release drain %ring[%at] : !ring
    }
    tile.role 3 of 32 {
    ^bb0(%team: i32):
      %free = tile.acquire fill %ring[%at] : !ring
      tile.tma_load %map[%zero, %zero] into %free : !codes
      tile.release fill %ring[%at] : !ring
    }
  }
}

// -----

!codes = !tile.buffer<tensor<64x128xf8E4M3FN>, swizzle 128>
!ring = !tile.ring<2 of !codes>
!sum = tensor<64x8xf32, #tile.layout<reg 2 d1, lane 4 d1, lane 8 d0, reg 2 d0, warp 4 d0>>
tile.kernel @k(%map: !host.tensor_map, %zero: i32) attributes {threads = 256} {
  %ring = tile.ring : !ring
  %at = tile.start %zero
  // expected-error @below {{deals out 160 threads, but the block has 256}}
  tile.roles registers [256, 256] {
    tile.role 1 of 128 {
    ^bb0(%team: i32):
      %full = tile.acquire drain %ring[%at] : !ring
      %pending = tile.mma %full, %full depth 128 : !codes, !codes -> !tile.in_flight<!sum>
      %sum = tile.mma_wait %pending : !tile.in_flight<!sum>
      tile.release drain %ring[%at] : !ring
    }
    tile.role 1 of 32 {
    ^bb0(%team: i32):
      %free = tile.acquire fill %ring[%at] : !ring
      tile.tma_load %map[%zero, %zero] into %free : !codes
      tile.release fill %ring[%at] : !ring
    }
  }
}

// -----

!codes = !tile.buffer<tensor<64x128xf8E4M3FN>, swizzle 128>
!ring = !tile.ring<2 of !codes>
!sum = tensor<64x8xf32, #tile.layout<reg 2 d1, lane 4 d1, lane 8 d0, reg 2 d0, warp 4 d0>>
tile.kernel @k(%map: !host.tensor_map, %zero: i32) attributes {threads = 384} {
  %at = tile.start %zero
  // expected-error @below {{would wait for ever for 66560 registers}}
  tile.roles registers [240, 40] {
    tile.role 1 of 256 {
    ^bb0(%team: i32):
    }
    tile.role 4 of 32 {
    ^bb0(%team: i32):
    }
  }
}

// -----

!ring = !tile.ring<2 of !tile.buffer<tensor<1x1xi32>>>
tile.kernel @k(%zero: i32) attributes {threads = 96} {
  // expected-error @below {{is filled both by one team and by all teams of a role}}
  %ring = tile.ring : !ring
  %at = tile.start %zero
  tile.roles {
    tile.role 1 of 32 {
    ^bb0(%team: i32):
      %word = tile.acquire drain %ring[%at] : !ring
      tile.release drain %ring[%at] : !ring
    }
    tile.role 2 of 32 {
    ^bb0(%team: i32):
      %part = tile.acquire fill %ring[%at] shared : !ring
      tile.write %zero, %part : i32, !tile.buffer<tensor<1x1xi32>>
      tile.release fill %ring[%at] : !ring
      %whole = tile.acquire fill %ring[%at] : !ring
      tile.write %zero, %whole : i32, !tile.buffer<tensor<1x1xi32>>
      tile.release fill %ring[%at] : !ring
    }
  }
}

// -----

// The first acquire looks for a writer of its buffer in the second, which has not been verified yet.
!ring = !tile.ring<2 of !tile.buffer<tensor<1x1xi32>>>
tile.kernel @k(%zero: i32) attributes {threads = 96} {
  %ring = tile.ring : !ring
  %at = tile.start %zero
  tile.roles {
    tile.role 1 of 32 {
    ^bb0(%team: i32):
      %word = tile.acquire drain %ring[%at] : !ring
      tile.release drain %ring[%at] : !ring
    }
    tile.role 2 of 32 {
    ^bb0(%team: i32):
      // expected-error @below {{leaves '!tile.buffer<tensor<1x1xi32>>' unwritten}}
      %part = tile.acquire fill %ring[%at] shared : !ring
      tile.release fill %ring[%at] : !ring
      "tile.acquire"(%ring, %at) <{side = 0 : i32, shared}> : (!ring, !tile.cursor) -> ()
      tile.release fill %ring[%at] : !ring
    }
  }
}
