// assign-layouts: gives every tile of a kernel a layout.
//
// Some tiles have a home: a layout that follows from how they are made. A schedule's seed has one, so does the result
// of a reduction, and ops pass their operand's on. All others (loads, iotas, broadcasts and arithmetic on them) are
// cheap to make in any layout, and are made in each one that a user asks for. So data moves between threads only
// where a tile with a home is needed somewhere else, and no such move is ever inserted just to be deleted.
#include <numeric>

#include "dialects/tile/ops.h"
#include "llvm/ADT/TypeSwitch.h"
#include "lowering/default_layout.h"
#include "lowering/joined_lines.h"
#include "lowering/passes.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace warpsmith {

#define GEN_PASS_DEF_ASSIGNLAYOUTS
#include "lowering/passes.pass-decls.inc"

namespace {

using fuse::rankOf;
using fuse::shapeOf;
using tile::Axis;
using tile::Layout;

bool needsLayout(Value value) { return tile::needsLayout(value.getType()); }

/// Ops that this pass may repeat in several layouts.
bool isRebuilt(Operation* op) {
  if (!op || op->getNumResults() == 0 || !needsLayout(op->getResult(0))) return false;
  return fuse::runsOnTiles(op) || isa<tile::RelayoutOp, tile::LoadOp>(op);
}

/// The dimension along which an op such as a slice shifts its operands.
std::optional<int64_t> offsetDim(Operation* op) {
  const std::optional<fuse::MovedDim> moved = fuse::movedDimOf(op);
  return moved && moved->use.kind == fuse::DimUse::Offset ? std::optional(moved->dim) : std::nullopt;
}

/// Then it only renames the layout's dimensions. Any other goes through shared memory, so that both sides coalesce.
bool keepsVectors(fuse::TransposeOp op) { return op.getDims().back() == rankOf(op) - 1; }

/// Every thread of a line learns all winners. Unless they are few, the lanes then share out the work on them.
Layout winnersLayout(const Layout& keys, int64_t dim, int64_t k) {
  auto lanesWanted = static_cast<int64_t>(k <= 2 ? 1 : llvm::PowerOf2Ceil(k));
  SmallVector<tile::Factor> factors;
  for (const tile::Factor& factor : keys.factors()) {
    if (factor.dim != dim) {
      factors.push_back(factor);
    } else if (factor.axis != Axis::Register) {
      const int64_t used = factor.axis == Axis::Lane ? std::min(factor.size, lanesWanted) : 1;
      factors.append({{factor.axis, used, dim}, {factor.axis, factor.size / used, tile::Factor::kCopy}});
      lanesWanted /= used;
    }
  }
  return Layout(factors).resized(dim, k);
}

/// The fewest 4- or 6-bit elements that fill whole bytes; 1 for other types.
int64_t elementsInWholeBytes(Value tile) {
  const int64_t bits = fuse::elementBits(tile.getType());
  return bits >= 8 || bits == 1 ? 1 : 8 / std::gcd<int64_t>(bits, 8);
}

bool holdsWholeBytes(Value tile, const Layout& layout) {
  return rankOf(tile) == 0 || layout.run(rankOf(tile) - 1) % elementsInWholeBytes(tile) == 0;
}

/// A radix select has threads for many more keys than it chooses. Long runs would leave its results to a few of them.
Spread forSelection(Value tile, Spread spread) {
  const auto share = llvm::divideCeilSigned(ShapedType::getNumElements(shapeOf(tile)), spread.threads);
  spread.run = std::min(spread.run, static_cast<int64_t>(llvm::PowerOf2Ceil(share)));
  return spread;
}

class LayoutAssignment {
 public:
  explicit LayoutAssignment(tile::KernelOp kernel) : kernel_(kernel), joined_(kernel) {
    kernel.walk([&](tile::RadixSelectOp) { selectsByRadix_ = true; });
  }

  void run() {
    SmallVector<Operation*> rebuilt;
    SmallVector<Operation*> fixed;
    kernel_.walk<WalkOrder::PreOrder>([&](Operation* op) {
      if (isRebuilt(op)) {
        rebuilt.push_back(op);
        if (const std::optional<Layout> home = findHome(op))
          for (const Value result : op->getResults()) homes_[result] = *home;
      } else {
        fixed.push_back(op);
        settleResults(op);
      }
    });
    for (Operation* op : fixed) supplyOperands(op);
    for (Operation* op : llvm::reverse(rebuilt)) {
      op->dropAllUses();
      op->erase();
    }
    for (auto [value, layout] : settled_) value.setType(tile::withLayout(value.getType(), layout));
  }

