// Codes that lie in memory as a stage holds them: one TMA load for each buffer.
#include "lowering/schedule/matmul/loaders/loader.h"
#include "lowering/schedule/matmul/tile_scheduler.h"

namespace warpsmith::matmul {
namespace {

/// Where `k` is in a side's tensor map, whose elements may be words of packed codes.
Value columnOf(const Context& c, tile::MmaSide side, Value k) {
  const int64_t columns = stagedColumns(c.plan, side, 32);
  return columns == 32 ? k : c.b.mul(c.b.divUnsigned(k, 32), columns);
}

Value mapOf(const Context& c, const Operand& operand, tile::MmaSide side, Value buffer, int64_t rows) {
  return c.tensorMap(*operand.codes, stagedColumns(c.plan, side, c.problem.k), cast<tile::BufferType>(buffer.getType()),
                     rows);
}

int64_t weightBoxRows(const Plan& plan) {
  return plan.weights() / (plan.multicast == Multicast::Weights && !plan.joinsBands ? 2 : 1);
}

Value weightMap(const Context& c, tile::BufferType buffer) {
  const Plan& plan = c.plan;
  const fuse::Port& port = *c.problem.weights.codes;
  const int64_t columns = stagedColumns(plan, plan.weightSide(), c.problem.k);
  return c.problem.interleavesBands ? c.bandMap(port, columns, buffer, weightBoxRows(plan))
                                    : c.tensorMap(port, columns, buffer, weightBoxRows(plan));
}

/// In `weightMap`, of a column of the product and one of the map.
Values weightCorner(const Context& c, Value group, int64_t band, Value column, Value along) {
  const bool hasBandAxis = c.problem.interleavesBands;
  Values corner = Context::coordinates(fuse::rankOf(c.problem.weights.codeValue), group,
                                       hasBandAxis ? column : c.problem.weightRow(c.b, band, column), along);
  if (hasBandAxis) corner.insert(corner.end() - 2, c.b.i32(band));
  return corner;
}

/// The blocks that share weights read them at about the same time. But a large output would evict them even sooner.
Value isWorthStreaming(const Context& c) {
  constexpr int64_t kMostOutputBytes = 24 << 20, kCachedWeightBytes = 48 << 20, kLineBytes = 128;
  ProgramBuilder& host = c.host;
  const Problem& problem = c.problem;
  const Value rows = problem.layout == GroupLayout::Masked ? host.mul(expectedRows(host, problem), problem.groups)
                                                           : rowsOf(host, problem);
  int64_t most = kMostOutputBytes / problem.outputRowBytes;
  if (!problem.grouping) most = std::min(most, c.plan.raster * c.plan.tokens());
  // Where rows start inside lines, two stages share a line. Once L2 is full, the second has to fetch it again.
  const int64_t rowBytes = problem.k * fuse::elementBits(problem.weights.codeType()) / 8;
  const int64_t groupsInCache = kCachedWeightBytes / (problem.n * rowBytes);
  if (rowBytes % kLineBytes != 0 && groupsInCache < problem.groups) most = std::min(most, groupsInCache);
  return c.b.equal(host.select(host.lessEqual(rows, most), host.i32(0), 1), 0);
}

class TmaWeights : public Loader {
 public:
  [[nodiscard]] bool readsWeightsAlone() const override { return true; }

