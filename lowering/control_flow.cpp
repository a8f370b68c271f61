#include "lowering/control_flow.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

namespace warpsmith {
namespace {

ValueRange enter(fuse::Builder& b, Region& region, TypeRange types) {
  return b.createBlock(&region, {}, types, SmallVector<Location>(types.size(), b.getLoc()))->getArguments();
}

/// `before` returns the condition and then the values for `after`.
Values makeWhile(fuse::Builder& b, ValueRange carried, function_ref<Values(ValueRange)> before,
                 function_ref<Values(ValueRange)> after) {
  auto loop = scf::WhileOp::create(b, carried.getTypes(), carried);
  const OpBuilder::InsertionGuard guard(b);
  const Values decided = before(enter(b, loop.getBefore(), carried.getTypes()));
  scf::ConditionOp::create(b, decided.front(), ArrayRef(decided).drop_front());
  scf::YieldOp::create(b, after(enter(b, loop.getAfter(), carried.getTypes())));
  return loop.getResults();
}

}  // namespace

Values loopFor(fuse::Builder& b, fuse::Operand count, ValueRange carried,
               function_ref<Values(Value, ValueRange)> body) {
  auto loop = scf::ForOp::create(b, b.i32(0), b.as(count, b.getI32Type()), b.i32(1), carried,
                                 [](OpBuilder&, Location, Value, ValueRange) {});
  const OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(loop.getBody());
  scf::YieldOp::create(b, body(loop.getInductionVar(), loop.getRegionIterArgs()));
  return loop.getResults();
}

Values rolledLoop(fuse::Builder& b, int64_t count, ValueRange carried, function_ref<Values(Value, ValueRange)> body) {
  return loopFor(b, count, carried, [&](Value turn, ValueRange values) {
    turn.getParentBlock()->getParentOp()->setAttr(kNoUnroll, b.getUnitAttr());
    return body(turn, values);
  });
}

Values loopWhile(fuse::Builder& b, ValueRange carried, function_ref<Value(ValueRange)> condition,
                 function_ref<Values(ValueRange)> body) {
  auto test = [&](ValueRange values) {
    Values decided = {condition(values)};
    llvm::append_range(decided, values);
    return decided;
  };
  return makeWhile(b, carried, test, body);
}

Values doWhile(fuse::Builder& b, ValueRange carried, function_ref<Values(ValueRange)> body) {
  return makeWhile(b, carried, body, [](ValueRange values) { return Values(values); });
}

Values branch(fuse::Builder& b, Value condition, function_ref<Values()> yes, function_ref<Values()> no) {
  // The result types are known only once a side is written.
  OperationState state(b.getLoc(), scf::IfOp::getOperationName(), condition, {});
  for (const function_ref<Values()> side : {yes, no}) {
    const OpBuilder::InsertionGuard guard(b);
    Region* region = state.addRegion();
    enter(b, *region, {});
    state.types = llvm::to_vector<4>(scf::YieldOp::create(b, side()).getOperandTypes());
  }
  return b.create(state)->getResults();
}

Values when(fuse::Builder& b, Value condition, ValueRange unchanged, function_ref<Values()> body) {
  return branch(b, condition, body, [&] { return Values(unchanged); });
}

void emitLoop(fuse::Builder& b, fuse::Operand first, fuse::Operand end, fuse::Operand step,
              function_ref<void(Value)> body) {
  const Type i32 = b.getI32Type();
  const std::array bounds = {b.as(first, i32), b.as(end, i32), b.as(step, i32)};
  auto loop = scf::ForOp::create(b, bounds[0], bounds[1], bounds[2]);
  const OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  body(loop.getInductionVar());
}

void emitIf(fuse::Builder& b, Value condition, function_ref<void()> yes, function_ref<void()> no) {
  if (!condition || matchPattern(condition, m_One())) return yes();
  if (matchPattern(condition, m_Zero())) return no ? no() : void();
  auto op = scf::IfOp::create(b, condition, /*withElseRegion=*/static_cast<bool>(no));
  const OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(op.thenBlock());
  yes();
  if (!no) return;
  b.setInsertionPointToStart(op.elseBlock());
  no();
}

}  // namespace warpsmith
