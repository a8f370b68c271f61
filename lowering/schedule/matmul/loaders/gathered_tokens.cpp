// Tokens that are gathered rows of an input: cp.async brings each row's part straight into the swizzled buffer.
#include "lowering/schedule/matmul/loaders/loader.h"
#include "lowering/schedule/matmul/loaders/operand_tiler.h"

namespace warpsmith::matmul {
namespace {

class GatheredTokens : public Loader {
 public:
  llvm::Error check(const Problem& /*problem*/, const Plan& plan) const override {
    return plan.multicast == Multicast::Tokens ? refuse("multicast_a needs TMA, but the tokens are gathered")
                                               : llvm::Error::success();
  }

  [[nodiscard]] Fill startTile(const Context& c, const WorkItem& item) const override {
    const Value rows = gatheredRows(c, item, c.problem.tokens.gatheredRows, *c.problem.tokens.codes);
    return [&c, rows, item](Value k, const Stage& stage) {
      fuse::Builder& b = c.b;
      const fuse::Port& table = *c.problem.tokens.codes;
      const int64_t bytesOf32 = 4 * fuse::elementBits(table.type);
      const Value skipped = b.mul(b.divUnsigned(k, 32), bytesOf32);
      const Value bytes =
          c.overrunsK() ? b.sub(c.problem.k / 32 * bytesOf32, skipped) : b.i32(c.plan.tileK / 32 * bytesOf32);
      // With 32 bits, a row's address is one mad.wide.
      const Value stride = c.i64(c.host.convert(c.host.strideBytes(table, 0), b.getI32Type()));
      tile::AsyncCopyOp::create(b, b.add(c.host.address(table), c.i64(skipped)), rows, stride, bytes, stage.tokens,
                                /*step=*/Value(), item.rows);
    };
  }
};

}  // namespace

Value gatheredRows(const Context& c, const WorkItem& item, Value indices, const fuse::Port& table) {
  return c.laidOut(OperandTiler(c, item, c.b.i32(0), c.plan.tokens()).tableRows(indices, table),
                   tile::laneLayout(c.plan.tokens()));
}

const Loader& gatheredTokens() { return instanceOf<GatheredTokens>(); }

}  // namespace warpsmith::matmul
