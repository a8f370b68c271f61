// flatten-choices. A bundle holds a plain list of launches, and the runtime skips those whose grid is empty.
#include "dialects/fuse/builder.h"
#include "lowering/passes.h"
#include "mlir/IR/Matchers.h"

namespace warpsmith {

#define GEN_PASS_DEF_FLATTENCHOICES
#include "lowering/passes.pass-decls.inc"

namespace {

/// Moves the launches of a choice ahead of it. They run where `runs` holds, which may be null.
void flatten(fuse::Builder& host, host::ChooseOp choice, Value runs, Operation* before) {
  for (auto [index, option] : llvm::enumerate(choice.getOps<host::CaseOp>())) {
    const Value isChosen = host.both(runs, host.equal(choice.getIndex(), index));
    if (const StringAttr stage = choice.getStageAttr())
      option.walk([&](host::LaunchOp launch) {
        launch.setStageAttr(stage);
        launch.setStageVariant(option.getName());
      });
    for (Operation& op : llvm::make_early_inc_range(*option.getBody())) {
      auto launch = dyn_cast<host::LaunchOp>(op);
      if (!launch) {
        flatten(host, cast<host::ChooseOp>(op), isChosen, before);
        continue;
      }
      launch.getGridXMutable().set(host.select(isChosen, launch.getGridX(), 0));
      // A launch that is left out may have sizes beyond a grid's limits, along any axis.
      for (OpOperand* axis : {&launch.getGridYMutable(), &launch.getGridZMutable()})
        if (!matchPattern(axis->get(), m_One())) axis->set(host.select(isChosen, axis->get(), 1));
      launch->moveBefore(before);
    }
  }
}

struct FlattenChoices : impl::FlattenChoicesBase<FlattenChoices> {
  void runOnOperation() override {
    for (host::VariantOp variant : getOperation().getOps<host::VariantOp>())
      for (host::ChooseOp choice : llvm::to_vector(variant.getOps<host::ChooseOp>())) {
        fuse::Builder host(choice.getLoc(), variant);
        flatten(host, choice, {}, choice);
        choice.erase();
      }
  }
};

}  // namespace
}  // namespace warpsmith
