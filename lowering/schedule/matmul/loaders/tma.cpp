// Codes that lie in memory as a stage holds them: one TMA load for each buffer.
#include "lowering/schedule/matmul/loaders/loader.h"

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

class TmaWeights : public Loader {
 public:
  [[nodiscard]] bool readsWeightsAlone() const override { return true; }

  [[nodiscard]] Fill startTile(const Context& c, const WorkItem& item) const override {
    return [&c, item](Value k, const Stage& stage) {
      fuse::Builder& b = c.b;
      const Problem& problem = c.problem;
      const bool pairs = c.plan.multicast == Multicast::Weights;
      const Value together = problem.grouping ? b.notEqual(item.together, 0) : b.truth(true);
      const Value map =
          mapOf(c, problem.weights, c.plan.weightSide(), stage.weights.front(), c.plan.weights() / (pairs ? 2 : 1));
      for (auto [band, buffer] : llvm::enumerate(stage.weights))
        tile::TmaLoadOp::create(
            b, map,
            Context::coordinates(fuse::rankOf(problem.weights.codeValue), item.group,
                                 b.add(item.column, band * problem.bandWidth()), columnOf(c, c.plan.weightSide(), k)),
            buffer, pairs ? together : Value(), c.plan.streaming);
    };
  }
};

class TmaTokens : public Loader {
 public:
  [[nodiscard]] Fill startTile(const Context& c, const WorkItem& item) const override {
    return [&c, item](Value k, const Stage& stage) {
      loadTokens(c, item, mapOf(c, c.problem.tokens, c.plan.tokenSide(), stage.tokens, tokenBoxRows(c.plan)), k,
                 stage.tokens);
    };
  }
};

}  // namespace

void loadTokens(const Context& c, const WorkItem& item, Value map, Value k, Value buffer) {
  const Values corner = Context::coordinates(fuse::rankOf(c.problem.tokens.codeValue), item.group, item.row,
                                             columnOf(c, c.plan.tokenSide(), k));
  tile::TmaLoadOp::create(c.b, map, corner, buffer, c.plan.multicast == Multicast::Tokens ? c.b.truth(true) : Value());
}

const Loader& tmaWeights() { return instanceOf<TmaWeights>(); }
const Loader& tmaTokens() { return instanceOf<TmaTokens>(); }

}  // namespace warpsmith::matmul
