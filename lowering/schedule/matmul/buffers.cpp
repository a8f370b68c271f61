#include "lowering/schedule/matmul/buffers.h"

#include <numeric>

#include "dialects/tile/shared_memory.h"
#include "lowering/schedule/matmul/issuer.h"
#include "lowering/schedule/matmul/loaders/loader.h"

namespace warpsmith::matmul {
namespace {

using tile::BufferType;
using tile::RingType;

constexpr int64_t kWidestSwizzle = 128;
constexpr int64_t kMostAlignment = 8 * kWidestSwizzle;
constexpr int64_t kWarpRows = 16;
constexpr int64_t kWorkItemWords = 8;

RingType stageRing(const Problem& problem, const Plan& plan) {
  const StageTypes stage = stageTypes(problem, plan);
  SmallVector<BufferType> buffers = {stage.tokens};
  buffers.append(stage.weights);
  buffers.push_back(stage.tokenScales);
  buffers.append(stage.weightScales);
  buffers.push_back(stage.extreme);
  llvm::erase(buffers, BufferType());
  return RingType::get(plan.atom.getContext(), plan.stages, buffers);
}

/// A bound on what the epilogue's ops pass through shared memory.
int64_t epilogueScratch(const Problem& problem, const Plan& plan) {
  int64_t bytes = 0;
  // Columns that lie in different warps meet there.
  if (problem.reduces && plan.swapped && !plan.sumsByRows())
    bytes += 2 * plan.ownTokens() * plan.weights() / kWarpRows * 4;
  // So do packed elements that share a byte but not a thread. Each takes a byte there, and padding one more.
  for (const Type output : problem.op->getParentOfType<fuse::KernelOp>().getSignature().getResults())
    if (const int64_t bits = fuse::elementBits(output); bits == 6 || (bits == 4 && plan.swapped))
      bytes += plan.tokens() * plan.weights() + 16;
  // Strips that cut through the instruction's fragments are regrouped there, as f32 at most, and put back as bytes.
  const int64_t fragment = plan.swapped || plan.splitK > 1 ? tile::kWarpgroupRows : 8;
  if (problem.split && fragment % problem.stripWidth != 0 && problem.stripWidth % fragment != 0)
    bytes += 5 * plan.tokens() * plan.weights();
  bytes +=
      (fragment == 8 ? problem.misalignedBytes : problem.movedBytes) * plan.tokens() * plan.weights() / plan.splitK;
  return bytes;
}

}  // namespace

BufferType plainBuffer(int64_t rows, int64_t columns, Type element) {
  return BufferType::get(element.getContext(), RankedTensorType::get({rows, columns}, element), 0);
}

BufferType swizzledBuffer(int64_t rows, int64_t columns, Type element) {
  return BufferType::get(element.getContext(), RankedTensorType::get({rows, columns}, element),
                         std::gcd(columns * fuse::elementBits(element) / 8, kWidestSwizzle));
}

Type stagedElement(const Plan& plan, tile::MmaSide side) {
  if (!plan.packedWeights || side != plan.weightSide()) return plan.atom.getStagedElement(side);
  if (plan.readsWeightWords()) return IntegerType::get(plan.atom.getContext(), 32);
  const int64_t inWord = 32 / fuse::elementBits(plan.atom.getElement(side));
  return IntegerType::get(plan.atom.getContext(), inWord * fuse::elementBits(plan.packedWeights));
}

int64_t stagedColumns(const Plan& plan, tile::MmaSide side, int64_t k) {
  const bool isPacked = plan.packedWeights && side == plan.weightSide();
  return k * (isPacked ? fuse::elementBits(plan.packedWeights) : plan.atom.getStagedBits(side)) /
         fuse::elementBits(stagedElement(plan, side));
}

BufferType codeBuffer(const Plan& plan, tile::MmaSide side, int64_t rows) {
  return swizzledBuffer(plan.stagedRows(side, rows), stagedColumns(plan, side, plan.tileK), stagedElement(plan, side));
}

StageTypes stageTypes(const Problem& problem, const Plan& plan) {
  StageTypes stage = {codeBuffer(plan, plan.tokenSide(), plan.tokens())};
  const int64_t buffers = plan.joinsBands ? 1 : plan.bands;
  stage.weights.assign(buffers, codeBuffer(plan, plan.weightSide(), plan.weights() * plan.bands / buffers));
  for (const Loader* loader : plan.loaders) loader->addBuffers(problem, plan, stage);
  return stage;
}

Stage nameBuffers(const Problem& problem, const Plan& plan, ValueRange buffers) {
  const StageTypes types = stageTypes(problem, plan);
  auto take = [&](size_t count) { return std::exchange(buffers, buffers.drop_front(count)).take_front(count); };
  auto takeIf = [&](BufferType type) { return type ? take(1).front() : Value(); };
  return {takeIf(types.tokens), take(types.weights.size()), takeIf(types.tokenScales), take(types.weightScales.size()),
          takeIf(types.extreme)};
}

SmallVector<RingDeclaration> ringsOf(const Problem& problem, const Plan& plan) {
  Builder types(plan.atom.getContext());
  SmallVector<RingDeclaration> rings = {
      {&Rings::stages, stageRing(problem, plan)},
      {&Rings::queue, types.getType<RingType>(plan.queueStages, plainBuffer(1, kWorkItemWords, types.getI32Type()))}};
  if (plan.splitK > 1 || !plan.lastWave.empty()) {
    // The spare columns spread a warp's writes over all banks.
    const int64_t spare = plan.sumsByThread() ? 0 : plan.swapped ? 4 : 8;
    const int64_t rows = plan.sumsByThread() ? plan.tokens() - plan.ownTokens() : plan.tokens() * plan.slicesK;
    const BufferType band = plainBuffer(rows, plan.weights() + spare, types.getF32Type());
    rings.push_back({&Rings::sums, types.getType<RingType>(1, SmallVector<BufferType>(plan.bands, band))});
  }
  for (const Loader* loader : plan.loaders)
    if (const std::optional<RingDeclaration> ring = loader->tileRing(problem, plan)) rings.push_back(*ring);
  if (plan.hasIssuer()) rings.append(tensorRings(plan));
  return rings;
}

BufferType outputPiece(const Problem& problem, const Plan& plan) {
  if (!problem.mainOutput || plan.sumsByRows() || (!problem.split && plan.weights() != problem.bandWidth())) return {};
  const Type element = getElementTypeOrSelf(problem.mainOutput->type);
  if (plan.swapped)
    return swizzledBuffer(plan.ownTokens(), tile::kWarpgroupRows / (plan.pairsBands() ? 2 : 1), element);
  const int64_t bytes = fuse::elementBits(element) / 8;
  const int64_t width = std::gcd(plan.weights() * bytes, kWidestSwizzle);
  if (width >= 64) return swizzledBuffer(kWarpRows, width / bytes, element);
  // TMA is slow with short rows, so one box without a swizzle takes all columns.
  return width >= 16 ? plainBuffer(kWarpRows, plan.weights(), element) : BufferType();
}

int64_t piecesToStore(const Problem& problem, const Plan& plan) {
  if (plan.swapped) return llvm::divideCeilSigned(plan.weights(), plan.passM());
  return plan.tileM / plan.passM() * (plan.weights() / outputPiece(problem, plan).columns());
}

int64_t storeBytes(const Problem& problem, const Plan& plan) {
  const int64_t storers = plan.consumers() * plan.warpgroups * (plan.swapped ? 1 : tile::kWarpgroupWarps);
  return storers * plan.storeSlots * outputPiece(problem, plan).alignedBytes();
}

int64_t sharedBytes(const Problem& problem, const Plan& plan) {
  tile::SharedMemory memory;
  for (const RingDeclaration& ring : ringsOf(problem, plan)) memory.allocate(ring.type);
  if (plan.hasIssuer()) memory.allocate(sizeof(uint32_t));  // Where tcgen05.alloc answers.
  if (plan.storeSlots > 0) memory.allocate(storeBytes(problem, plan), kMostAlignment);
  for (const Plan& other : llvm::concat<const Plan>(plan.narrower, plan.lastWave))
    memory.allocate(epilogueScratch(problem, other));
  for (const Loader* loader : plan.loaders) memory.allocate(loader->scratchBytes(plan));
  return memory.bytes() + epilogueScratch(problem, plan);
}

}  // namespace warpsmith::matmul
