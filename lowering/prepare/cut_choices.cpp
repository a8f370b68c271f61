#include "lowering/prepare/cut_choices.h"

#include "lowering/analysis/legality.h"
#include "lowering/analysis/tiling_rules.h"
#include "lowering/prepare/stage_editing.h"
#include "lowering/prepare/token_sums.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace warpsmith {
namespace {

using fuse::shapeOf;
using Ops = SmallVector<Operation*>;
using Values = SmallVector<Value>;

/// One SM reads so many 16-bit weights in about the time of another launch.
constexpr int64_t kWeightsOfOneLaunch = 1 << 16;
constexpr size_t kMostCopies = 7;

bool isEnd(Operation* op) { return isa<fuse::StageOp, fuse::ReturnOp>(op); }

/// The same numbers as its operand, in as many bytes or more.
bool onlySpreads(Operation* op) {
  if (isa<fuse::ConvertOp, arith::ExtSIOp, arith::ExtUIOp>(op))
    return fuse::elementBits(op->getOperand(0).getType()) < fuse::elementBits(op->getResult(0).getType());
  return isa<fuse::BroadcastOp, fuse::ReshapeOp>(op);
}

/// Whether pointwise ops make it from memory and from the others of `stored`.
bool isCheapBeside(Value value, ArrayRef<Value> stored) {
  Values given = llvm::filter_to_vector(stored, [&](Value other) { return other != value; });
  for (fuse::StageOp stage : value.getParentBlock()->getOps<fuse::StageOp>())
    llvm::append_range(given, stage.getResults());
  return llvm::all_of(valuesBehind(value, given), [&](Value each) {
    Operation* op = each.getDefiningOp();
    return !op || llvm::is_contained(given, each) || op->getNumOperands() == 0 || fuse::isElementwise(op) ||
           onlySpreads(op);
  });
}

/// The fewest bytes from which a later stage can have `values`. Outputs and a product's operands stay as they are.
Values cheapestFormOf(ArrayRef<Value> values) {
  const auto isPinned = [](Value value) {
    return llvm::any_of(value.getUsers(), [](Operation* user) { return isEnd(user) || isa<fuse::ProductOp>(user); });
  };
  SetVector<Value> forms;
  for (Value value : values) {
    while (!isInMemory(value) && !isPinned(value) && onlySpreads(value.getDefiningOp()))
      value = value.getDefiningOp()->getOperand(0);
    forms.insert(value);
  }
  for (const Value value : llvm::to_vector(forms))
    if (!isPinned(value) && isCheapBeside(value, forms.getArrayRef())) forms.remove(value);
  return Values(forms.getArrayRef());
}

/// It is written last, so that any stage may still read what it overwrites.
bool updatesInputInPlace(Operation* op) {
  return isa<fuse::ScatterOp, fuse::WriteIfOp>(op) &&
         llvm::any_of(fuse::portsOf(op->getParentOfType<fuse::KernelOp>()),
                      [&](const fuse::Port& port) { return port.value == op->getResult(0) && port.has("may_alias"); });
}

bool reducesAcrossRows(Operation* op) {
  auto reduce = dyn_cast<fuse::ReduceOp>(op);
  return reduce && reduce.getDim() == 0 && reducesInLoop(reduce.getSource(), 0);
}

/// Whether the tiler evaluates the operand anew for this op, at coordinates of its own.
bool isLookedUp(OpOperand& operand) {
  return llvm::any_of(fuse::indexingOf(operand), [&](const fuse::DimUse& use) {
    if (use.kind == fuse::DimUse::Indirect) return !picksFromTile(operand.getOwner());
    return use.kind == fuse::DimUse::Offset && isTooWide(operand.get());
  });
}

bool looksUp(Operation* op) { return llvm::any_of(op->getOpOperands(), isLookedUp); }

class CutFinder {
 public:
  explicit CutFinder(Operation* end)
      : end_(end), ops_(opsBehind(end->getOperands())), anchors_(llvm::filter_to_vector(ops_, needsOwnSchedule)) {}

  [[nodiscard]] std::optional<Cut> evident() const {
    if (anchors_.size() > 1)
      return after(anchors_.front(), needsOwnSchedule, anchors_[1],
                   describe(anchors_.front()) + " and " + describe(anchors_[1]) + " each need a launch to themselves");
    for (const auto find : {&CutFinder::beforeWholeRows, &CutFinder::beforeProduct, &CutFinder::aroundTotals,
                            &CutFinder::beforeRecomputing})
      if (std::optional<Cut> cut = (this->*find)()) return cut;
    return std::nullopt;
  }

