// What the loaders of scales share. Scales pass through a producer's registers, so they may have any strides.
#pragma once

#include "lowering/schedule/matmul/context.h"

namespace warpsmith::matmul {

class OperandTiler;

/// How the scales of one operand lie in a stage: one for each `rows` by `depth` of its tile.
struct ScaleGrid {
  static ScaleGrid ofTokens(const Problem& problem, const Plan& plan);
  static ScaleGrid ofWeights(const Problem& problem, const Plan& plan) {
    return ofWeights(problem, plan, problem.weights);
  }
  /// Of a table with blocks of its own.
  static ScaleGrid ofWeights(const Problem& problem, const Plan& plan, const Operand& table);

  [[nodiscard]] tile::BufferType buffer(Type element) const { return plainBuffer(shape[0], shape[1], element); }
  [[nodiscard]] int64_t count() const { return shape[0] * shape[1]; }

  int64_t rows, depth;
  std::array<int64_t, 2> shape;
};

/// The scales of a grid, spread over a warp.
struct Scales {
  /// Of ue8m0 scales, as i32.
  Value bytes(fuse::Builder& b) const { return b.zeroExtend(b.bitcast(values, b.getI8Type()), b.getI32Type()); }

  Value values;
  /// Which are not beyond the tensor or the group. The others are zero bits.
  Value present;
};

/// One band's buffers of MXFP4 scales under FP8.
struct RebiasedScales {
  static constexpr size_t kBuffers = 2;

  RebiasedScales(const Stage& stage, int64_t band)
      : tables(stage.weightScales[band * kBuffers]), rest(stage.weightScales[band * kBuffers + 1]) {}

  /// For the exponent fields `bytes + offset`.
  static Value tablesOf(fuse::Builder& b, Value bytes, Value offset);
  /// Where the i32 scale byte `top` has the largest field.
  static Value restOf(fuse::Builder& b, Value top);
  /// The i8 scale that a table and a rest were made of, even if it is extreme and they serve for nothing else.
  static Value byteOf(fuse::Builder& b, Value table, Value rest);

  /// Each scale as a table of tile.rebias, and the f32 that is left of all those in 128 k.
  Value tables, rest;
};

/// For all stages of a tile. Null if the token scales are an input, or are evaluated with the codes.
std::shared_ptr<OperandTiler> tilerOfTokenScales(const Context& context, const WorkItem& item);

Scales loadTokenScales(const Context& context, const WorkItem& item, Value k, OperandTiler* tiler);
Scales loadWeightScales(const Context& context, const ScaleGrid& grid, const WorkItem& item, int64_t band, Value k);

/// An input with scales or zero points of decoded weights. A stage has many, so they come in vectors where they can.
class FactorTable {
 public:
  /// With `rows`, it takes just so many of a band's, from an item's column on.
  FactorTable(const Context& context, const Operand& table, std::optional<int64_t> rows = {});

  /// What a producer's thread needs for a stage's entries of all bands.
  static int64_t registers(const Problem& problem, const Plan& plan, const Operand& table);

  /// Gives what a load has brought. A thread waits there, so all loads of a stage start before any is called.
  using Load = std::function<Value()>;

  /// Whether the table's strides and alignment allow the two loads below, which otherwise give zeros.
  [[nodiscard]] Value takesVectors() const;
  /// The entries beyond the table are zero bits.
  [[nodiscard]] Load startEntries(const WorkItem& item, int64_t band, Value k) const;
  /// The same load of bytes, as an i32 for each four. `filled` may replace the zeros of those that are not present.
  [[nodiscard]] Load startWords(const WorkItem& item, int64_t band, Value k,
                                function_ref<Value(Value bytes, Value present)> filled = {}) const;
  /// Of the entries that such words hold.
  [[nodiscard]] tile::Layout entryLayout() const;
  /// For any strides: fills `buffer` with what `staged` makes of the entries, a few rows at a time.
  void stageSlowly(const WorkItem& item, int64_t band, Value k, function_ref<Value(Value)> staged, Value buffer,
                   int64_t firstRow = 0) const;

 private:
  /// Whether the entries are bytes whose rows are too odd for loads of a word, as those of k = 2880 are.
  [[nodiscard]] bool hasShortLoads() const;
  [[nodiscard]] tile::Layout wordLayout() const;
  [[nodiscard]] Value join(Value parts) const;
  [[nodiscard]] Value partsOf(Value words) const;
  [[nodiscard]] Value loadInnerParts(const WorkItem& item, int64_t band, Value k) const;

  const Context* c_;
  const Operand* table_;
  ScaleGrid grid_;
  int64_t width_;
};

/// The layout of words, with so many parts of each along one more dimension.
tile::Layout withParts(const tile::Layout& words, int64_t count);

/// As the promoted mainloop multiplies by them.
Value scalesAsF32(fuse::Builder& b, Value scales);

/// Evaluates the scales of the tiler's rows for the stage at `k`, and writes them as the f32 or the words of `buffer`.
void writeComputedScales(const Context& context, const Operand& operand, OperandTiler& tiler, Value k, Value buffer,
                         Value down = {});

/// What a producer's thread needs to load so many scales at once.
int64_t registersForScales(int64_t count);

/// A host number that is 0 if each `width` of a row's scales is one aligned word or vector.
Value wordFault(ProgramBuilder& host, const fuse::Port& port, int64_t width);

}  // namespace warpsmith::matmul