 private:
  /// An op that gives its regions to part of the block says how many threads they have.
  Spread spreadAt(Value value) {
    auto nearest = [&](StringRef name) {
      Operation* op = value.getParentRegion()->getParentOp();
      while (op != kernel_ && !op->hasAttrOfType<IntegerAttr>(name)) op = op->getParentOp();
      return op == kernel_ ? std::nullopt : std::optional(op->getAttrOfType<IntegerAttr>(name).getInt());
    };
    const int64_t threads = nearest("threads").value_or(kernel_.getThreads());
    return {threads, std::min<int64_t>(threads, nearest("row_threads").value_or(kernel_.getRowThreads())),
            nearest("run").value_or(kernel_.getRun())};
  }

  Layout fallback(Value value) {
    Spread spread = spreadAt(value);
    if (selectsByRadix_) spread = forSelection(value, spread);
    spread.run = std::lcm(spread.run, elementsInWholeBytes(value));
    // A lone dimension is otherwise spread as rows are, which have no runs.
    if (rankOf(value) == 1 && elementsInWholeBytes(value) > 1)
      return defaultLayout({1, shapeOf(value).front()}, spread).keep({1});
    return joined_.layoutOf(shapeOf(value), spread);
  }

  /// The layout of an operand or a result of an op that stays, if nothing else decides it.
  Layout defaultFor(Operation* op, Value value) {
    if (!isa<tile::RadixSelectOp>(op)) return fallback(value);
    Spread spread = spreadAt(op->getResult(0));
    spread.rowThreads = spread.threads;
    return defaultLayout(shapeOf(value), forSelection(value, spread));
  }

  std::optional<Layout> homeOf(Value value) {
    if (!isa<ShapedType>(value.getType())) return std::nullopt;
    if (!needsLayout(value)) return tile::layoutOf(value);
    auto home = homes_.find(value);
    return home == homes_.end() ? std::nullopt : std::optional(home->second);
  }

  Layout homeOrFallback(Value value) { return homeOf(value).value_or(fallback(value)); }

  /// The layout in which a load or a store of `value` works, when `wanted` would be the best.
  Layout accessLayout(Value value, const Layout& wanted) {
    return holdsWholeBytes(value, wanted) ? wanted : fallback(value);
  }

  std::optional<Layout> findHome(Operation* op) {
    using Result = std::optional<Layout>;
    const Value result = op->getResult(0);
    const Result source = op->getNumOperands() > 0 ? homeOf(op->getOperand(0)) : std::nullopt;
    if (const std::optional<int64_t> dim = offsetDim(op))
      return source ? Result(source->resized(*dim, shapeOf(result)[*dim])) : std::nullopt;
    return llvm::TypeSwitch<Operation*, Result>(op)
        .Case<fuse::BroadcastOp, fuse::IotaOp>([](auto) { return std::nullopt; })
        .Case([&](fuse::ReshapeOp reshape) -> Result {
          if (!source) return std::nullopt;
          return source->reshaped(shapeOf(reshape.getSource()), shapeOf(result)).value_or(fallback(result));
        })
        .Case([&](fuse::TransposeOp transpose) -> Result {
          if (!keepsVectors(transpose)) return fallback(result);
          return source ? Result(source->keep(transpose.getDims())) : std::nullopt;
        })
        .Case([&](fuse::ReduceOp reduce) {
          return homeOrFallback(reduce.getSource()).without(reduce.getDimAttr().getInt(), rankOf(reduce.getSource()));
        })
        .Case([&](fuse::TopKOp topK) {
          return winnersLayout(homeOrFallback(topK.getKeys()), rankOf(result) - 1, shapeOf(result).back());
        })
        .Case([&](fuse::TopKMaskOp mask) { return homeOrFallback(mask.getKeys()); })
        .Case([&](fuse::ScanOp) { return fallback(result); })
        .Case([&](fuse::TakeOp take) { return homeOrFallback(take.getIndices()); })
        .Default([&](Operation*) -> Result {
          auto load = dyn_cast<tile::LoadOp>(op);
          for (const Value operand : op->getOperands())
            if (const Result home = homeOf(operand)) return load ? accessLayout(result, *home) : home;
          // Only memory that nobody writes meanwhile reads the same twice.
          return !load || tile::isLocal(load.getAccess()) ? std::nullopt : Result(fallback(result));
        });
  }