  [[nodiscard]] std::optional<Cut> around(const Refusal& refusal) const {
    Operation* culprit = llvm::is_contained(ops_, refusal.culprit) ? refusal.culprit : nullptr;
    Operation* blamed = culprit ? culprit : end_;
    SmallVector<std::optional<Cut>, 4> cuts;
    if (Operation* anchor = anchors_.empty() ? nullptr : anchors_.front()) {
      const auto operands = llvm::filter_to_vector(
          anchor->getOperands(), [&](Value operand) { return llvm::is_contained(opsBehind(operand), culprit); });
      cuts.push_back(make(operands, "operands", blamed, refusal.reason));
      if (culprit) cuts.push_back(after(anchor, [&](Operation* op) { return op == culprit; }, blamed, refusal.reason));
      cuts.push_back(after(anchor, [](Operation* op) { return !fuse::isElementwise(op); }, blamed, refusal.reason));
      cuts.push_back(after(anchor, [](Operation*) { return true; }, blamed, refusal.reason));
      cuts.push_back(make(Values(anchor->getOperands()), "operands", blamed, refusal.reason));
    } else {
      if (culprit) cuts.push_back(make(cheapestFormOf(Values(culprit->getOperands())), "part", blamed, refusal.reason));
      if (culprit) cuts.push_back(make(Values(culprit->getResults()), "part", blamed, refusal.reason));
      cuts.push_back(inHalf(blamed, refusal.reason));
    }
    const auto* first = llvm::find_if(cuts, [](const std::optional<Cut>& cut) { return cut.has_value(); });
    return first == cuts.end() ? std::nullopt : *first;
  }

 private:
  /// Nothing if either stage would be the whole of this one.
  [[nodiscard]] std::optional<Cut> make(Values values, StringRef name, Operation* at, const Twine& reason) const {
    llvm::erase_if(values, [](Value value) { return isInMemory(value) || !canBeStored(value); });
    const auto staysBehind = [&](Value output) {
      return !llvm::is_contained(values, output) && !output.getDefiningOp<fuse::StageOp>();
    };
    if (values.empty() || llvm::none_of(end_->getOperands(), staysBehind)) return std::nullopt;
    return Cut{std::move(values), name, at->getLoc(), reason.str()};
  }

  /// Keeps with `anchor` all that follows from it, but for the ops that `mustWait` accepts and what follows from them.
  [[nodiscard]] std::optional<Cut> after(Operation* anchor, function_ref<bool(Operation*)> mustWait, Operation* at,
                                         const Twine& reason) const {
    SetVector<Operation*> early;
    SetVector<Operation*> late;
    const auto follows = [](Operation* op, const SetVector<Operation*>& others) {
      return llvm::any_of(op->getOperands(), [&](Value value) { return others.contains(value.getDefiningOp()); });
    };
    for (Operation* op : ops_) {
      if (op != anchor && (follows(op, late) || updatesInputInPlace(op) || mustWait(op)))
        late.insert(op);
      else if (op == anchor || follows(op, early))
        early.insert(op);
    }
    Values crossing;
    for (Operation* op : early)
      llvm::copy_if(op->getResults(), std::back_inserter(crossing), [&](Value result) {
        return llvm::any_of(result.getUsers(), [&](Operation* user) { return !early.contains(user); });
      });
    return make(cheapestFormOf(crossing), isa<fuse::ProductOp>(anchor) ? "product" : "sort", at, reason);
  }

  [[nodiscard]] std::optional<Cut> inHalf(Operation* at, const Twine& reason) const {
    const ArrayRef<Operation*> half = ArrayRef(ops_).take_front(ops_.size() / 2);
    Values crossing;
    for (Operation* op : ArrayRef(ops_).drop_front(half.size()))
      llvm::copy_if(op->getOperands(), std::back_inserter(crossing),
                    [&](Value operand) { return llvm::is_contained(half, operand.getDefiningOp()); });
    return make(cheapestFormOf(crossing), "part", at, reason);
  }

  [[nodiscard]] fuse::ProductOp product() const {
    return anchors_.empty() ? nullptr : dyn_cast<fuse::ProductOp>(anchors_.front());
  }

  [[nodiscard]] bool followsAnchor(Operation* op) const {
    return !anchors_.empty() && llvm::is_contained(opsBehind(op->getOperands()), anchors_.front());
  }

