#include "lowering/schedule/segments/segment_shortcuts.h"

#include "lowering/schedule/segments/segment_blocks.h"

namespace warpsmith {
namespace {

using enum SegmentAxis;

// On an idle GPU each of a thread's instructions adds to the time, so a row is spread over more threads.
constexpr SegmentShortcut kFewRaggedRows{.runBytes = 8, .wanted = {.itemLanes = 8, .unroll = 8}};
constexpr SegmentShortcut kOne{.least = 1, .most = 1};
constexpr SegmentShortcut kTwo{.least = 2, .most = 2};
constexpr std::array kFewRows{
    kOne, kTwo, SegmentShortcut{.least = 3, .most = 8, .runBytes = 8, .wanted = {.itemLanes = 4, .unroll = 2}},
    SegmentShortcut{.least = 9, .most = 64, .wanted = {.itemLanes = 8, .itemWarps = 4, .unroll = 2}}};

// Lanes that find no item still run, which costs more than a shortcut saves once the GPU is busy.
constexpr int64_t kBusy = 128;
constexpr SegmentShortcut kUpToFour{.least = 3, .most = 4, .wanted = {.unroll = 4}};
constexpr SegmentShortcut kDozens{
    .least = 9, .most = 31, .mostWarpsPerSm = kBusy, .wanted = {.itemLanes = 2, .unroll = 8}};
constexpr std::array kSomeRows{
    kUpToFour, SegmentShortcut{.least = 5, .most = 8, .warps = 8, .wanted = {.itemLanes = 2, .unroll = 4}}, kDozens};
constexpr std::array kManyRows{
    SegmentShortcut{.least = 1, .most = 1, .wanted = {.runs = 2}},
    kTwo,
    kUpToFour,
    SegmentShortcut{.least = 7, .most = 8, .warps = 8, .wanted = {.itemLanes = 2, .unroll = 4}},
    kDozens,
    SegmentShortcut{.least = 32, .mostWarpsPerSm = kBusy, .wanted = {.itemWarps = 4, .unroll = 8}}};

void emitRow(SegmentRow& row, const SegmentShortcut& shortcut, const SegmentTiling& tiling) {
  if (shortcut.least == shortcut.most) return row.emitExactly(shortcut.most);
  if (shortcut.most <= tiling.size(Item) * tiling.unroll) return row.emitBetween(shortcut.least, shortcut.most);
  row.emitAtLeast(shortcut.least);
}

/// `applies` is what all shortcuts need. Returns where this one runs.
FailureOr<Value> addShortcut(ProgramBuilder& host, const SegmentPlan& plan, const SegmentShortcut& shortcut,
                             TensorAccess& access, Value applies) {
  SegmentTiling wanted = shortcut.wanted;
  wanted.dividesHeads = true;
  const SegmentTiling tiling = fitTiling(plan, wanted, shortcut.runBytes);
  const Value heads = extentOf(host, plan, Head);
  const Value chunks = host.mul(host.div(heads, tiling.size(Head)), tilesAlong(host, plan, tiling, Column));
  const int64_t chunksOfBlock = shortcut.warps / wanted.itemWarps;
  // Only whole blocks, so that no thread needs to ask whether it has work.
  Value runs = host.both(
      applies, host.equal(host.bitOr(host.rem(heads, tiling.size(Head)), host.rem(chunks, chunksOfBlock)), 0));
  if (const Value items = extentOf(host, plan, Item); !plan.indptr())
    runs = host.both(runs, host.both(host.lessEqual(shortcut.least, items), host.lessEqual(items, shortcut.most)));
  const Value rows = extentOf(host, plan, Row);
  if (shortcut.mostWarpsPerSm != 0)
    runs = host.both(runs, host.lessEqual(host.mul(rows, chunks),
                                          host.mul(host.smCount(), shortcut.mostWarpsPerSm / wanted.itemWarps)));

  const LaunchShape shape{
      .grid = {host.div(chunks, chunksOfBlock), rows}, .threads = shortcut.warps * tile::kLanes, .when = runs};
  const auto body = [&](fuse::Builder& device) {
    tile::WaitForPredecessorOp::create(device);
    tile::StartSuccessorOp::create(device);
    SegmentBlocks blocks(device, host, access, plan, /*longAbove=*/{});
    blocks.emitChunks(tiling, shortcut.warps, [&](SegmentRow& row) {
      plan.indptr() ? blocks.emitAnyLength(row, tiling) : emitRow(row, shortcut, tiling);
    });
    return success();
  };
  if (failed(host.addLaunch(shape, body))) return failure();
  return runs;
}

}  // namespace

ArrayRef<SegmentShortcut> shortcutsFor(const SegmentPlan& plan, SegmentBatch batch) {
  if (plan.fewItems()) return {};
  // In a larger batch, one long row would keep all the others waiting.
  if (plan.indptr()) return batch == SegmentBatch::Few ? ArrayRef(kFewRaggedRows) : ArrayRef<SegmentShortcut>();
  switch (batch) {
    case SegmentBatch::Few: return kFewRows;
    case SegmentBatch::Some: return kSomeRows;
    case SegmentBatch::Many: return kManyRows;
  }
}

FailureOr<Value> addShortcuts(ProgramBuilder& host, const SegmentPlan& plan, ArrayRef<SegmentShortcut> shortcuts) {
  if (shortcuts.empty() || !TensorAccess::canBeCompact(host)) return Value();
  TensorAccess access(host, TensorAccess::Strides::Compact);
  const Value applies = host.both(access.guard(), host.lessEqual(extentOf(host, plan, Row), LaunchShape::kMostGridY));
  Value any = host.truth(false);
  for (const SegmentShortcut& shortcut : shortcuts) {
    const FailureOr<Value> runs = addShortcut(host, plan, shortcut, access, applies);
    if (failed(runs)) return failure();
    any = host.bitOr(any, *runs);
  }
  return host.equal(any, 0);
}

}  // namespace warpsmith
