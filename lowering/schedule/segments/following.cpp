#include "lowering/schedule/segments/following.h"

#include "lowering/control_flow.h"
#include "lowering/schedule/segments/segment_blocks.h"
#include "lowering/tiling/grid.h"
#include "lowering/tiling/stage_progress.h"

namespace warpsmith {
namespace {

using enum LoopAxis;

constexpr int64_t kWarps = 4;
constexpr int64_t kRegisters = 64;
constexpr int64_t kAttempts = 1024;

}  // namespace

bool canFollow(const ProgramBuilder& program, const SegmentPlan& plan) {
  const auto keepsColumns = [&](Value read) {
    auto gather = read.getDefiningOp<fuse::GatherOp>();
    return !gather || program.inputPort(gather.getTable()).has("constant") || plan.axesOf(read).back() == Column;
  };
  return StageProgress::earlierPort(program) && plan.fewItems() && plan.extent(Column) && !plan.extent(Head) &&
         plan.extent(Column).size() <= LaunchShape::kMostGridY && llvm::all_of(plan.reads(), keepsColumns);
}

LogicalResult addFollowingVariant(ProgramBuilder& program, const SegmentPlan& plan) {
  TensorAccess access(program, TensorAccess::Strides::Aligned);
  const SegmentTiling tiling = fitTiling(plan, {.runs = program.pinned("runs").value_or(1)});
  const int64_t warps = program.pinned("warps").value_or(kWarps);
  const int64_t rowsOfWarp = program.pinned("warp_rows").value_or(1);
  const int64_t chunks = llvm::divideCeilSigned(plan.extent(Column).size(), tiling.size(Column));
  program.addVariant("following", access.guard(), {});
  // Blocks start in the order of their columns.
  const LaunchShape shape{
      .grid = {program.ceilDiv(extentOf(program, plan, Row), warps * rowsOfWarp), program.i64(chunks)},
      .threads = warps * tile::kLanes};
  FailureOr<tile::KernelOp> entry = program.addLaunch(shape, [&](fuse::Builder& b) {
    const Value line = blockIndex(b);
    const Value chunk = blockIndex(b, 1);
    SegmentBlocks blocks(b, program, access, plan, /*longAbove=*/{});
    const auto awaitChunk = [&] {
      const Value lastColumn = b.sub(b.mul(b.add(chunk, 1), tiling.size(Column)), 1);
      blocks.eachWarp([&](Value warp) {
        emitIf(b, b.equal(warp, 0), [&] {
          StageProgress(program, b, *StageProgress::earlierPort(program))
              .await(lastColumn, kAttempts, b.equal(line, 0));
        });
      });
      tile::BarrierOp::create(b, /*warp=*/false);
    };
    // The last blocks see to it that the next launch starts only when the one before this has ended.
    emitIf(b, b.less(chunk, chunks - 1), awaitChunk, [&] { tile::WaitForPredecessorOp::create(b); });
    tile::StartSuccessorOp::create(b);
    blocks.emitShortRows(tiling, chunk, b.mul(line, warps), b.i32(rowsOfWarp));
    return success();
  });
  if (failed(entry)) return failure();
  entry->setMaxRegisters(program.pinned("registers").value_or(kRegisters));
  return success();
}

}  // namespace warpsmith
