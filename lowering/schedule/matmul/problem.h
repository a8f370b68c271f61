// What a matmul kernel asks for. The rows of `a` are called tokens, and those of `b` weights.
#pragma once

#include "lowering/analysis/aliasing.h"
#include "lowering/analysis/column_split.h"
#include "lowering/schedule/matmul/prologue.h"
#include "lowering/tiling/program_builder.h"

namespace warpsmith::matmul {

using fuse::GroupLayout;

/// Products of FP8 leave the tensor cores at least this often, since these add with few bits.
inline constexpr int64_t kLongestSum = 128;
/// In the contiguous layout a group usually starts at a multiple of so many rows. Only speed rests on it.
inline constexpr int64_t kUsualGroupAlignment = 128;
/// The tile scheduler numbers the tiles of so many groups at a time.
inline constexpr int64_t kGroupsInBatch = 256;

struct Operand {
  /// What messages call it.
  StringRef name;
  /// The scales are null in a fuse.matmul.
  Value codeValue, scaleValue;
  /// The inputs that they are, or null where the prologue computes them.
  const fuse::Port* codes = nullptr;
  const fuse::Port* scales = nullptr;
  /// If not null, the codes are these rows of their input.
  Value gatheredRows;
  /// If not null, the scales are these rows of the input `scaleTable`.
  Value gatheredScaleRows;
  const fuse::Port* scaleTable = nullptr;
  Prologue prologue;
  int64_t blockRows = 1;
  /// 0 if one scale covers all of k.
  int64_t blockK = 0;
  /// The height of stacked matrices that each end inside a scale block, or 0; and the rows left in that block, as a
  /// host i32, which is 0 if the caller's scales run on through the stack.
  int64_t stackedRows = 0;
  Value stackGap;

  /// If not null, the consumers turn the codes into this type in their registers.
  Type decodedType;

  /// The row of the scales for a row of the codes.
  Value scaleRow(fuse::Builder& b, Value row) const;
  /// Its codes and scales are inputs as they are.
  [[nodiscard]] bool isPlain() const { return codes && (scales || !scaleValue) && !gatheredRows; }
  [[nodiscard]] Type codeType() const { return getElementTypeOrSelf(codeValue); }
  [[nodiscard]] Type scaleType() const { return scaleValue ? getElementTypeOrSelf(scaleValue) : Type(); }
  [[nodiscard]] bool scalesByPowersOfTwo() const { return isa_and_present<Float8E8M0FNUType>(scaleType()); }
  /// A scale covers 32, 64, a multiple of 128 or all of k.
  [[nodiscard]] bool hasOrdinaryBlock() const { return blockK % kLongestSum == 0 || blockK == 32 || blockK == 64; }
};

/// A part of the weights' formula that is the same throughout each block of them, such as a scale or a zero point.
struct WeightFactor {
  Value value;
  /// The one input that it is computed from, as the scales of an operand.
  Operand table;
  /// The power of two that it is multiplied by, where the weights are decoded by `Problem::folding`.
  int64_t foldedExponent = 0;
};

/// Weights that are (code - offset) x scale, on 4-bit codes. Their bits are embedded in subnormals, and the scale makes
/// up for that, as long as it stays finite. The results are the same.
struct Folding {
  /// Of `Problem::factors`. Without a zero point the offset is a constant.
  size_t scale = 0;
  std::optional<size_t> zeroPoint;
  double offset = 0;
};

/// Columns of the product, from `origin` on if its bands are put side by side.
struct ColumnSource {
  Value value;
  int64_t origin = 0;
};

struct Problem {
  /// Reports what the schedule cannot do.
  static FailureOr<Problem> find(ProgramBuilder& program, fuse::ProductOp op);

