#include "lowering/schedule/matmul/problem.h"

#include "lowering/schedule/matmul/targets/instruction_planner.h"
#include "lowering/schedule/schedules.h"
#include "lowering/tiling/tile_body.h"
#include "mlir/Analysis/SliceAnalysis.h"

namespace warpsmith::matmul {
namespace {

using fuse::shapeOf;

Operand operandOf(ProgramBuilder& program, Value codes, Value scales, int64_t blockRows, int64_t blockK) {
  return {program.inputPort(codes).name, &program.inputPort(codes), &program.inputPort(scales), blockRows,
          blockK >= shapeOf(codes).back() ? 0 : blockK};
}

void findStack(ProgramBuilder& program, Problem& problem) {
  Operand& weights = problem.weights;
  const int64_t rows = problem.n / problem.op.getBStacked();
  if (rows == problem.n || rows % weights.blockRows == 0) return;
  weights.stackedRows = rows;
  weights.stackGap = program.i32(weights.blockRows - rows % weights.blockRows);
  if (const std::optional<int64_t> joint = weights.scales->jointScaleRows())
    weights.stackGap =
        program.select(program.equal(program.storedShape(*weights.scales).end()[-2], *joint), 0, weights.stackGap);
}

LogicalResult verifyOperand(const ProgramBuilder& program, const Operand& operand) {
  auto error = [&] { return emitError(program.getLoc()) << operand.name << ": "; };
  if (operand.codes->isOptional() || operand.scales->isOptional() || operand.codes->storage() != fuse::Storage::Strided)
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
  SmallVector<std::string> reasons;
  for (const InstructionPlanner* instruction : instructionsOf(problem.target)) {
    problem.instruction = instruction;
    llvm::Error error = instruction->checkFormats(problem, emulates ? "emulate_sm120" : problem.target.name);
    if (!error) return success();
    reasons.push_back(llvm::toString(std::move(error)));
  }
  if (!reasons.empty()) return emitError(program.getLoc()) << llvm::join(reasons, "; ");
  for (const Target& target : Target::all())
    for (const InstructionPlanner* instruction : instructionsOf(target))
      reasons.push_back(llvm::formatv("{0} ({1})", target.name, instruction->codeNames()));
  return emitError(program.getLoc()) << "a block-scaled matmul needs " << llvm::join(reasons, " or ") << ", not "
                                     << problem.target.name;
}

/// The slices along its columns that `value` is used through, or itself if it has any other use.
SmallVector<ColumnSource> sourcesOf(Value value, const fuse::Port* table) {
  SmallVector<ColumnSource> sources;
  for (Operation* user : value.getUsers()) {
    auto slice = dyn_cast<fuse::SliceOp>(user);
    if (!slice || slice.getDimAttr().getInt() != rowRank(value)) return {{value, 0, table}};
    sources.push_back({slice, slice.getOffsetAttr().getInt(), table});
  }
  return sources;
}

LogicalResult findSources(ProgramBuilder& program, Problem& problem) {
  const Value product = problem.op.getProduct();
  problem.sources = sourcesOf(product, nullptr);
  const int64_t width = problem.sources.empty() ? problem.n : shapeOf(problem.sources.front().value).back();
  auto isBand = [&](const ColumnSource& s) { return shapeOf(s.value).back() == width && s.origin % width == 0; };
  if (problem.sources.empty() || problem.n % width != 0 || !llvm::all_of(problem.sources, isBand))
    problem.sources = {{product}};
  problem.bands = problem.n / shapeOf(problem.sources.front().value).back();

  for (Operation* user : problem.op.getGroups().getUsers()) {
    auto gather = dyn_cast<fuse::GatherOp>(user);
    if (!gather || !isa<BlockArgument>(gather.getTable()) || gather.getTable() == problem.op.getGroups() ||
        shapeOf(gather.getTable()).front() != problem.groups)
      return user->emitOpError()
             << "cannot take a matmul's groups: they serve to gather from an input with a row for each";
    problem.sources.append(sourcesOf(gather, &program.inputPort(gather.getTable())));
  }
  return success();
}

/// The epilogue works row by row, on values whose rows are the product's.
LogicalResult verifyEpilogueValue(ProgramBuilder& program, Problem& problem, Value value) {
  const Value product = problem.op.getProduct();
  Operation* op = value.getDefiningOp();
  if (op && !fuse::runsOnTiles(op) && !op->hasTrait<OpTrait::ConstantLike>())
    return op->emitOpError() << "cannot be part of a matmul's epilogue";
  if (auto dim = op ? op->getAttrOfType<IntegerAttr>("dim") : nullptr; dim && !isa<fuse::IotaOp>(op))
    if (dim.getInt() < rowRank(op->getOperand(0)))
      return op->emitOpError() << "works across rows, which run in different blocks";
  problem.reduces |= isa_and_present<fuse::ReduceOp, fuse::TopKOp, fuse::TopKMaskOp, fuse::TakeOp>(op);
  const int64_t rank = rowRank(value);
  if (rank == 0 || (shapeOf(value).take_front(rank) == shapeOf(product).drop_back() &&
                    program.sizes().nameOf(value, rank - 1) == program.sizes().nameOf(product, rank - 1)))
    return success();
  return emitError(value.getLoc()) << value.getType() << " has other rows than the product " << product.getType();
}

LogicalResult analyseEpilogue(ProgramBuilder& program, Problem& problem) {
  const auto given = llvm::map_to_vector(problem.sources, [](const ColumnSource& source) { return source.value; });
  SmallVector<Value> values = valuesBehind(program.kernel().getBody()->getTerminator()->getOperands(), given);
  for (const Value value : values)
    if (!llvm::is_contained(given, value) && failed(verifyEpilogueValue(program, problem, value))) return failure();
  for (const Value value : values) {
    const bool isTable =
        llvm::any_of(problem.sources, [&](const ColumnSource& s) { return s.table && s.value == value; });
    if ((inputOf(value) || isTable) && !rowShape(value).empty())
      ++(rowRank(value) > 0 && !isTable ? problem.elementInputs : problem.columnInputs);
  }
  values.push_back(given.front());
  problem.split = ColumnSplit::find(values, given);
  problem.stripWidth = problem.split ? problem.split->columnsPerStrip(given.front()) : problem.bandWidth();

  for (const fuse::Port& port : program.ports()) {
    if (!port.isOutput) continue;
    if (rowRank(port.value) == 0)
      return emitError(program.getLoc()) << "the output " << port.name << " needs the product's rows";
    if (problem.split && !rowShape(port.value).empty()) {
      const int64_t strips =
          llvm::divideCeilSigned(rowShape(port.value).front(), problem.split->columnsPerStrip(port.value));
      problem.outputWidth = std::max(problem.outputWidth, strips * problem.stripWidth);
    }
    const int64_t bits = fuse::elementBits(port.type);
    if (!problem.mainOutput && shapeOf(port.type) == shapeOf(given.front()) && !port.isOptional() &&
        !port.has("any_strides") && port.storage() == fuse::Storage::Strided && bits >= 8 && bits <= 32 &&
        problem.bandWidth() * bits % 128 == 0)
      problem.mainOutput = &port;
  }
  return success();
}

/// Tiles of other columns read the part of `input` that one tile's output would overwrite.
bool otherTilesRead(const Problem& problem, Value input) {
  return llvm::any_of(input.getUsers(), [&](Operation* user) {
    if (isa<fuse::ScaledMatmulOp>(user)) return true;
    auto slice = dyn_cast<fuse::SliceOp>(user);
    return problem.split && (rowShape(input).empty() || (slice && asInputSlice(slice)));
  });
}

/// Each element of `input` counts only for the same element of the only output, whose store waits for its load.
bool feedsOnlyItsOwnPlace(Value input) {
  SetVector<Operation*> users;
  getForwardSlice(input, &users);
  return llvm::all_of(users, [](Operation* user) {
    return isa<fuse::ReturnOp>(user) ? user->getNumOperands() == 1 : fuse::isElementwise(user);
  });
}

void analyseAliases(ProgramBuilder& program, Problem& problem) {
  for (const fuse::Port& output : program.ports()) {
    for (const fuse::Port& input : program.ports()) {
      if (!output.mayOverwrite(input)) continue;
      if (otherTilesRead(problem, input.value)) problem.aliasesAcrossTiles.push_back({&output, &input});
      problem.updatesInPlace = true;
      problem.overwritesSharedInput |= !feedsOnlyItsOwnPlace(input.value);
    }
  }
}

}  // namespace

Value Operand::scaleRow(fuse::Builder& b, Value row) const {
  if (stackedRows != 0) row = b.add(row, b.mul(b.divUnsigned(row, stackedRows), stackGap));
  return b.divUnsigned(row, blockRows);
}

FailureOr<Problem> Problem::find(ProgramBuilder& program, fuse::ScaledMatmulOp op) {
  const ArrayRef<int64_t> shape = shapeOf(op.getB());
  Problem problem{.op = op,
                  .layout = op.getLayout(),
                  .n = shape[shape.size() - 2],
                  .k = shape.back(),
                  .groups = shape.size() > 2 ? shape.front() : 1,
                  .tokens = operandOf(program, op.getA(), op.getAScale(), 1, op.getABlockAttr().getInt()),
                  .weights = operandOf(program, op.getB(), op.getBScale(), op.getBBlock()[0], op.getBBlock()[1]),
                  .grouping = op.getGrouping() ? &program.inputPort(op.getGrouping()) : nullptr,
                  .batchInvariant = program.kernel().getBatchInvariant()};
  if (auto names = op->getAttrOfType<DictionaryAttr>("names"))
    for (auto [key, operand] : {std::pair("a", &problem.tokens), std::pair("b", &problem.weights)})
      if (auto name = names.getAs<StringAttr>(key)) operand->name = name;
  if (problem.k % 32 != 0 || std::max({problem.n, problem.k, problem.groups}) > 1 << 24)
    return op.emitOpError() << "needs k to be a multiple of 32, and no size of b above 2^24, but has "
                            << op.getB().getType();
  if (failed(verifyOperand(program, problem.tokens)) || failed(verifyOperand(program, problem.weights)) ||
      failed(chooseInstruction(program, problem)) || failed(findSources(program, problem)) ||
      failed(analyseEpilogue(program, problem)))
    return failure();
  findStack(program, problem);
  analyseAliases(program, problem);
  return problem;
}

int64_t Problem::sumDepth() const {
  auto depth = [](const Operand& operand) { return operand.blockK % kLongestSum == 0 ? kLongestSum : operand.blockK; };
  return std::min(depth(tokens), depth(weights));
}

bool Problem::scalesWeightsLast() const { return weights.blockK == 0 && !hasExtremeScales(); }

LogicalResult withProblem(fuse::KernelOp kernel, const Target& target,
                          function_ref<LogicalResult(const ProgramBuilder&, const Problem&)> use) {
  kernel.getContext()->loadDialect<tile::TileDialect>();
  OwningOpRef<ModuleOp> module = ModuleOp::create(kernel.getLoc());
  kernel = kernel.clone();
  module->push_back(kernel);
  hoistSlicesOfProduct(kernel);
  FailureOr<fuse::SizeAnalysis> sizes = fuse::SizeAnalysis::run(kernel);
  if (failed(sizes)) return failure();
  SymbolTable symbols(*module);
  ProgramBuilder program(kernel, std::move(*sizes), target, symbols);
  const FailureOr<Problem> problem = Problem::find(program, *kernel.getOps<fuse::ScaledMatmulOp>().begin());
  return failed(problem) ? failure() : use(program, *problem);
}

}  // namespace warpsmith::matmul
