// Statements and declarations as written, before their names are looked up.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "runtime/simulator/ptx/program.h"

namespace warpsmith::sim {

/// A name with an offset, or a literal.
struct Term {
  enum class Kind { Name, Integer, Single, Double };

  Kind kind = Kind::Integer;
  std::string_view name;
  /// The literal's bits, or the offset.
  uint64_t value = 0;
  bool negated = false;
};

struct Operand {
  /// `a`, `{a, b}`, `a|b`, and `[a]` or `[a, {b, c}]`.
  enum class Kind { Scalar, Vector, Pair, Address };

  Kind kind = Kind::Scalar;
  /// Never empty.
  std::vector<Term> terms;
};

struct Statement {
  std::optional<Term> guard;
  std::string_view opcode;
  std::vector<Operand> operands;
  uint32_t line = 0;
  std::string_view text;
};

struct Variable {
  std::string_view name;
  Space space;
  /// Zero for dynamic shared memory.
  uint64_t bytes = 0;
  uint64_t alignment = 1;
  /// In its space. A shared variable gets one from each kernel that uses it.
  std::optional<uint64_t> address;
};

}  // namespace warpsmith::sim
