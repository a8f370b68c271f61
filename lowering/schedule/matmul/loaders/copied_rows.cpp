// Codes by cp.async, which brings each row's part straight into the swizzled buffer: tokens that are gathered rows of
// an input, both operands on a target without TMA, and codes that the atom wants padded.
#include "lowering/schedule/matmul/loaders/loader.h"
#include "lowering/schedule/matmul/loaders/operand_tiler.h"

namespace warpsmith::matmul {
namespace {

/// The `rows` of one group of `table`, from `k` on. Those from `count` on need not be copied.
void copyRows(const Context& c, const fuse::Port& table, Value group, Value rows, Value count, Value k, Value buffer) {
  fuse::Builder& b = c.b;
  const int64_t rank = fuse::rankOf(table.value);
  const int64_t bytesOf32 = 4 * fuse::elementBits(table.type);
  const Value skipped = b.mul(b.divUnsigned(k, 32), bytesOf32);
  const Value bytes =
      c.overrunsK() ? b.sub(c.problem.k / 32 * bytesOf32, skipped) : b.i32(c.plan.tileK / 32 * bytesOf32);
  // With 32 bits, a row's address is one mad.wide.
  const Value stride = c.i64(c.host.convert(c.host.strideBytes(table, rank - 2), b.getI32Type()));
  Value first = b.add(c.host.address(table), c.i64(skipped));
  if (rank == 3) first = b.add(first, b.mul(c.i64(group), c.host.strideBytes(table, 0)));
  const auto type = cast<tile::BufferType>(buffer.getType());
  const int64_t piece = kTmaAlignment * (c.plan.tileK / 32 * bytesOf32) / (type.columns() * type.elementBytes());
  tile::AsyncCopyOp::create(b, first, rows, stride, bytes, buffer, /*step=*/Value(), count, piece);
}

/// `count` rows from `first` on, `step` apart, and then -1 up to `size`.
Value regularRows(const Context& c, int64_t size, Value first, Value count, int64_t step = 1) {
  fuse::Builder& b = c.b;
  const Value place = b.iota({size}, 0, b.getI32Type());
  return c.laidOut(b.select(b.less(place, count), b.add(step == 1 ? place : b.mul(place, step), first), -1),
                   tile::laneLayout(size));
}

class CopiedTokens : public Loader {
 public:
  llvm::Error check(const Problem& /*problem*/, const Plan& plan) const override {
    return plan.multicast == Multicast::Tokens && !plan.isPaired()
               ? refuse("multicast_a needs TMA, but the tokens are gathered")
               : llvm::Error::success();
  }

  [[nodiscard]] Fill startTile(const Context& c, const WorkItem& whole) const override {
    const Operand& tokens = c.problem.tokens;
    const int64_t count = c.plan.stagedRows(c.plan.tokenSide(), c.plan.tokens());
    const Value skipped = c.stagedStart(c.plan.tokenSide(), c.plan.tokens(), c.b.i32(0));
    WorkItem item = whole;
    item.row = c.b.add(whole.row, skipped);
    item.rows = c.b.sub(whole.rows, skipped);
    const Value rows = tokens.gatheredRows ? gatheredRows(c, item, tokens.gatheredRows, *tokens.codes, count)
                                           : regularRows(c, count, item.row, item.rows);
    return [&c, rows, item](Value k, const Stage& stage) {
      copyRows(c, *c.problem.tokens.codes, item.group, rows, item.rows, k, stage.tokens);
    };
  }
};

class CopiedWeights : public Loader {
 public:
  [[nodiscard]] bool readsWeightsAlone() const override { return true; }
  [[nodiscard]] int64_t registers(const Problem& problem, const Plan& plan) const override {
    return plan.isPaired() && problem.k % plan.tileK != 0 ? 96 : 80;
  }

  [[nodiscard]] Fill startTile(const Context& c, const WorkItem& item) const override {
    const int64_t width = c.problem.bandWidth();
    const Value column = c.stagedStart(c.plan.weightSide(), c.plan.weights(), item.column);
    const auto rows = llvm::map_to_vector(llvm::seq(c.plan.bands), [&](int64_t band) {
      return regularRows(c, c.plan.stagedRows(c.plan.weightSide(), c.plan.weights()),
                         c.problem.weightRow(c.b, band, column), c.b.sub(width, column), c.problem.weightRowStep());
    });
    return [&c, rows, item](Value k, const Stage& stage) {
      for (const auto [own, buffer] : llvm::zip(rows, stage.weights))
        copyRows(c, *c.problem.weights.codes, item.group, own, /*count=*/Value(), k, buffer);
    };
  }
};

}  // namespace

Value gatheredRows(const Context& c, const WorkItem& item, Value indices, const fuse::Port& table, int64_t count) {
  return c.laidOut(OperandTiler(c, item, c.b.i32(0), count).tableRows(indices, table), tile::laneLayout(count));
}

void loadPaddedCodes(Plan& plan) {
  const auto replace = [&](tile::MmaSide side, const Loader* byTma, const Loader* byCopies) {
    if (plan.atom.getStagedBits(side) != fuse::elementBits(plan.atom.getElement(side)))
      llvm::replace(plan.loaders, byTma, byCopies);
  };
  replace(plan.tokenSide(), &tmaTokens(), &copiedTokens());
  replace(plan.weightSide(), &tmaWeights(), &copiedWeights());
}

const Loader& copiedTokens() { return instanceOf<CopiedTokens>(); }
const Loader& copiedWeights() { return instanceOf<CopiedWeights>(); }

}  // namespace warpsmith::matmul