  [[nodiscard]] Fill startTile(const Context& c, const WorkItem& item) const override {
    return [&c, item](Value k, const Stage& stage) {
      fuse::Builder& b = c.b;
      const Problem& problem = c.problem;
      const bool pairs = c.plan.multicast == Multicast::Weights && !c.plan.isPaired();
      const Value column = c.stagedStart(c.plan.weightSide(), c.plan.weights(), item.column);
      const Value together = problem.grouping ? b.notEqual(item.together, 0) : b.truth(true);
      const Value map = weightMap(c, cast<tile::BufferType>(stage.weights.front().getType()));
      const Value streams = c.plan.streaming ? Value() : isWorthStreaming(c);
      for (auto [band, buffer] : llvm::enumerate(stage.weights))
        tile::TmaLoadOp::create(
            b, map,
            weightCorner(c, item.group, static_cast<int64_t>(band), column, columnOf(c, c.plan.weightSide(), k)),
            buffer, pairs ? together : Value(), c.plan.streaming == true, streams, /*count=*/Value(),
            /*parts=*/Value(), /*part_rows=*/0, c.plan.joinsBands ? problem.bandWidth() : 0);
    };
  }
};

/// TMA takes longer to fill a row with zeros than to load it, so a box has no more rows than the tensor.
void loadExactly(const Context& c, const WorkItem& item, Value k, Value buffer) {
  ProgramBuilder& host = c.host;
  const int64_t tile = c.plan.tokens();
  const Value rows = host.once("box rows " + Twine(tile), [&] {
    const Value isHeeded = host.notEqual(host::HasBoxRowsOp::create(host, host.getI64Type()), 0);
    return host.select(isHeeded, host.min(host.max(rowsOf(host, c.problem), 1), tile), tile);
  });
  const Value map = c.tensorMap(*c.problem.tokens.codes, stagedColumns(c.plan, c.plan.tokenSide(), c.problem.k),
                                cast<tile::BufferType>(buffer.getType()), tile, rows);
  loadTokens(c, item, map, k, buffer).getCountMutable().assign(host.convert(rows, host.getI32Type()));
}

class TmaTokens : public Loader {
 public:
  [[nodiscard]] Fill startTile(const Context& c, const WorkItem& item) const override {
    return [&c, item](Value k, const Stage& stage) {
      if (hasExactTokenBox(c.problem, c.plan)) return loadExactly(c, item, k, stage.tokens);
      const Value map = mapOf(c, c.problem.tokens, c.plan.tokenSide(), stage.tokens, tokenBoxRows(c.plan));
      tile::TmaLoadOp load = loadTokens(c, item, map, k, stage.tokens);
      const int64_t rows = tokenPartRows(c.problem, c.plan);
      if (rows == 0) return;
      load.getCountMutable().assign(item.rows);
      load.getPartsMutable().assign(mapOf(c, c.problem.tokens, c.plan.tokenSide(), stage.tokens, rows));
      load.setPartRows(rows);
    };
  }
};

}  // namespace

/// Two wgmmas of half the width would each read the tokens from shared memory, which has no clocks to spare.
bool canJoinBands(const Problem& problem, const Plan& plan) {
  return isa<tile::WgmmaAttr>(plan.atom) && !problem.isScaled() && !plan.swapped && plan.bands == 2 &&
         plan.tileN <= 256 && !problem.interleavesBands && llvm::is_contained(plan.loaders, &tmaWeights());
}

bool hasExactTokenBox(const Problem& problem, const Plan& plan) {
  return movesLastTileBack(problem, plan) && plan.multicast != Multicast::Tokens;
}

int64_t tokenPartRows(const Problem& problem, const Plan& plan) {
  if (hasExactTokenBox(problem, plan)) return 1;
  // Unless routing sizes the groups, a large tile is taken only where there are rows to fill it.
  const bool isRouted = problem.layout == GroupLayout::Offsets || problem.layout == GroupLayout::Masked;
  if (plan.multicast == Multicast::Tokens || (!isRouted && plan.tileM * plan.tileN > 128 * 128)) return 0;
  const int64_t rows = std::max<int64_t>(plan.tokens() / 4, 8);
  return rows % 8 == 0 && rows < plan.tokens() ? rows : 0;
}

tile::TmaLoadOp loadTokens(const Context& c, const WorkItem& item, Value map, Value k, Value buffer) {
  const Values corner = Context::coordinates(fuse::rankOf(c.problem.tokens.codeValue), item.group,
                                             c.stagedStart(c.plan.tokenSide(), c.plan.tokens(), item.row),
                                             columnOf(c, c.plan.tokenSide(), k));
  return tile::TmaLoadOp::create(
      c.b, map, corner, buffer,
      c.plan.multicast == Multicast::Tokens && !c.plan.isPaired() ? c.b.truth(true) : Value());
}

void prefetchWeights(const Context& c, Value group, Value column) {
  fuse::Builder& b = c.b;
  const Plan& plan = c.plan;
  const tile::BufferType buffer = codeBuffer(plan, plan.weightSide(), plan.weights());
  const int64_t rows = weightBoxRows(plan);
  const Value map = weightMap(c, buffer);
  const Value first = b.mul(c.firstStep(), buffer.columns());
  const Value end = b.add(first, std::min(plan.prefetch, plan.steps) * buffer.columns());
  emitLoop(b, first, end, buffer.panelColumns(), [&](Value k) {
    for (int64_t band = 0; band < plan.bands; ++band)
      for (int64_t row = 0; row < plan.weights(); row += rows)
        tile::TmaPrefetchOp::create(b, map, weightCorner(c, group, band, b.add(column, row), k));
  });
}

const Loader& tmaWeights() { return instanceOf<TmaWeights>(); }
const Loader& tmaTokens() { return instanceOf<TmaTokens>(); }

}  // namespace warpsmith::matmul