  /// As in a router's top-k: the product's tile would have to span all columns.
  [[nodiscard]] std::optional<Cut> beforeWholeRows() const {
    if (!product() || ShapedType::getNumElements(shapeOf(product().getB()).take_back(2)) <= kWeightsOfOneLaunch)
      return std::nullopt;
    const auto needsWholeRow = [&](Operation* op) {
      const std::optional<fuse::MovedDim> moved = fuse::movedDimOf(op);
      return moved && moved->use.kind == fuse::DimUse::Whole && followsAnchor(op) &&
             shapeOf(op->getOperand(0))[moved->dim] == shapeOf(product().getProduct()).back();
    };
    const auto* first = llvm::find_if(ops_, needsWholeRow);
    if (first == ops_.end()) return std::nullopt;
    return after(product(), needsWholeRow, *first,
                 "this needs whole rows of " + describe(product()) + ", which would leave all weights to a few SMs");
  }

  /// As in a norm before a GEMM.
  [[nodiscard]] std::optional<Cut> beforeProduct() const {
    if (!product()) return std::nullopt;
    Values tokens = {product().getA()};
    if (auto scaled = dyn_cast<fuse::ScaledMatmulOp>(*product())) tokens.push_back(scaled.getAScale());
    // The producer warps copy gathered rows as fast as TMA does.
    llvm::erase_if(tokens, [](Value value) {
      auto gather = value.getDefiningOp<fuse::GatherOp>();
      return gather && isInMemory(gather.getTable());
    });
    if (shapeOf(product().getProduct()).back() <= kWidestTile &&
        llvm::none_of(opsBehind(tokens), llvm::IsaPred<fuse::ReduceOp>))
      return std::nullopt;
    return make(tokens, "operands", product(), "each tile of " + describe(product()) + " would compute its rows again");
  }

  /// A sum over tokens is a loop of few blocks, so nothing else should be in it or wait behind it.
  [[nodiscard]] std::optional<Cut> aroundTotals() const {
    const Ops totals = llvm::filter_to_vector(ops_, [](Operation* op) {
      return reducesAcrossRows(op) && llvm::none_of(opsBehind(op->getOperands()), reducesAcrossRows);
    });
    Values ofRows;
    Values usedInRows;
    for (Operation* total : totals) {
      if (followsAnchor(total))
        return after(anchors_.front(), reducesAcrossRows, total,
                     "this needs every row of " + describe(anchors_.front()));
      const Value source = total->getOperand(0);
      if (llvm::any_of(opsBehind(source), llvm::IsaPred<fuse::ReduceOp, fuse::TopKOp>) &&
          !llvm::is_contained(ofRows, source))
        ofRows.push_back(source);
      const auto spreadsIt = [&](Operation* op) {
        return isa<fuse::BroadcastOp>(op) && llvm::is_contained(shapeOf(op->getResult(0)), shapeOf(source).front()) &&
               llvm::is_contained(opsBehind(op->getOperands()), total);
      };
      if (llvm::any_of(ops_, spreadsIt)) usedInRows.push_back(total->getResult(0));
    }
    if (!ofRows.empty())
      return make(ofRows, "rows", totals.front(), "all SMs can work on the rows before a few of them combine the rows");
    if (const auto wide =
            llvm::filter_to_vector(totals, [](Operation* op) { return isWideTokenSum(cast<fuse::ReduceOp>(op)); });
        !wide.empty())
      return Cut{llvm::map_to_vector(wide, [](Operation* op) { return splitTokenSum(cast<fuse::ReduceOp>(op)); }),
                 "chunks", wide.front()->getLoc(),
                 "all SMs can reduce chunks of the rows before a few of them combine the chunks"};
    if (usedInRows.empty()) return std::nullopt;
    return make(usedInRows, "totals", usedInRows.front().getDefiningOp(), "every row needs this total over all rows");
  }

  /// Lookups of lookups multiply: each path from an output to a value computes it once more.
  [[nodiscard]] std::optional<Cut> beforeRecomputing() const {
    DenseMap<Value, llvm::SmallDenseSet<size_t>> paths;
    for (const Value output : end_->getOperands()) paths[output].insert(0);
    for (Operation* op : llvm::reverse(ops_))
      for (const Value result : op->getResults()) {
        const llvm::SmallDenseSet<size_t> own = paths.lookup(result);
        if (own.size() > kMostCopies) {
          if (llvm::none_of(opsBehind(result), looksUp)) continue;
          return make({result}, "part", op, "lookups would compute this " + Twine(own.size()) + " times");
        }
        for (OpOperand& operand : op->getOpOperands())
          for (const size_t path : own)
            paths[operand.get()].insert(isLookedUp(operand) ? size_t{llvm::hash_combine(path, &operand)} : path);
      }
    return std::nullopt;
  }

  Operation* end_;
  Ops ops_, anchors_;
};

}  // namespace

std::optional<Cut> findEvidentCut(Operation* end) { return CutFinder(end).evident(); }

std::optional<Cut> findCutFor(const Refusal& refusal, Operation* end) { return CutFinder(end).around(refusal); }

}  // namespace warpsmith
