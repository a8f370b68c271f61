// The weights of one GEMM: which modules of a checkpoint it stacks, and a rank's share of them.
#pragma once

#include "kernels_spec/models/quantization/quantization.h"

namespace warpsmith {

/// One side of a module's weights, which is cut into `ways` shares.
struct Extent {
  bool operator==(const Extent&) const = default;

  /// The last share may be padded.
  int64_t whole = 0, share = 0, ways = 1;
};

struct MatrixPart {
  bool operator==(const MatrixPart&) const = default;

  /// Its module's name after the prefix, in each spelling. "{expert}" stands for an expert's number.
  std::vector<std::string> modules;
  /// Neighbouring parts may be pieces of one module, each of which is shared out. This one starts at `firstRow`.
  Extent rows;
  int64_t firstRow = 0, moduleRows = 0;
};

struct Matrix {
  /// From an entry of a family, expanded for one rank and for the whole model.
  static Matrix of(const Json& share, const Json& whole);

  bool operator==(const Matrix&) const = default;
  [[nodiscard]] int64_t rows() const;
  [[nodiscard]] Matrix withPartAlone(size_t part) const;
  [[nodiscard]] ModuleNames namesOf(const MatrixPart& part, int64_t layer, int64_t expert) const;
  /// The largest blocks within `stored` that no rank's share cuts.
  [[nodiscard]] BlockShape blocksWithinShares(BlockShape stored) const;
  /// The same, which also end with each part.
  [[nodiscard]] BlockShape blocksWithinParts(BlockShape stored) const;
  /// For warpsmith.rank_arguments.
  [[nodiscard]] Json describe(const WeightFormat& format) const;

  /// "{layer}" stands for the layer's number.
  std::vector<std::string> prefixes;
  std::vector<MatrixPart> parts;
  /// The names of one tensor that may hold all parts, and all experts.
  std::vector<std::string> fused;
  Extent k;
  /// 0 unless there is a matrix for each expert.
  int64_t experts = 0;
  bool hasBias = false, isHead = false;
  /// No tool quantises it, as with a router.
  bool isNeverQuantised = false;
  /// A fused tensor of experts is usually [experts, k, rows].
  bool isTransposed = false;
};

/// Replaces "{layer}" and "{expert}".
std::string moduleName(llvm::StringRef prefix, llvm::StringRef module, int64_t layer, int64_t expert);

/// "a|b.c" is "a.c" and "b.c", and "a.b|" is "a.b" and "a".
std::vector<std::string> spellingsOf(llvm::StringRef name);

}  // namespace warpsmith
