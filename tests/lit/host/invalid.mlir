// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics

host.program "k" {
  %c = arith.constant 8 : i64
  %true = arith.constant true
  host.argument input "x" f32[%c] {size_names = [""]}
  // expected-error @below {{names "y", which is no tensor argument}}
  %0 = host.address "y"
}

// -----

host.program "k" {
  %c = arith.constant 8 : i64
  %true = arith.constant true
  host.argument input "x" f32[%c] {size_names = [""]}
  // expected-error @below {{names axis 1, but "x" has 1}}
  %0 = host.stride "x"[1]
}

// -----

host.program "k" {
  %c = arith.constant 8 : i64
  %true = arith.constant true
  host.argument input "x" f32[%c] {size_names = [""]}
  // expected-error @below {{"x" is declared twice}}
  host.argument output "x" f32[%c] {size_names = [""]}
}

// -----

host.program "k" {
  %c = arith.constant 8 : i64
  %true = arith.constant true
  host.argument input "x" f32[%c] {size_names = [""]}
  // expected-error @below {{in its message but 0 values}}
  host.require %true, "{} is too many"
}

// -----

host.program "k" {
  %c = arith.constant 8 : i64
  %true = arith.constant true
  host.argument input "x" f32[%c] {size_names = [""]}
  // expected-error @below {{has box rows of 256 bytes}}
  %0 = host.tensor_map %c sizes [%c] strides [] box [256] {element_bytes = 1, swizzle_bytes = 128, l2_promotion_bytes = 0}
}

// -----

host.program "k" {
  %c = arith.constant 8 : i64
  %true = arith.constant true
  host.variant "only" guard %true preferred %true workspace %c {
    // expected-error @below {{passes 1 parameters, but @entry takes 0}}
    host.launch @entry grid[%c, %c, %c] (%c : i64) {threads = 32}
  }
}
tile.kernel @entry() attributes {threads = 32} {}

// -----

host.program "k" {
  %c = arith.constant 8 : i64
  %true = arith.constant true
  host.variant "only" guard %true preferred %true workspace %c {
    // expected-error @below {{may hold only host.case}}
    host.choose %c {
      %0 = host.sm_count
    }
  }
}

// -----

host.program "k" {
  %c = arith.constant 8 : i64
  %true = arith.constant true
  host.variant "only" guard %true preferred %true workspace %c {
    host.choose %c {
      // expected-error @below {{may hold only host.launch and host.choose}}
      host.case "a" { %0 = host.sm_count }
    }
  }
}

// -----

host.program "k" {
  %c = arith.constant 8 : i64
  %true = arith.constant true
  host.variant "only" guard %true preferred %true workspace %c {
    // expected-error @below {{expects parent op 'host.choose'}}
    host.case "a" {}
  }
}

// -----

host.program "k" {
  %c = arith.constant 8 : i64
  %true = arith.constant true
  // expected-error @below {{expects parent op to be one of 'host.variant, host.case'}}
  host.choose %c {}
}