  [[nodiscard]] bool isScaled() const { return static_cast<bool>(tokens.scaleValue); }
  /// How many k have the same pair of scales, and so make one sum.
  [[nodiscard]] int64_t sumDepth() const;
  /// Both kinds of scales are powers of two, whose product may leave the range of f32.
  [[nodiscard]] bool hasExtremeScales() const { return tokens.scalesByPowersOfTwo() && weights.scalesByPowersOfTwo(); }
  /// Each weight has one scale, which can wait until the sum is done.
  [[nodiscard]] bool scalesWeightsLast() const;
  /// All that it takes to find a tile and load its weights is `constant`.
  [[nodiscard]] bool hasConstantWeights() const;
  [[nodiscard]] int64_t bandWidth() const { return n / bands; }
  /// The row of the weights for a column of a band, and how far that of the next column is from it.
  Value weightRow(fuse::Builder& b, int64_t band, Value column) const;
  [[nodiscard]] int64_t weightRowStep() const { return interleavesBands ? bands : 1; }
  /// MXFP4 under FP8, where the weights' scales can go into the exponents of their e4m3 codes.
  [[nodiscard]] bool canRebiasWeights() const;
  /// The same product, of `requantisedWeights`.
  [[nodiscard]] Problem requantised() const;

  fuse::ProductOp op;
  GroupLayout layout = GroupLayout::Dense;
  int64_t n = 0, k = 0, groups = 1;
  Operand tokens, weights;
  /// What the requantised mainloop makes of the weights, if it can.
  std::optional<Operand> requantisedWeights;
  /// Of weights that a fuse.matmul's consumers dequantise.
  SmallVector<WeightFactor, 0> factors;
  std::optional<Folding> folding;
  /// Null in the dense layout.
  const fuse::Port* grouping = nullptr;
  /// The stage before this one writes it.
  bool followsGrouping = false;
  /// The words through which it tells the next stage how far it is, and those of the stage before. Either may be null.
  const fuse::Port* ownProgress = nullptr;
  const fuse::Port* earlierProgress = nullptr;
  /// The next stage can follow it column by column.
  bool reportsColumns = false;

  /// The epilogue may cut the product into equal bands, such as gate and up. A tile then has the same columns of each.
  int64_t bands = 1;
  /// The bands take turns along the weights' rows, where they otherwise follow each other.
  bool interleavesBands = false;
  SmallVector<ColumnSource> sources;
  /// Without it, the epilogue needs whole rows of a band.
  std::optional<ColumnSplit> split;
  /// The epilogue needs so many columns of a band together.
  int64_t stripWidth = 1;
  /// The columns of a band that the outputs come from. Padding can make them more than it has.
  int64_t outputWidth = 0;
  /// Of all outputs together, for one token.
  int64_t outputRowBytes = 1;
  /// What its ops move between columns for each element of a band, in bytes; and the part of it that changes
  /// threads even if these hold whole rows of fragments.
  int64_t movedBytes = 0, misalignedBytes = 0;
  bool reduces = false;
  /// The inputs that the epilogue reads an element of for each of the product, or for each column.
  int64_t elementInputs = 0, columnInputs = 0;
  /// The output that TMA can write, if there is one.
  const fuse::Port* mainOutput = nullptr;
  bool updatesInPlace = false;
  /// One thread may overwrite an element of an input that another thread of its block reads.
  bool overwritesSharedInput = false;
  /// These are a race between blocks, unless a tile holds all columns.
  SmallVector<Overwrite> aliasesAcrossTiles;
  bool batchInvariant = false;

  /// What plans are made for: the kernel's target, or the one that it emulates.
  Target target;
  const InstructionPlanner* instruction = nullptr;
};

/// M, as a host value.
Value rowsOf(ProgramBuilder& host, const Problem& problem);
/// The host's best guess at the rows of a group that has any.
Value expectedRows(ProgramBuilder& host, const Problem& problem);

/// The analysis of a copy of a matmul kernel, which is not scheduled.
class Study {
 public:
  /// Null once it has reported what the schedule cannot do.
  static std::unique_ptr<Study> of(fuse::KernelOp kernel, const Target& target);

  [[nodiscard]] const ProgramBuilder& program() const { return *program_; }
  [[nodiscard]] const Problem& problem() const { return problem_; }
  void setCard(const Card& card) { problem_.target.card = card; }

  /// Between the tokens of all groups and the dynamic size that the product's rows are named after.
  [[nodiscard]] int64_t tokensAt(int64_t size) const;
  [[nodiscard]] int64_t sizeWith(int64_t tokens) const { return llvm::divideCeilSigned(tokens, tokensAt(1)); }

 private:
  explicit Study(Location place) : module_(ModuleOp::create(place)), symbols_(*module_) {}

  OwningOpRef<ModuleOp> module_;
  SymbolTable symbols_;
  std::unique_ptr<ProgramBuilder> program_;
  Problem problem_;
};

}  // namespace warpsmith::matmul
