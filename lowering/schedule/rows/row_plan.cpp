#include "lowering/schedule/rows/row_plan.h"

#include "lowering/analysis/tiling_rules.h"

namespace warpsmith {
namespace {

using llvm::divideCeilSigned;
using tile::kLanes;
using tile::kMostThreads;

/// Narrow rows share a block of this many threads.
constexpr int64_t kSharedBlockThreads = 128;
/// Beyond this a thread's part of a row no longer fits its registers.
constexpr int64_t kMostElementsPerThread = 128;
/// A thread's code repeats for each of its elements. More than this outgrows the instruction cache, and takes seconds
/// to compile.
constexpr int64_t kMostInstructions = 4096;

int64_t roundUpToPowerOfTwo(int64_t count) { return static_cast<int64_t>(llvm::PowerOf2Ceil(count)); }

int64_t blockWidth(const RowWork& work, int64_t strips) {
  return strips == 0 ? work.width : work.width / work.split->strips() * strips;
}

/// The threads that take `runs` runs about `each` apiece.
int64_t threadsFor(int64_t runs, int64_t each, int64_t most) {
  const int64_t threads = divideCeilSigned(runs, each);
  if (threads <= kLanes) return roundUpToPowerOfTwo(threads);
  return std::min(divideCeilSigned(threads, kLanes) * kLanes, most);
}

/// Sorting is arithmetic, not memory traffic. A warp to a row has the shortest chain of dependent instructions; a few
/// lanes to a row waste the fewest.
void spreadKeys(const RowWork& work, RowGoal goal, RowPlan& plan) {
  const int64_t width = blockWidth(work, plan.strips);
  const int64_t keysPerThread = goal == RowGoal::Latency ? 1 : work.keyBits == 16 ? 32 : 8;
  plan.rowThreads = std::max(threadsFor(width, keysPerThread, kLanes), threadsFor(width, 32, kMostThreads / 2));
  plan.run = divideCeilSigned(width, plan.rowThreads);
}

/// A radix select is bound by instructions, and each warp repeats those that are not a key's own.
void spreadRadixKeys(const RowWork& work, RowGoal /*goal*/, RowPlan& plan) {
  const int64_t width = blockWidth(work, plan.strips);
  plan.rowThreads = std::max(threadsFor(width, width <= 4096 ? 8 : 16, kMostThreads / 2), kLanes);
  plan.run = std::min(work.vector, roundUpToPowerOfTwo(divideCeilSigned(width, plan.rowThreads)));
}

void spreadStream(const RowWork& work, RowGoal goal, RowPlan& plan) {
  plan.run = work.vector;
  const int64_t runs = divideCeilSigned(blockWidth(work, plan.strips), plan.run);
  // A thread with at most two loads for each run waits no longer for two runs, and fewer warps meet in a reduction.
  const int64_t mostSingles = work.inputBits <= 32 && !work.hasLoops ? kMostThreads / 4 : kMostThreads;
  const bool oneEach = runs <= kLanes || (goal == RowGoal::Latency && runs <= mostSingles);
  // Half a block's threads leave each twice the registers.
  plan.rowThreads = oneEach ? threadsFor(runs, 1, kMostThreads)
                            : threadsFor(runs, goal == RowGoal::Latency ? 2 : 4, kMostThreads / 2);
}

/// Gives a thread fewer elements where their arithmetic is long. That also hides the latency which more loads would.
void shortenCode(const RowWork& work, bool keepsStrips, RowPlan& plan) {
  constexpr int64_t kMostElementsInFullBlock = 16;
  // More threads make each exchange along a row longer, so there they come later.
  const int64_t instructions = work.split ? kMostInstructions : 2 * kMostInstructions;
  const auto most = static_cast<int64_t>(
      llvm::bit_floor<uint64_t>(std::max<int64_t>(instructions / std::max<int64_t>(work.instructions, 1), 1)));
  if (plan.elementsPerThread(work) <= most) return;
  if (!keepsStrips)
    plan.strips = stripsFor(work, std::min(blockWidth(work, plan.strips), 2 * kSharedBlockThreads * most));
  const int64_t width = blockWidth(work, plan.strips);
  const int64_t threads = width <= kMostThreads * kMostElementsInFullBlock ? kMostThreads : kMostThreads / 2;
  const int64_t each = std::max(most, roundUpToPowerOfTwo(divideCeilSigned(width, threads)));
  plan.run = std::min(plan.run, each);
  plan.rowThreads = threadsFor(divideCeilSigned(width, plan.run), each / plan.run, threads);
}

LogicalResult verifyPlan(const ProgramBuilder& program, const RowWork& work, const RowPlan& plan) {
  auto error = [&] { return emitError(program.getLoc()); };
  if (plan.rowThreads < 1 || plan.rowThreads > kMostThreads ||
      !(llvm::isPowerOf2_64(plan.rowThreads) || plan.rowThreads % kLanes == 0))
    return error() << "schedule.row_threads is " << plan.rowThreads
                   << ", but must be a power of two or a multiple of 32, up to 1024";
  if (plan.run < 1 || plan.run > kMostElementsPerThread || plan.rows < 1 || plan.rows > kMostThreads)
    return error() << "schedule.run must be 1 to " << kMostElementsPerThread << " and schedule.rows 1 to "
                   << kMostThreads << ", not " << plan.run << " and " << plan.rows;
  if (blockWidth(work, plan.strips) > kWidestRow)
    return error() << "a row of " << blockWidth(work, plan.strips)
                   << " elements does not fit a block's registers; the most is " << kWidestRow
                   << ", so keep part of the work in a fuse.stage";
  if (plan.elementsPerThread(work) > kMostElementsPerThread)
    return error() << "the schedule gives each thread " << plan.elementsPerThread(work) << " elements; the most is "
                   << kMostElementsPerThread;
  return success();
}

}  // namespace

int64_t stripsFor(const RowWork& work, int64_t elements) {
  if (!work.split || work.width <= elements) return 0;
  const int64_t strips = divideCeilSigned(work.split->strips(), divideCeilSigned(work.width, elements));
  const int64_t rounded = divideCeilSigned(strips, work.stripMultiple) * work.stripMultiple;
  return rounded < work.split->strips() ? rounded : 0;
}

int64_t RowPlan::threads() const {
  const int64_t mostRows = std::max<int64_t>(2 * kSharedBlockThreads / rowThreads, 1);
  return divideCeilSigned(std::min(rows, mostRows) * rowThreads, kLanes) * kLanes;
}

int64_t RowPlan::blocksPerRow(const RowWork& work) const {
  return strips == 0 ? 1 : divideCeilSigned(work.split->strips(), strips);
}

int64_t RowPlan::elementsPerThread(const RowWork& work) const {
  return divideCeilSigned(blockWidth(work, strips), run * rowThreads) * run *
         divideCeilSigned(rows * rowThreads, threads());
}

FailureOr<RowPlan> planRows(const ProgramBuilder& program, const RowWork& work, RowGoal goal) {
  if (failed(program.verifyScheduleKeys({"row_threads", "run", "rows", "columns", "streaming"}))) return failure();
  RowPlan plan;
  const int64_t columns = program.pinned("columns").value_or((goal == RowGoal::Latency ? 128 : 1024) * work.vector);
  plan.strips = stripsFor(work, std::max<int64_t>(columns, 1));
  (work.radixKeys > 0 ? spreadRadixKeys : work.keyBits > 0 ? spreadKeys : spreadStream)(work, goal, plan);
  if (work.radixKeys + work.keyBits == 0 && !program.pinned("row_threads") && !program.pinned("run"))
    shortenCode(work, program.pinned("columns").has_value(), plan);
  plan.rowThreads = program.pinned("row_threads").value_or(plan.rowThreads);
  plan.run = program.pinned("run").value_or(plan.run);
  plan.rows = program.pinned("rows").value_or(
      work.radixKeys > 0 ? 1 : std::max<int64_t>(kSharedBlockThreads / std::max<int64_t>(plan.rowThreads, 1), 1));
  plan.streaming = program.pinned("streaming").value_or(0) != 0;
  if (failed(verifyPlan(program, work, plan))) return failure();
  return plan;
}

int64_t rowsToFillMultiprocessor(const RowWork& work, const RowPlan& latency) {
  return divideCeilSigned(work.keyBits + work.radixKeys > 0 ? kMostThreads / 2 : 2 * kMostThreads,
                          latency.rowThreads * latency.blocksPerRow(work));
}

}  // namespace warpsmith