  /// The layout in which `op` needs an operand, to make its result in `layout`.
  Layout operandLayout(Operation* op, OpOperand& operand, const Layout& layout) {
    const Value value = operand.get();
    if (const std::optional<int64_t> dim = offsetDim(op)) {
      const Layout same = layout.resized(*dim, shapeOf(value)[*dim]);
      // A thin slice's layout may leave most threads with copies, and the rest with the whole source.
      const Layout spread = fallback(value);
      return homeOf(value).value_or(same.count(Axis::Register) <= 2 * spread.count(Axis::Register) ? same : spread);
    }
    return llvm::TypeSwitch<Operation*, Layout>(op)
        .Case([&](fuse::BroadcastOp broadcast) { return layout.keep(broadcast.getDims()); })
        .Case([&](fuse::ReshapeOp reshape) {
          return homeOf(value).value_or(layout.reshaped(shapeOf(reshape), shapeOf(value)).value_or(fallback(value)));
        })
        .Case([&](fuse::TransposeOp transpose) {
          return keepsVectors(transpose) ? layout.keep(invertPermutationVector(transpose.getDims()))
                                         : homeOrFallback(value);
        })
        .Case<fuse::ReduceOp, fuse::TopKOp>([&](auto) { return homeOrFallback(op->getOperand(0)); })
        .Case([&](fuse::TakeOp) { return operand.getOperandNumber() == 0 ? homeOrFallback(value) : layout; })
        .Default([&](Operation*) { return layout; });
  }

  /// `value` in `layout`, made right after the op that defines it.
  Value get(Value value, const Layout& layout) {
    const Type type = tile::withLayout(value.getType(), layout);
    if (const Value made = made_.lookup({value, type})) return made;
    Operation* op = value.getDefiningOp();
    Layout own = homeOf(value).value_or(layout);
    if (isa_and_present<tile::LoadOp>(op) && isRebuilt(op)) own = accessLayout(value, own);

    if (own != layout) {
      const Value source = get(value, own);
      OpBuilder builder(value.getContext());
      builder.setInsertionPointAfterValue(source);
      made_[{value, type}] = tile::RelayoutOp::create(builder, value.getLoc(), type, source);
    } else if (!isRebuilt(op)) {
      return value;
    } else if (auto seed = dyn_cast<tile::RelayoutOp>(op)) {
      return get(seed.getSource(), layout);
    } else {
      rebuild(op, layout);
    }
    return made_.at({value, type});
  }

  void rebuild(Operation* op, const Layout& layout) {
    SmallVector<Value> operands;
    for (OpOperand& operand : op->getOpOperands())
      operands.push_back(isa<ShapedType>(operand.get().getType())
                             ? get(operand.get(), operandLayout(op, operand, layout))
                             : operand.get());
    Operation* copy = OpBuilder(op).clone(*op);
    copy->setOperands(operands);
    for (auto [old, made] : llvm::zip(op->getResults(), copy->getResults())) {
      made.setType(tile::withLayout(old.getType(), layout));
      made_[{old, made.getType()}] = made;
    }
  }

  /// What loops, branches and other ops that stay define without a layout gets the default one.
  void settleResults(Operation* op) {
    SmallVector<Value> values(op->getResults());
    for (Region& region : op->getRegions()) llvm::append_range(values, region.getArguments());
    for (const Value value : llvm::make_filter_range(values, needsLayout)) {
      homes_[value] = defaultFor(op, value);
      settled_.emplace_back(value, homes_[value]);
    }
  }

  void supplyOperands(Operation* op) {
    std::optional<Layout> wanted;
    // A store to other ranks keeps the default layout, whose run the schedule has made wide enough for it.
    if (auto store = dyn_cast<tile::StoreOp>(op);
        store && needsLayout(store.getValue()) && tile::isLocal(store.getAccess()))
      wanted = accessLayout(store.getValue(), homeOrFallback(store.getValue()));
    if (auto demand = dyn_cast<tile::RelayoutOp>(op))
      wanted = homeOf(demand.getSource()).value_or(tile::layoutOf(demand));
    for (OpOperand& operand : op->getOpOperands())
      if (needsLayout(operand.get())) operand.set(get(operand.get(), wanted.value_or(defaultFor(op, operand.get()))));
  }

  tile::KernelOp kernel_;
  bool selectsByRadix_ = false;
  JoinedLines joined_;
  DenseMap<Value, Layout> homes_;
  SmallVector<std::pair<Value, Layout>> settled_;
  DenseMap<std::pair<Value, Type>, Value> made_;
};

struct AssignLayouts : impl::AssignLayoutsBase<AssignLayouts> {
  void runOnOperation() override { LayoutAssignment(getOperation()).run(); }
};

}  // namespace
}  // namespace warpsmith
