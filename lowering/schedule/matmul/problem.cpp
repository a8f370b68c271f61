#include "lowering/schedule/matmul/problem.h"

#include <numeric>

#include "llvm/Support/FormatVariadic.h"
#include "lowering/analysis/legality.h"
#include "lowering/analysis/tiling_rules.h"
#include "lowering/prepare/canonicalize.h"
#include "lowering/prepare/stage_info.h"
#include "lowering/schedule/matmul/dequantiser.h"
#include "lowering/schedule/matmul/loaders/e4m3_weights.h"
#include "lowering/schedule/matmul/targets/instruction_planner.h"
#include "lowering/tiling/stage_progress.h"

namespace warpsmith::matmul {
namespace {

using fuse::shapeOf;

Operand operandOf(const ProgramBuilder& program, StringRef name, Value codes, Value scales, int64_t blockRows,
                  int64_t blockK) {
  const auto portOf = [&](Value value) {
    return isa_and_present<BlockArgument>(value) ? &program.inputPort(value) : nullptr;
  };
  return {.name = portOf(codes) ? portOf(codes)->name.getValue() : name,
          .codeValue = codes,
          .scaleValue = scales,
          .codes = portOf(codes),
          .scales = portOf(scales),
          .blockRows = blockRows,
          .blockK = blockK >= shapeOf(codes).back() ? 0 : blockK};
}

/// Rows of an input need no evaluating, if their indices take no more than arithmetic and lookups. Returns that input
/// and the indices, or nulls.
std::pair<const fuse::Port*, Value> gatheredRowsOf(const ProgramBuilder& program, Value value) {
  auto gather = value ? value.getDefiningOp<fuse::GatherOp>() : nullptr;
  if (!gather || !isa<BlockArgument>(gather.getTable()) || fuse::rankOf(gather.getTable()) != 2) return {};
  const fuse::Port& table = program.inputPort(gather.getTable());
  if (table.isOptional() || table.storage() != fuse::Storage::Strided ||
      llvm::any_of(valuesBehind(gather.getIndices()), [](Value each) { return needsWholeLine(each.getDefiningOp()); }))
    return {};
  return {&table, gather.getIndices()};
}

LogicalResult findPrologues(const ProgramBuilder& program, Problem& problem) {
  Operand& tokens = problem.tokens;
  if (const auto [table, rows] = gatheredRowsOf(program, tokens.codeValue); table && !table->has("any_strides"))
    std::tie(tokens.codes, tokens.gatheredRows) = std::tie(table, rows);
  std::tie(tokens.scaleTable, tokens.gatheredScaleRows) = gatheredRowsOf(program, tokens.scaleValue);
  for (Operand* operand : {&problem.tokens, &problem.weights}) {
    FailureOr<Prologue> prologue =
        Prologue::find(problem.op, operand->codes ? Value() : operand->codeValue,
                       operand->scales ? Value() : operand->scaleValue, operand == &problem.tokens);
    if (failed(prologue)) return failure();
    operand->prologue = std::move(*prologue);
  }
  return success();
}

void findStack(ProgramBuilder& program, Problem& problem) {
  Operand& weights = problem.weights;
  auto scaled = dyn_cast<fuse::ScaledMatmulOp>(*problem.op);
  const int64_t rows = scaled ? problem.n / static_cast<int64_t>(scaled.getBStacked()) : problem.n;
  if (rows == problem.n || rows % weights.blockRows == 0) return;
  weights.stackedRows = rows;
  weights.stackGap = program.i32(weights.blockRows - rows % weights.blockRows);
  if (const std::optional<int64_t> joint = weights.scales ? weights.scales->jointScaleRows() : std::nullopt)
    weights.stackGap =
        program.select(program.equal(program.storedShape(*weights.scales).end()[-2], *joint), 0, weights.stackGap);
}

void findNeighbours(const ProgramBuilder& program, Problem& problem) {
  const std::optional<StageInfo> stage = StageInfo::of(program.kernel());
  if (!stage || !problem.grouping || !program.target().hasDependentLaunch()) return;
  problem.followsGrouping = stage->stored.get(problem.grouping->name) && !problem.grouping->has("constant") &&
                            isa<BlockArgument>(problem.weights.codeValue);
  problem.ownProgress = StageProgress::ownPort(program);
  problem.earlierProgress = StageProgress::earlierPort(program);
  problem.reportsColumns = stage->reportsColumns;
}

LogicalResult verifyOperand(const ProgramBuilder& program, const Operand& operand) {
  auto error = [&] { return emitError(program.getLoc()) << operand.name << ": "; };
  if ((operand.codes && (operand.codes->isOptional() || operand.codes->storage() != fuse::Storage::Strided)) ||
      (operand.scales && operand.scales->isOptional()))
    return error() << "an operand and its scales cannot be optional, and only scales have a `storage`";
  return success();
}

SmallVector<const InstructionPlanner*> instructionsOf(const Target& target) {
  SmallVector<const InstructionPlanner*> planners;
  for (const StringRef atom : target.atoms)
    for (const MmaInstruction& instruction : MmaInstruction::all())
      if (instruction.atom == atom) planners.push_back(&instruction.planner());
  return planners;
}

/// The target's first instruction that takes the operands. If none does, each says why.
LogicalResult chooseInstruction(const ProgramBuilder& program, Problem& problem) {
  const bool emulates = program.target().sm == 90 && program.pinned("emulate_sm120").value_or(0) != 0;
  problem.target = emulates ? *Target::find("sm_120a") : program.target();
  if (const auto changes = program.kernel()->getAttrOfType<DictionaryAttr>(Card::kAttribute);
      changes && changes.getAs<StringAttr>("arch") == StringAttr::get(changes.getContext(), problem.target.name)) {
    const std::optional<Card> card = problem.target.card.with(changes);
    if (!card)
      return emitError(program.getLoc()) << "a card has 1 to " << Card::kMostSms << " `sms`, its " << Card::kValidRates;
    problem.target.card = *card;
  }
  SmallVector<std::string> reasons;
  for (const InstructionPlanner* instruction : instructionsOf(problem.target)) {
    problem.instruction = instruction;
    llvm::Error error = instruction->checkFormats(problem, emulates ? "emulate_sm120" : problem.target.name);
    if (!error) {
      if (const Type type = instruction->decodedWeights(problem)) problem.weights.decodedType = type;
      return success();
    }
    reasons.push_back(llvm::toString(std::move(error)));
  }
  return emitError(program.getLoc()) << llvm::join(reasons, "; ");
}

/// The slices along its columns that `value` is used through, or itself if it has any other use.
SmallVector<ColumnSource> sourcesOf(Value value) {
  SmallVector<ColumnSource> sources;
  for (Operation* user : value.getUsers()) {
    auto slice = dyn_cast<fuse::SliceOp>(user);
    if (!slice || slice.getDimAttr().getInt() != rowRank(value)) return {{value}};
    sources.push_back({slice, slice.getOffsetAttr().getInt()});
  }
  return sources;
}

/// The even and the odd columns of `value`, if it is used through nothing else.
SmallVector<ColumnSource> alternateSourcesOf(Value value) {
  const int64_t width = shapeOf(value).back() / 2;
  SmallVector<ColumnSource> sources;
  for (Operation* pairs : value.getUsers()) {
    if (!isa<fuse::ReshapeOp>(pairs) || rowShape(pairs->getResult(0)) != ArrayRef<int64_t>{width, 2}) return {};
    for (Operation* user : pairs->getUsers()) {
      auto one = dyn_cast<fuse::SliceOp>(user);
      if (!one || rowShape(one) != ArrayRef<int64_t>{width, 1}) return {};
      for (Operation* flat : one->getUsers()) {
        if (!isa<fuse::ReshapeOp>(flat) || rowShape(flat->getResult(0)) != ArrayRef(width)) return {};
        sources.push_back({flat->getResult(0), one.getOffsetAttr().getInt() * width});
      }
    }
  }
  return sources;
}

/// The loaders of other operands take neighbouring rows.
bool canLoadAlternateRows(const Problem& problem) {
  return problem.weights.codes && (!problem.isScaled() || problem.canRebiasWeights()) &&
         llvm::all_of(problem.factors, [](const WeightFactor& factor) { return factor.table.blockRows == 1; });
}

void findSources(Problem& problem) {
  const Value product = problem.op.getProduct();
  if (canLoadAlternateRows(problem)) problem.sources = alternateSourcesOf(product);
  problem.interleavesBands = !problem.sources.empty();
  if (problem.interleavesBands) {
    problem.bands = 2;
    return;
  }
  problem.sources = sourcesOf(product);
  const int64_t width = problem.sources.empty() ? problem.n : shapeOf(problem.sources.front().value).back();
  auto isBand = [&](const ColumnSource& s) { return shapeOf(s.value).back() == width && s.origin % width == 0; };
  if (problem.sources.empty() || problem.n % width != 0 || !llvm::all_of(problem.sources, isBand))
    problem.sources = {{product}};
  problem.bands = problem.n / shapeOf(problem.sources.front().value).back();
}

/// Counts the inputs that the epilogue holds tiles of. A table with a row for each group has one row in a tile.
void countInputs(const LoopAxes& axes, Problem& problem) {
  for (const Value value : axes.values()) {
    Operation* op = value.getDefiningOp();
    problem.reduces |= isa_and_present<fuse::ReduceOp, fuse::TopKOp, fuse::TopKMaskOp, fuse::TakeOp, fuse::ScanOp>(op);
    if (op) continue;
    for (const Use& use : axes.usesOf(value)) {
      const auto isOfToken = [&](const DimAxis& dim) {
        auto gather = dyn_cast_if_present<fuse::GatherOp>(dim.cause);
        return dim.axis == LoopAxis::Row || (gather && gather.getIndices() != problem.op.getGroups());
      };
      if (elementsOf(use) > 1) ++(llvm::any_of(use, isOfToken) ? problem.elementInputs : problem.columnInputs);
    }
  }
}

/// The value that an op of the epilogue may pass through shared memory, and whether it can stay in threads that hold
/// whole rows of fragments.
std::pair<Value, bool> movedBy(Operation* op) {
  constexpr int64_t kFragmentColumns = 8;
  const auto isAligned = [](Value value) {
    return fuse::rankOf(value) > 0 && shapeOf(value).back() % kFragmentColumns == 0;
  };
  // A thread has both of a pair.
  const auto isPairs = [](Value value) {
    return fuse::rankOf(value) > 0 && llvm::is_contained({1, 2}, shapeOf(value).back());
  };
  if (isa<fuse::ConcatOp>(op)) return {op->getResult(0), llvm::all_of(op->getOperands(), isAligned)};
  if (isa<fuse::TakeOp, fuse::TransposeOp, fuse::ScanOp>(op)) return {op->getOperand(0), false};
  if (auto broadcast = dyn_cast<fuse::BroadcastOp>(op); broadcast && rowRank(broadcast.getSource()) > 0)
    return {broadcast.getSource(), false};
  if (auto reshape = dyn_cast<fuse::ReshapeOp>(op);
      reshape && rowShape(reshape).size() > 1 && !isAligned(reshape) && !isPairs(reshape))
    return {reshape, false};
  auto slice = dyn_cast<fuse::SliceOp>(op);
  if (!slice || isReadInPlace(op) || (slice.getOffset() == 0 && rowShape(slice).size() == 1)) return {};
  const Value whole = slice.getSource();
  return {whole, isPairs(whole) || (isAligned(slice) && isAligned(whole) && slice.getOffset() % kFragmentColumns == 0)};
}

/// A row of a table for each group, such as a bias, is the same for all tokens of a tile.
bool isOfGroup(Value value, const Problem& problem) {
  Operation* op = value.getDefiningOp();
  if (auto gather = dyn_cast_if_present<fuse::GatherOp>(op))
    return gather.getIndices() == fuse::ProductOp(problem.op).getGroups();
  return isa_and_present<fuse::ReshapeOp, fuse::SliceOp, fuse::ConvertOp>(op) && isOfGroup(op->getOperand(0), problem);
}

void countMoves(const LoopAxes& axes, Problem& problem) {
  for (const Value value : axes.values()) {
    const auto [moved, staysInThread] =
        value.getDefiningOp() && !axes.isGiven(value) ? movedBy(value.getDefiningOp()) : std::pair<Value, bool>();
    if (!moved || isOfGroup(moved, problem)) continue;
    // What is much narrower than the product, as a reduction's results are, has room among those.
    const int64_t bytes = static_cast<int64_t>(llvm::divideNearest(
        ShapedType::getNumElements(rowShape(moved)) * std::max<int64_t>(fuse::elementBits(moved.getType()), 32),
        8 * problem.bandWidth()));
    problem.movedBytes += bytes;
    if (!staysInThread) problem.misalignedBytes += bytes;
  }
}

/// No tile has more than 256 columns, in steps of 8.
LogicalResult verifyTileHoldsStrip(const ProgramBuilder& program, const LoopAxes& axes, const Problem& problem) {
  if (problem.stripWidth <= kWidestTile && (!problem.split || std::lcm<int64_t>(problem.stripWidth, 8) <= kWidestTile))
    return success();
  const Value product = fuse::ProductOp(problem.op).getProduct();
  const std::string need = llvm::formatv("needs {0} columns together, which fits no tile of", problem.stripWidth);
  for (const Value value : axes.values())
    if (Operation* op = value.getDefiningOp();
        op && !axes.isGiven(value) && (needsWholeLine(op) || isa<fuse::ConcatOp>(op)))
      return refuseBeside(op, need, product);
  for (const Value output : program.outputValues())
    if (Operation* op = output.getDefiningOp();
        op && rowShape(Destination::of(output).value) != ArrayRef(problem.bandWidth()))
      return refuseBeside(op, "has rows of another width, which cannot be cut into the tiles of", product);
  return success();
}

void analyseAliases(ArrayRef<Overwrite> overwrites, Problem& problem) {
  problem.updatesInPlace = !overwrites.empty();
  problem.overwritesSharedInput = worstHazard(overwrites) >= Hazard::SameBlock;
  llvm::copy_if(overwrites, std::back_inserter(problem.aliasesAcrossTiles),
                [](const Overwrite& each) { return each.hazard >= Hazard::OtherColumns; });
}

LogicalResult analyseEpilogue(ProgramBuilder& program, Problem& problem) {
  const auto bands = llvm::map_to_vector(problem.sources, [](const ColumnSource& source) { return source.value; });
  SmallVector<Value> given = bands;
  given.push_back(problem.op.getGroups());
  const auto axesWith = [&](LoopAxis columns) {
    const auto rootOf = [&](Value value) {
      return LoopAxes::Root{value, rowUse(Destination::of(value).value, columns)};
    };
    // A tile has strips of the product even if no output uses it.
    SmallVector<LoopAxes::Root> roots = llvm::map_to_vector(program.outputValues(), rootOf);
    roots.push_back(rootOf(bands.front()));
    return LoopAxes(roots, given);
  };
  LoopAxes axes = axesWith(LoopAxis::Column);
  problem.split = ColumnSplit::find(axes, bands);
  const LoopAxis columns = problem.split ? LoopAxis::Column : LoopAxis::Whole;
  if (!problem.split) axes = axesWith(columns);
  if (failed(verifyTileable(axes, given))) return failure();
  problem.stripWidth = problem.split ? problem.split->columnsPerStrip(given.front()) : problem.bandWidth();
  if (failed(verifyTileHoldsStrip(program, axes, problem))) return failure();
  countInputs(axes, problem);
  countMoves(axes, problem);
  analyseAliases(findOverwrites(
                     program.ports(), axes, [&](Value value) { return rowUse(value, columns); },
                     problem.split ? ArrayRef(columns) : ArrayRef<LoopAxis>()),
                 problem);
  // A cut can make every call in place safe.
  if (program.kernel().getAutoStages() && failed(verifyOverwrites(program.kernel(), problem.aliasesAcrossTiles)))
    return failure();

  for (const fuse::Port& port : program.ports()) {
    if (!port.isOutput) continue;
    if (failed(verifyHasRowsOf(program.sizes(), port, problem.op.getProduct()))) return failure();
    const Value stored = Destination::of(port.value).value;
    if (problem.split && !rowShape(stored).empty()) {
      const int64_t strips = llvm::divideCeilSigned(rowShape(stored).front(), problem.split->columnsPerStrip(stored));
      problem.outputWidth = std::max(problem.outputWidth, strips * problem.stripWidth);
    }
    const int64_t bits = fuse::elementBits(port.type);
    problem.outputRowBytes += ShapedType::getNumElements(rowShape(stored)) * bits / 8;
    if (!problem.mainOutput && stored == port.value && shapeOf(port.type) == shapeOf(given.front()) &&
        !port.isOptional() && !port.has("any_strides") && port.storage() == fuse::Storage::Strided && bits >= 8 &&
        bits <= 32 && problem.bandWidth() * bits % 128 == 0)
      problem.mainOutput = &port;
  }
  return success();
}

}  // namespace

Value Operand::scaleRow(fuse::Builder& b, Value row) const {
  if (stackedRows != 0) row = b.add(row, b.mul(b.divUnsigned(row, stackedRows), stackGap));
  return b.divUnsigned(row, blockRows);
}

FailureOr<Problem> Problem::find(ProgramBuilder& program, fuse::ProductOp op) {
  const ArrayRef<int64_t> shape = shapeOf(op.getB());
  Problem problem{.op = op,
                  .layout = op.getLayout(),
                  .n = shape[shape.size() - 2],
                  .k = shape.back(),
                  .groups = shape.size() > 2 ? shape.front() : 1,
                  .tokens = operandOf(program, "a", op.getA(), {}, 1, 0),
                  .weights = operandOf(program, "b", op.getB(), {}, 1, 0),
                  .grouping = op.getGrouping() ? &program.inputPort(op.getGrouping()) : nullptr,
                  .batchInvariant = program.kernel().getBatchInvariant()};
  if (auto scaled = dyn_cast<fuse::ScaledMatmulOp>(*op)) {
    problem.tokens = operandOf(program, "a", op.getA(), scaled.getAScale(), 1, scaled.getABlockAttr().getInt());
    problem.weights =
        operandOf(program, "b", op.getB(), scaled.getBScale(), scaled.getBBlock()[0], scaled.getBBlock()[1]);
  }
  findDequantiser(program, problem);
  findNeighbours(program, problem);
  if (auto names = op->getAttrOfType<DictionaryAttr>("names"))
    for (auto [key, operand] : {std::pair("a", &problem.tokens), std::pair("b", &problem.weights)})
      if (auto name = names.getAs<StringAttr>(key)) operand->name = name;
  if (problem.k % 32 != 0 || std::max({problem.n, problem.k, problem.groups}) > 1 << 24)
    return op.emitOpError() << "needs k to be a multiple of 32, and no size of b above 2^24, but has "
                            << op.getB().getType();
  if (failed(verifyOperand(program, problem.tokens)) || failed(verifyOperand(program, problem.weights)) ||
      failed(chooseInstruction(program, problem)) || failed(findPrologues(program, problem)))
    return failure();
  findSources(problem);
  if (failed(analyseEpilogue(program, problem))) return failure();
  findStack(program, problem);
  problem.requantisedWeights = findRequantisedWeights(program, problem);
  return problem;
}

int64_t Problem::sumDepth() const {
  auto depth = [](const Operand& operand) { return operand.blockK % kLongestSum == 0 ? kLongestSum : operand.blockK; };
  return std::min(depth(tokens), depth(weights));
}

bool Problem::hasConstantWeights() const {
  const auto isConstant = [](const fuse::Port* port) { return port && port->has("constant"); };
  return isConstant(weights.codes) && (!isScaled() || isConstant(weights.scales)) &&
         llvm::all_of(factors, [&](const WeightFactor& factor) { return isConstant(factor.table.scales); }) &&
         (!grouping || isConstant(grouping)) && tokens.prologue.statistics.empty();
}

Value Problem::weightRow(fuse::Builder& b, int64_t band, Value column) const {
  return interleavesBands ? b.add(b.mul(column, bands), band) : b.add(column, band * bandWidth());
}

bool Problem::canRebiasWeights() const {
  // Which sums are promoted together depends on the other rows of a tile.
  return isScaled() && weights.decodedType && weights.scales && weights.scalesByPowersOfTwo() &&
         weights.blockRows == 1 && weights.blockK == 32 && tokens.scaleType().isF32() &&
         tokens.blockK % kLongestSum == 0 && !batchInvariant;
}

Problem Problem::requantised() const {
  Problem other = *this;
  other.weights = requantisedWeights.value_or(weights);
  return other;
}

bool Problem::scalesWeightsLast() const { return isScaled() && weights.blockK == 0 && !hasExtremeScales(); }

Value rowsOf(ProgramBuilder& host, const Problem& problem) {
  return host.size(problem.tokens.codeValue, fuse::rankOf(problem.tokens.codeValue) - 2);
}

Value expectedRows(ProgramBuilder& host, const Problem& problem) {
  const Value rows = rowsOf(host, problem);
  const bool sharesRows = problem.layout == GroupLayout::Contiguous || problem.layout == GroupLayout::Offsets;
  Value guess = sharesRows ? host.ceilDiv(rows, problem.groups) : rows;
  if (problem.layout == GroupLayout::Contiguous) guess = host.max(guess, host.min(rows, kUsualGroupAlignment));
  const Value given = fuse::ProductOp(problem.op).getExpectedRows();
  if (!given) return guess;
  const Value hint = host.convert(host.scalar(host.inputPort(given)), host.getI64Type());
  return host.select(host.less(0, hint), host.min(hint, rows), guess);
}

int64_t Study::tokensAt(int64_t size) const {
  const Value codes = problem_.tokens.codeValue;
  const int64_t dim = fuse::rankOf(codes) - 2;
  const int64_t each = ShapedType::isDynamic(shapeOf(codes)[dim]) ? size * program_->sizes().nameOf(codes, dim).times
                                                                  : shapeOf(codes)[dim];
  return problem_.layout == GroupLayout::Masked ? each * problem_.groups : each;
}

std::unique_ptr<Study> Study::of(fuse::KernelOp kernel, const Target& target) {
  kernel.getContext()->loadDialect<tile::TileDialect>();
  std::unique_ptr<Study> study(new Study(kernel.getLoc()));
  kernel = kernel.clone();
  study->module_->push_back(kernel);
  canonicalize(kernel);
  FailureOr<fuse::SizeAnalysis> sizes = fuse::SizeAnalysis::run(kernel);
  if (failed(sizes)) return nullptr;
  study->program_ = std::make_unique<ProgramBuilder>(kernel, std::move(*sizes), target, study->symbols_);
  FailureOr<Problem> problem = Problem::find(*study->program_, *kernel.getOps<fuse::ProductOp>().begin());
  if (failed(problem)) return nullptr;
  study->problem_ = std::move(*problem);
  return study;
}

}  // namespace warpsmith::matmul
