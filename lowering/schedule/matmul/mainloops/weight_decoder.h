#pragma once

#include "lowering/schedule/matmul/mainloops/mainloop.h"

namespace warpsmith::matmul {

/// Zeros take as long to decode as weights, so a last stage with many of them gets code of its own, for so many k.
int64_t depthOfLastStage(const Problem& problem, const Plan& plan);

/// Turns one stage's packed weights into fragments of the atom's A side. Each is read and decoded once.
class WeightDecoder {
 public:
  enum class Way : uint8_t {
    /// The formula of a fuse.matmul as it stands, or the codes alone of a scaled product.
    Plain,
    /// For a stage that is not `extreme`: by `Problem::folding`, or with the scales in the codes' exponents.
    Folded,
  };

  WeightDecoder(const Context& context, const Stage& stage, Way way) : c_(&context), stage_(&stage), way_(way) {}

  /// Starts the reads of shared memory that `fragment` needs.
  void readAhead(const Pass& pass, int64_t k, int64_t depth) { read(pass, k, depth); }
  Value fragment(const Pass& pass, int64_t k, int64_t depth);

 private:
  struct Piece {
    Value codes;
    /// In the layout of the codes: `Problem::factors`, or the tables of tile.rebias.
    Values factors;
    Value decoded;
  };

  Piece& read(const Pass& pass, int64_t k, int64_t depth);
  /// A pass's rows, where each lane of a quad has `run` neighbours along k.
  [[nodiscard]] RankedTensorType tileOf(Type element, int64_t columns, int64_t run, int64_t runsInRow = 1) const;
  [[nodiscard]] Value readCodes(RankedTensorType codes, const Pass& pass, int64_t k) const;
  /// `bufferOf` takes a band.
  Value readFactor(function_ref<Value(int64_t)> bufferOf, const Operand& table, RankedTensorType codes,
                   const Pass& pass, int64_t k) const;
  [[nodiscard]] Value decodeFolded(const Piece& piece) const;

  const Context* c_;
  const Stage* stage_;
  Way way_;
  /// By band, row and k.
  DenseMap<std::tuple<int64_t, int64_t, int64_t>, Piece> pieces_;
};

}  // namespace warpsmith::matmul
