// Which schedules are worth timing.
#include "compiler/tuning/search_space.h"

#include "lowering/schedule/schedules.h"

namespace warpsmith {
namespace {

class SpaceBuilder : public mlir::Builder {
 public:
  using Builder::Builder;

  NamedAttribute number(StringRef key, int64_t value) { return {key, getI64IntegerAttr(value)}; }
  NamedAttribute flag(StringRef key, bool value = true) { return {key, getBoolAttr(value)}; }

  SearchSpace rows() {
    SearchSpace space{.sizes = {16, 128, 1024, 16384}};
    for (const int64_t threads : {4, 8, 16, 32, 64, 128, 256, 512})
      space.candidates.push_back({{number("row_threads", threads)}});
    space.candidates.push_back({{flag("streaming")}});
    return space;
  }

  /// `groups` share the size among them, in multiples of `leastRows`.
  SearchSpace matmul(int64_t groups, int64_t leastRows) {
    SearchSpace space;
    for (const int64_t rows : {8, 16, 32, 64, 128, 256, 1024, 4096})
      if (rows >= leastRows && (rows <= 128 || rows * groups <= kMostTokens)) space.sizes.push_back(rows * groups);
    for (const int64_t tokens : {8, 16, 32, 64, 128})
      for (const int64_t weights : {64, 128})
        for (const int64_t split : {1, 2, 4, 8})
          space.candidates.push_back(
              {{flag("swap_ab"), number("tile_n", tokens), number("tile_m", weights), number("split_k", split)},
               tokens * groups,
               std::max<int64_t>(tokens, 2 * tokens - 16) * groups});
    for (const auto [m, n] : {std::pair(64, 128), {128, 64}, {128, 128}, {128, 192}, {128, 256}, {256, 64}, {256, 128}})
      for (const StringRef shared : {"", "multicast_a", "multicast_b"}) {
        ScheduleCandidate candidate{{flag("swap_ab", false), number("tile_m", m), number("tile_n", n)}, m * groups};
        if (!shared.empty()) candidate.pins.push_back(flag(shared));
        space.candidates.push_back(candidate);
      }
    return space;
  }

 private:
  static constexpr int64_t kMostTokens = 32768;
};

}  // namespace

SearchSpace searchSpaceOf(fuse::KernelOp kernel) {
  SpaceBuilder builder(kernel.getContext());
  switch (scheduleKindOf(kernel)) {
    case ScheduleKind::Rows: return builder.rows();
    case ScheduleKind::Matmul: {
      fuse::ScaledMatmulOp product = *kernel.getOps<fuse::ScaledMatmulOp>().begin();
      const bool isContiguous = product.getLayout() == fuse::GroupLayout::Contiguous;
      const bool sharesRows = isContiguous || product.getLayout() == fuse::GroupLayout::Offsets;
      return builder.matmul(sharesRows ? fuse::shapeOf(product.getB()).front() : 1, isContiguous ? 128 : 1);
    }
    default: return {};
  }
}

}  // namespace warpsmith
