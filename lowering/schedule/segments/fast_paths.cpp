#include "lowering/schedule/segments/fast_paths.h"

#include "lowering/schedule/segments/segment_blocks.h"

namespace warpsmith {
namespace {

using enum LoopAxis;

// On an idle GPU each of a thread's instructions adds to the time, so a row is spread over more threads.
constexpr FastPath kFewRaggedRows{.runBytes = 8, .wanted = {.itemLanes = 8, .unroll = 8}};
constexpr FastPath kOne{.least = 1, .most = 1};
constexpr FastPath kTwo{.least = 2, .most = 2};
constexpr std::array kFewRows{
    kOne, kTwo, FastPath{.least = 3, .most = 8, .runBytes = 8, .wanted = {.itemLanes = 4, .unroll = 2}},
    FastPath{.least = 9, .most = 64, .wanted = {.itemLanes = 8, .itemWarps = 4, .unroll = 2}}};

// Lanes that find no item still run, which costs more than a fast path saves once the GPU is busy.
constexpr int64_t kBusy = 128;
constexpr FastPath kUpToFour{.least = 3, .most = 4, .wanted = {.unroll = 4}};
constexpr FastPath kDozens{.least = 9, .most = 31, .mostWarpsPerSm = kBusy, .wanted = {.itemLanes = 2, .unroll = 8}};
constexpr std::array kSomeRows{
    kUpToFour, FastPath{.least = 5, .most = 8, .warps = 8, .wanted = {.itemLanes = 2, .unroll = 4}}, kDozens};
constexpr std::array kManyRows{FastPath{.least = 1, .most = 1, .wanted = {.runs = 2}},
                               kTwo,
                               kUpToFour,
                               FastPath{.least = 7, .most = 8, .warps = 8, .wanted = {.itemLanes = 2, .unroll = 4}},
                               kDozens,
                               FastPath{.least = 32, .mostWarpsPerSm = kBusy, .wanted = {.itemWarps = 4, .unroll = 8}}};

void emitRow(SegmentRow& row, const FastPath& path, const SegmentTiling& tiling) {
  if (path.least == path.most) return row.emitExactly(path.most);
  if (path.most <= tiling.size(Item) * tiling.unroll) return row.emitBetween(path.least, path.most);
  row.emitAtLeast(path.least);
}

std::string nameOf(const FastPath& path) {
  if (path.most == INT32_MAX) return path.least == 0 ? "compact" : llvm::formatv("from_{0}_items", path.least).str();
  return llvm::formatv("{0}_to_{1}_items", path.least, path.most);
}

/// `applies` is what all fast paths need.
LaunchCase caseOf(ProgramBuilder& host, const SegmentPlan& plan, const FastPath& path, Value applies) {
  SegmentTiling wanted = path.wanted;
  wanted.dividesHeads = true;
  const SegmentTiling tiling = fitTiling(plan, wanted, path.runBytes);
  const Value heads = extentOf(host, plan, Head);
  const Value chunks = host.mul(host.div(heads, tiling.size(Head)), tilesAlong(host, plan, tiling, Column));
  const int64_t chunksOfBlock = path.warps / wanted.itemWarps;
  // Only whole blocks, so that no thread needs to ask whether it has work.
  Value runs = host.both(
      applies, host.equal(host.bitOr(host.rem(heads, tiling.size(Head)), host.rem(chunks, chunksOfBlock)), 0));
  if (const Value items = extentOf(host, plan, Item); !plan.indptr())
    runs = host.both(runs, host.both(host.lessEqual(path.least, items), host.lessEqual(items, path.most)));
  const Value rows = extentOf(host, plan, Row);
  if (path.mostWarpsPerSm != 0)
    runs = host.both(
        runs, host.lessEqual(host.mul(rows, chunks), host.mul(host.smCount(), path.mostWarpsPerSm / wanted.itemWarps)));

  const LaunchShape shape{.grid = {host.div(chunks, chunksOfBlock), rows}, .threads = path.warps * tile::kLanes};
  const auto addLaunch = [=, &host, &plan]() -> LogicalResult {
    TensorAccess access(host, TensorAccess::Strides::Compact);
    return host.addLaunch(shape, [&](fuse::Builder& device) {
      tile::WaitForPredecessorOp::create(device);
      tile::StartSuccessorOp::create(device);
      SegmentBlocks blocks(device, host, access, plan, /*longAbove=*/{});
      blocks.emitChunks(tiling, path.warps, [&](SegmentRow& row) {
        plan.indptr() ? blocks.emitAnyLength(row, tiling) : emitRow(row, path, tiling);
      });
      return success();
    });
  };
  return {nameOf(path), runs, addLaunch};
}

}  // namespace

ArrayRef<FastPath> fastPathsFor(const SegmentPlan& plan, SegmentBatch batch) {
  if (plan.fewItems()) return {};
  // In a larger batch, one long row would keep all the others waiting.
  if (plan.indptr()) return batch == SegmentBatch::Few ? ArrayRef(kFewRaggedRows) : ArrayRef<FastPath>();
  switch (batch) {
    case SegmentBatch::Few: return kFewRows;
    case SegmentBatch::Some: return kSomeRows;
    case SegmentBatch::Many: return kManyRows;
  }
}

SmallVector<LaunchCase> casesOf(ProgramBuilder& host, const SegmentPlan& plan, ArrayRef<FastPath> fastPaths) {
  if (fastPaths.empty() || !TensorAccess::canBeCompact(host)) return {};
  const Value applies = host.both(TensorAccess(host, TensorAccess::Strides::Compact).guard(),
                                  host.lessEqual(extentOf(host, plan, Row), LaunchShape::kMostGridY));
  return llvm::map_to_vector(fastPaths, [&](const FastPath& path) { return caseOf(host, plan, path, applies); });
}

}  // namespace warpsmith
