#include "lowering/schedule/matmul/buffers.h"

#include <numeric>

#include "lowering/schedule/matmul/warp_mma.h"

namespace warpsmith::matmul {
namespace {

using tile::BufferType;

constexpr int64_t kWidestSwizzle = 128;
constexpr int64_t kWarpRows = 16;
constexpr int64_t kDescriptionWords = 8;

MLIRContext* contextOf(const Problem& problem) { return problem.tokens.codeType().getContext(); }

BufferType plain(int64_t rows, int64_t columns, Type element) {
  return BufferType::get(element.getContext(), RankedTensorType::get({rows, columns}, element), 0);
}

BufferType swizzled(int64_t rows, int64_t columns, Type element) {
  return BufferType::get(element.getContext(), RankedTensorType::get({rows, columns}, element),
                         std::gcd(columns * fuse::elementBits(element) / 8, kWidestSwizzle));
}

ScaleGrid gridOf(const Factor& factor, const Plan& plan, int64_t tileRows, int64_t rows) {
  Builder types(factor.codeType().getContext());
  const int64_t depth = std::gcd(factor.blockK, plan.tileK);
  return {rows, depth,
          plain(tileRows / rows, plan.tileK / depth, plan.widens ? types.getBF16Type() : types.getF32Type())};
}

BufferType codesOf(const Problem& problem, const Plan& plan, int64_t rows, Type code) {
  if (!problem.warpMma) return swizzled(rows, plan.tileK, code);
  return swizzled(rows, wordsOfCodes(code, plan.tileK), IntegerType::get(contextOf(problem), 32));
}

StageOf<BufferType> stageTypes(const Problem& problem, const Plan& plan) {
  Builder types(contextOf(problem));
  StageOf<BufferType> stage;
  stage.tokens = codesOf(problem, plan, plan.tokens(), plan.widens ? types.getBF16Type() : problem.tokens.codeType());
  stage.weights.assign(plan.bands, codesOf(problem, plan, plan.weights(), problem.weights.codeType()));
  if (scalesInInstruction(problem)) {
    stage.tokenScales = plain(plan.tokens(), scaleWords(problem, plan), types.getI32Type());
    stage.weightScales.assign(plan.bands, plain(plan.weights(), scaleWords(problem, plan), types.getI32Type()));
    return stage;
  }
  if (!hasTileScalesRing(problem, plan))
    stage.weightScales.assign(plan.bands, ScaleGrid::ofWeights(problem, plan).buffer);
  if (plan.widens) return stage;
  stage.tokenScales = ScaleGrid::ofTokens(problem, plan).buffer;
  if (problem.hasExtremeScales()) stage.extreme = plain(1, 1, types.getI32Type());
  return stage;
}

}  // namespace

ScaleGrid ScaleGrid::ofTokens(const Problem& problem, const Plan& plan) {
  return gridOf(problem.tokens, plan, plan.tokens(), 1);
}

ScaleGrid ScaleGrid::ofWeights(const Problem& problem, const Plan& plan) {
  // The most rows, as a power of two, that no edge of a block, a tile or a band runs through.
  int64_t rows = std::gcd(std::gcd(problem.weights.blockRows, plan.weights()), 256);
  if (plan.bands > 1) rows = std::gcd(rows, problem.bandWidth());
  rows = std::gcd(rows, problem.weights.stackedRows);
  // A read adds a thread's row to a pass's, which must not carry.
  const int64_t pass = plan.swapped ? plan.passM() : 8;
  if (!llvm::isPowerOf2_64(pass)) rows = std::gcd(rows, pass);
  return gridOf(problem.weights, plan, plan.weights(), rows);
}

ScaleGrid ScaleGrid::ofTile(const Problem& problem, const Plan& plan) {
  ScaleGrid grid = ofWeights(problem, plan);
  if (!plan.stagesTileScales) return grid;
  // Whole lanes of a warp fill them.
  const auto used = static_cast<uint64_t>(grid.buffer.columns() * plan.steps);
  const auto columns = static_cast<int64_t>(std::min(llvm::PowerOf2Ceil(used), llvm::alignTo(used, tile::kLanes)));
  grid.buffer = plain(grid.buffer.rows(), columns, grid.buffer.getContents().getElementType());
  return grid;
}

tile::RingType stageRing(const Problem& problem, const Plan& plan) {
  SmallVector<BufferType> buffers;
  stageTypes(problem, plan).forEach([&](BufferType& buffer) { buffers.push_back(buffer); });
  return tile::RingType::get(contextOf(problem), plan.stages, buffers);
}

Stage nameBuffers(const Problem& problem, const Plan& plan, ValueRange buffers) {
  const StageOf<BufferType> types = stageTypes(problem, plan);
  auto take = [&](size_t count) { return std::exchange(buffers, buffers.drop_front(count)).take_front(count); };
  auto takeIf = [&](BufferType type) { return type ? take(1).front() : Value(); };
  return {takeIf(types.tokens), take(types.weights.size()), takeIf(types.tokenScales), take(types.weightScales.size()),
          takeIf(types.extreme)};
}

tile::RingType queueRing(const Problem& problem, const Plan& plan) {
  return tile::RingType::get(contextOf(problem), plan.queueStages,
                             plain(1, kDescriptionWords, IntegerType::get(contextOf(problem), 32)));
}

bool hasTileScalesRing(const Problem& problem, const Plan& plan) {
  return problem.scalesWeightsLast() || plan.stagesTileScales;
}

tile::RingType tileScalesRing(const Problem& problem, const Plan& plan) {
  return tile::RingType::get(contextOf(problem), plan.queueStages,
                             SmallVector<BufferType>(plan.bands, ScaleGrid::ofTile(problem, plan).buffer));
}

tile::RingType sumRing(const Problem& problem, const Plan& plan) {
  // The spare columns spread a warp's writes over all banks.
  const BufferType band =
      plain(plan.tokens(), plan.weights() + (plan.swapped ? 4 : 8), Float32Type::get(contextOf(problem)));
  return tile::RingType::get(contextOf(problem), 1, SmallVector<BufferType>(plan.bands, band));
}

BufferType outputPiece(const Problem& problem, const Plan& plan) {
  if (!problem.mainOutput || plan.splitK > 1 || (!problem.split && plan.weights() != problem.bandWidth())) return {};
  const Type element = getElementTypeOrSelf(problem.mainOutput->type);
  if (plan.swapped) return swizzled(plan.tokens(), tile::kWarpgroupRows, element);
  const int64_t bytes = fuse::elementBits(element) / 8;
  const int64_t width = std::gcd(plan.weights() * bytes, kWidestSwizzle);
  return width >= 32 ? swizzled(kWarpRows, width / bytes, element) : BufferType();
}

int64_t piecesPerCrew(const Problem& problem, const Plan& plan) {
  if (plan.swapped) return plan.weights() / plan.passM();
  return plan.tileM / plan.passM() * (plan.weights() / outputPiece(problem, plan).columns());
}

int64_t sharedBytes(const Problem& problem, const Plan& plan) {
  // In the order of their allocation.
  int64_t bytes = 0;
  auto add = [&](int64_t count, BufferType buffer) {
    bytes = llvm::divideCeilSigned(bytes, buffer.alignment()) * buffer.alignment() + count * buffer.alignedBytes();
  };
  auto addRing = [&](tile::RingType ring) {
    for (const BufferType buffer : ring.getBuffers()) add(ring.getStages(), buffer);
    bytes += 16 * ring.getStages();
  };
  addRing(stageRing(problem, plan));
  addRing(queueRing(problem, plan));
  if (hasTileScalesRing(problem, plan)) addRing(tileScalesRing(problem, plan));
  if (plan.splitK > 1) addRing(sumRing(problem, plan));
  const int64_t crews = plan.teams() * plan.warpgroups * (plan.swapped ? 1 : tile::kWarpgroupWarps);
  if (plan.storeSlots > 0) add(crews * plan.storeSlots, outputPiece(problem, plan));
  // Columns that lie in different warps meet in shared memory.
  if (problem.reduces && plan.swapped && plan.splitK == 1) bytes += 2 * plan.tokens() * plan.weights() / kWarpRows * 4;
  // So do packed elements that share a byte but not a thread. Each takes a byte there, and padding one more.
  for (const Type output : problem.op->getParentOfType<fuse::KernelOp>().getSignature().getResults())
    if (const int64_t bits = fuse::elementBits(output); bits == 6 || (bits == 4 && plan.swapped))
      bytes += plan.tokens() * plan.weights() + 16;
  return bytes;
}

}  // namespace warpsmith::matmul
