#include "lowering/schedule/matmul/loaders/scales.h"

#include <numeric>

#include "lowering/schedule/matmul/loaders/operand_tiler.h"

namespace warpsmith::matmul {
namespace {

constexpr int64_t kVectorBytes = 16;
/// Each scale that is loaded alone has a 64-bit address in registers.
constexpr int64_t kSlowScales = 4 * tile::kLanes;

ScaleGrid gridOf(const Operand& operand, const Plan& plan, int64_t tileRows, int64_t rows) {
  const int64_t depth = std::gcd(operand.blockK, plan.tileK);
  return {rows, depth, {tileRows / rows, plan.tileK / depth}};
}

struct ScalePlace {
  /// The tile's first row in the operand, and how many of its rows exist.
  Value group, first, rows, k;
  /// The operand's rows from one of the tile to the next.
  int64_t rowStep = 1;
  /// If not null, nothing is loaded unless it holds.
  Value isWanted;
  tile::Access access = tile::Access::Plain;
};

/// Each `width` of columns is a dimension of its own.
Window scaleWindow(const Context& c, const Operand& operand, const ScaleGrid& grid, const ScalePlace& place,
                   int64_t width) {
  fuse::Builder& b = c.b;
  const SmallVector<int64_t> shape = {grid.shape[0], grid.shape[1] / width};
  auto along = [&](int64_t dim, int64_t step) { return b.mul(b.iota(shape, dim, b.getI32Type()), step); };
  auto subscript = [&](int64_t dim, Value start, int64_t step, int64_t block) -> Subscript {
    if (block == 0) return {};
    auto blockOf = [&](Value at) { return c.i64(dim == 0 ? operand.scaleRow(b, at) : b.divUnsigned(at, block)); };
    if (shape[dim] == 1 || step == block) return {dim, blockOf(start)};
    if (block == 1 && dim == 0) return {.tileDim = dim, .index = blockOf(start), .step = step};
    return {.index = blockOf(b.add(along(dim, step), start))};
  };
  Window window{.shape = shape, .mask = b.less(along(0, grid.rows), place.rows)};
  const bool spansStages = grid.shape[1] * grid.depth > c.plan.tileK;
  if (operand.blockK != 0 && (spansStages || c.overrunsK()))
    window.mask = b.both(window.mask, b.less(along(1, grid.depth * width), b.sub(c.problem.k, place.k)));
  if (fuse::rankOf(operand.scaleValue) == 3) window.subscripts.push_back({.index = c.i64(place.group)});
  window.subscripts.append({subscript(0, place.first, grid.rows * place.rowStep, operand.blockRows),
                            subscript(1, place.k, grid.depth * width, operand.blockK)});
  if (width > 1) {
    window.shape.push_back(width);
    window.subscripts.back().tileDim = 2;
    window.wordBytes = width * fuse::elementBits(operand.scaleValue.getType()) / 8;
  }
  return window;
}

/// The layout in which a warp loads a grid, `width` neighbours at a time.
tile::Layout layoutOf(const ScaleGrid& grid, int64_t width) {
  return defaultLayout(grid.shape, {tile::kLanes, std::min(grid.shape[1] / width, tile::kLanes), width});
}

Scales evaluateScales(const Context& c, const Operand& operand, OperandTiler& tiler, const ScaleGrid& grid,
                      const ScalePlace& place) {
  return {c.laidOut(tiler.scales(place.k, grid.depth, grid.shape[1]), layoutOf(grid, 1)),
          c.laidOut(scaleWindow(c, operand, grid, place, 1).mask, layoutOf(grid, 1))};
}

/// The columns of the grid are neighbours in memory only if each is a whole block. One row has a lane for each.
int64_t runWidth(const Operand& table, const ScaleGrid& grid, int64_t most) {
  if (grid.depth != table.blockK || grid.shape[0] == 1) return 1;
  return std::gcd(std::gcd(grid.shape[1], fuse::shapeOf(table.scales->type).back()), most);
}

int64_t vectorWidth(const Operand& table, const ScaleGrid& grid) {
  const bool isStrided = table.scales->storage() == fuse::Storage::Strided;
  return runWidth(table, grid, isStrided ? 8 * kVectorBytes / fuse::elementBits(table.scales->type) : kScalesInWord);
}

/// Each row has whole words of bytes in a stage, which are neighbours in a plain table.
bool isOfWords(const Operand& table, const ScaleGrid& grid) {
  return fuse::elementBits(table.scales->type) == 8 && table.scales->storage() == fuse::Storage::Strided &&
         table.blockRows == 1 && grid.depth == table.blockK && grid.shape[1] % kScalesInWord == 0;
}

/// In the layout for runs of `width`, of which each load takes `together`.
Value loadRuns(const Context& c, const Operand& operand, const ScaleGrid& grid, const ScalePlace& place, int64_t width,
               int64_t together) {
  Window window = scaleWindow(c, operand, grid, place, together);
  window.mask = c.b.both(window.mask, place.isWanted);
  window.access = place.access;
  const Value loaded = TensorAccess(c.host, TensorAccess::Strides::Any).load(c.b, *operand.scales, window);
  return c.laidOut(c.b.reshape(loaded, grid.shape), layoutOf(grid, width));
}

/// Rows of weights are long, and are read a little at a time: they go by words where they can.
Scales loadScales(const Context& c, const Operand& operand, const ScaleGrid& grid, const ScalePlace& place) {
  fuse::Builder& b = c.b;
  const bool hasWords = &operand != &c.problem.tokens && fuse::elementBits(operand.scales->type) == 8;
  const int64_t width = hasWords ? runWidth(operand, grid, kScalesInWord) : 1;
  auto load = [&](int64_t together) { return Values{loadRuns(c, operand, grid, place, width, together)}; };
  const Values values = width == 1 || operand.scales->storage() == fuse::Storage::PackedI32
                            ? load(width)
                            : branch(
                                  b, b.equal(wordFault(c.host, *operand.scales, width), 0), [&] { return load(width); },
                                  [&] { return load(1); });
  return {values.front(), c.laidOut(scaleWindow(c, operand, grid, place, 1).mask, layoutOf(grid, width))};
}

ScalePlace weightPlace(const Context& c, const WorkItem& item, int64_t band, Value k) {
  const int64_t width = c.problem.bandWidth();
  const bool hasTail = width % c.plan.weights() != 0 || c.plan.multicast == Multicast::Tokens;
  const Value rows = hasTail ? c.b.sub(width, item.column) : c.b.i32(c.plan.weights());
  return {item.group, c.problem.weightRow(c.b, band, item.column), rows, k, c.problem.weightRowStep()};
}

ScalePlace factorPlace(const Context& c, const WorkItem& item, int64_t band, Value k, Value isWanted) {
  ScalePlace place = weightPlace(c, item, band, k);
  place.isWanted = isWanted;
  place.access = tile::Access::Piecewise;
  return place;
}

}  // namespace

ScaleGrid ScaleGrid::ofTokens(const Problem& problem, const Plan& plan) {
  return gridOf(problem.tokens, plan, plan.tokens(), 1);
}

ScaleGrid ScaleGrid::ofWeights(const Problem& problem, const Plan& plan, const Operand& table) {
  // The most rows, as a power of two, that no edge of a block, a tile or a band runs through.
  int64_t rows = std::gcd(std::gcd(table.blockRows, plan.weights()), 256);
  if (plan.bands > 1) rows = std::gcd(rows, problem.bandWidth());
  rows = std::gcd(rows, table.stackedRows);
  // A read adds a thread's row to a pass's, which must not carry.
  const int64_t pass = plan.swapped ? plan.passM() : 8;
  if (!llvm::isPowerOf2_64(pass)) rows = std::gcd(rows, pass);
  return gridOf(table, plan, plan.weights(), rows);
}

std::shared_ptr<OperandTiler> tilerOfTokenScales(const Context& c, const WorkItem& item) {
  if (c.problem.tokens.scales || c.problem.tokens.prologue.chunksScales) return nullptr;
  auto tiler = std::make_shared<OperandTiler>(c, item, c.b.i32(0), c.plan.tokens());
  tiler->loadIndicesOfScales();
  return tiler;
}

Scales loadTokenScales(const Context& c, const WorkItem& item, Value k, OperandTiler* tiler) {
  const ScaleGrid grid = ScaleGrid::ofTokens(c.problem, c.plan);
  const ScalePlace place = {item.group, item.row, item.rows, k};
  return tiler ? evaluateScales(c, c.problem.tokens, *tiler, grid, place)
               : loadScales(c, c.problem.tokens, grid, place);
}

Scales loadWeightScales(const Context& c, const ScaleGrid& grid, const WorkItem& item, int64_t band, Value k) {
  fuse::Builder& b = c.b;
  const Operand& weights = c.problem.weights;
  const ScalePlace place = weightPlace(c, item, band, k);
  if (weights.scales) return loadScales(c, weights, grid, place);
  const Value ahead = b.mul(b.iota({grid.shape[0]}, 0, b.getI32Type()), grid.rows);
  OperandTiler tiler(c, weights, item.group, weights.scaleRow(b, b.add(ahead, place.first)), b.less(ahead, place.rows));
  return evaluateScales(c, weights, tiler, grid, place);
}

FactorTable::FactorTable(const Context& context, const Operand& table, std::optional<int64_t> rows)
    : c_(&context),
      table_(&table),
      grid_(ScaleGrid::ofWeights(context.problem, context.plan, table)),
      width_(vectorWidth(table, grid_)) {
  if (rows) grid_.shape[0] = *rows / grid_.rows;
}

int64_t FactorTable::registers(const Problem& problem, const Plan& plan, const Operand& table) {
  const ScaleGrid grid = ScaleGrid::ofWeights(problem, plan, table);
  const int64_t ofLane = llvm::divideCeilSigned(plan.bands * grid.count(), tile::kLanes);
  // A short load takes a whole register, and an address.
  const int64_t width = vectorWidth(table, grid);
  const bool isShort = width * fuse::elementBits(table.scales->type) < (isOfWords(table, grid) ? 16 : 32);
  return isShort ? ofLane : 2 * ofLane / 3;
}

Value FactorTable::takesVectors() const {
  return width_ == 1 ? c_->b.truth(true) : c_->b.equal(wordFault(c_->host, *table_->scales, width_), 0);
}

tile::Layout withParts(const tile::Layout& words, int64_t count) {
  SmallVector<tile::Factor> factors = {{tile::Axis::Register, count, 2}};
  llvm::append_range(factors, words.factors());
  return tile::Layout(factors);
}

FactorTable::Load FactorTable::startEntries(const WorkItem& item, int64_t band, Value k) const {
  if (hasShortLoads())
    return [*this, words = startWords(item, band, k)]() -> Value {
      const Type entries = tile::withLayout(RankedTensorType::get(grid_.shape, table_->scaleType()), entryLayout());
      return tile::UnpackOp::create(c_->b, entries, words());
    };
  const ScalePlace place = factorPlace(*c_, item, band, k, takesVectors());
  return [entries = loadRuns(*c_, *table_, grid_, place, width_, width_)] { return entries; };
}

bool FactorTable::hasShortLoads() const { return isOfWords(*table_, grid_) && width_ < kScalesInWord; }

tile::Layout FactorTable::wordLayout() const {
  ScaleGrid words = grid_;
  words.shape[1] /= kScalesInWord;
  return layoutOf(words, llvm::divideCeilSigned(width_, kScalesInWord));
}

/// The parts of each word lie along the last dimension, the lowest first.
Value FactorTable::join(Value parts) const {
  fuse::Builder& b = c_->b;
  const ArrayRef<int64_t> shape = fuse::shapeOf(parts);
  const Value shifts = b.mul(b.iota(shape, 2, b.getI32Type()), 32 / shape.back());
  const Value placed = b.shiftLeft(b.zeroExtend(parts, b.getI32Type()), shifts);
  return c_->laidOut(b.reduce(fuse::Combiner::Add, inLayout(b, placed, withParts(wordLayout(), shape.back()))),
                     wordLayout());
}

/// With no mask and constant strides, a load is one instruction and not eight.
Value FactorTable::loadInnerParts(const WorkItem& item, int64_t band, Value k) const {
  fuse::Builder& b = c_->b;
  const fuse::Port& port = *table_->scales;
  const int64_t rowBytes = fuse::shapeOf(port.type).back();
  const Value row = c_->problem.weightRow(b, band, item.column);
  Value first = b.add(b.mul(c_->i64(row), rowBytes), c_->i64(b.divUnsigned(k, table_->blockK)));
  if (fuse::rankOf(port.value) == 3) first = b.add(first, b.mul(c_->i64(item.group), c_->host.strideBytes(port, 0)));
  const auto type = RankedTensorType::get({grid_.shape[0], grid_.shape[1] / width_}, b.getIntegerType(8 * width_));
  const Value parts = tile::LoadOp::create(b, type, b.add(c_->host.address(port), first), ValueRange(),
                                           ArrayRef<int64_t>{rowBytes * c_->problem.weightRowStep(), width_}, Value(),
                                           Value(), width_, tile::Access::Piecewise);
  return b.zeroExtend(b.split(parts, kScalesInWord / width_), b.getI32Type());
}

Value FactorTable::partsOf(Value words) const {
  fuse::Builder& b = c_->b;
  const ArrayRef<int64_t> shape = fuse::shapeOf(words);
  const Value shifts = b.mul(b.iota({shape[0], shape[1], kScalesInWord / width_}, 2, b.getI32Type()), 8 * width_);
  return b.bitAnd(b.shiftRightUnsigned(hideLayout(b, words), shifts), llvm::maxUIntN(8 * width_));
}

FactorTable::Load FactorTable::startWords(const WorkItem& item, int64_t band, Value k,
                                          function_ref<Value(Value, Value)> filled) const {
  fuse::Builder& b = c_->b;
  const ScalePlace place = factorPlace(*c_, item, band, k, takesVectors());
  const auto withMasks = [&] {
    const Value entries = loadRuns(*c_, *table_, grid_, place, std::max(width_, kScalesInWord), width_);
    const Value bytes = inLayout(b, b.split(hideLayout(b, Scales{entries}.bytes(b)), kScalesInWord),
                                 withParts(wordLayout(), kScalesInWord));
    if (!filled) return join(bytes);
    return join(filled(bytes, b.split(scaleWindow(*c_, *table_, grid_, place, 1).mask, kScalesInWord)));
  };
  if (!isOfWords(*table_, grid_) || width_ > kScalesInWord) return [words = withMasks()] { return words; };
  ProgramBuilder& host = c_->host;
  const fuse::Port& port = *table_->scales;
  const int64_t last = fuse::rankOf(port.value) - 1;
  const Value gaps = host.bitOr(host.sub(host.strideBytes(port, last - 1), fuse::shapeOf(port.type).back()),
                                host.sub(host.strideBytes(port, last), 1));
  const Value isInside =
      b.both(b.lessEqual(grid_.shape[0], place.rows), b.lessEqual(k, c_->problem.k - c_->plan.tileK));
  const tile::Layout layout = withParts(wordLayout(), kScalesInWord / width_);
  const auto inner = [&] { return Values{c_->laidOut(loadInnerParts(item, band, k), layout)}; };
  const auto atEdge = [&] {
    if (c_->plan.sparesRegisters) tile::PinThreadOp::create(b);
    return Values{c_->laidOut(partsOf(withMasks()), layout)};
  };
  const Value parts = branch(b, b.both(b.both(place.isWanted, b.equal(gaps, 0)), isInside), inner, atEdge).front();
  return [*this, parts] { return join(hideLayout(c_->b, parts)); };
}

tile::Layout FactorTable::entryLayout() const { return layoutOf(grid_, std::max(width_, kScalesInWord)); }

void FactorTable::stageSlowly(const WorkItem& item, int64_t band, Value k, function_ref<Value(Value)> staged,
                              Value buffer, int64_t firstRow) const {
  fuse::Builder& b = c_->b;
  ScaleGrid piece = grid_;
  piece.shape[0] = std::gcd(grid_.shape[0], std::max<int64_t>(kSlowScales / grid_.shape[1], 1));
  const ScalePlace whole = weightPlace(*c_, item, band, k);
  rolledLoop(b, grid_.shape[0] / piece.shape[0], {}, [&](Value index, ValueRange /*carried*/) {
    const Value down = b.mul(index, piece.shape[0]);
    ScalePlace place = whole;
    place.first = b.add(whole.first, b.mul(down, grid_.rows * whole.rowStep));
    place.rows = b.sub(whole.rows, b.mul(down, grid_.rows));
    tile::WriteOp::create(b, staged(loadRuns(*c_, *table_, piece, place, 1, 1)), buffer, b.add(down, firstRow),
                          ArrayRef<int64_t>{0, 0});
    return Values();
  });
}

/// A power of two takes three instructions. Byte 0 is a subnormal, and byte 255 makes infinity, which times 0 is NaN.
Value scalesAsF32(fuse::Builder& b, Value scales) {
  if (!isa<Float8E8M0FNUType>(getElementTypeOrSelf(scales))) return b.toF32(scales);
  const Value power = b.bitcast(b.max(b.shiftLeft(Scales{scales}.bytes(b), 23), 1 << 22), b.getF32Type());
  return b.fma(power, 0.0, power);
}

void writeComputedScales(const Context& c, const Operand& operand, OperandTiler& tiler, Value k, Value buffer,
                         Value down) {
  fuse::Builder& b = c.b;
  const auto type = cast<tile::BufferType>(buffer.getType());
  const auto rowsInLanes = [](Value tile) { return defaultLayout(fuse::shapeOf(tile), {tile::kLanes, 1}); };
  const int64_t inColumn = c.plan.tileK / type.columns();
  const int64_t depth = std::gcd(operand.blockK, inColumn);
  Value scales = tiler.scales(k, depth, c.plan.tileK / depth);
  scales = inLayout(b, scales, rowsInLanes(scales));
  if (type.getContents().getElementType().isF32()) {
    scales = scalesAsF32(b, scales);
  } else {
    // A scale is repeated for each of the atom's blocks that it covers.
    const int64_t bits = 8 * depth / c.plan.atom.getScaleDepth();
    const Value bytes = b.split(b.mul(Scales{scales}.bytes(b), llvm::maxUIntN(bits) / 0xFF), inColumn / depth);
    scales =
        b.reduce(fuse::Combiner::Add, b.shiftLeft(bytes, b.mul(b.iota(fuse::shapeOf(bytes), 2, b.getI32Type()), bits)));
  }
  tile::WriteOp::create(b, c.laidOut(scales, rowsInLanes(scales)), buffer, down, ArrayRef<int64_t>{0, 0});
}

int64_t registersForScales(int64_t count) {
  constexpr int64_t kSpareRegisters = 32;
  return (kSpareRegisters + 5 * count / 2 / tile::kLanes) / 8 * 8;
}

Value wordFault(ProgramBuilder& host, const fuse::Port& port, int64_t width) {
  const int64_t last = fuse::rankOf(port.value) - 1;
  Value lowBits = host.address(port);
  if (port.storage() != fuse::Storage::Strided) return host.bitAnd(lowBits, width - 1);
  for (int64_t axis = 0; axis < last; ++axis) lowBits = host.bitOr(lowBits, host.strideBytes(port, axis));
  const int64_t bytes = fuse::elementBits(port.type) / 8;
  return host.bitOr(host.bitAnd(lowBits, width * bytes - 1), host.sub(host.strideBytes(port, last), bytes));
}

}  // namespace warpsmith::matmul
