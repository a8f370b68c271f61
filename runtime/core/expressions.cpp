#include "runtime/core/expressions.h"

#include <algorithm>

namespace warpsmith {
namespace {

using fb::ExprOp;

int64_t wrap(uint64_t value) { return static_cast<int64_t>(value); }
uint64_t bits(int64_t value) { return static_cast<uint64_t>(value); }

// Division is total, because both sides of a Select are computed.
int64_t divide(int64_t a, int64_t b) {
  if (b == 0) return 0;
  return b == -1 ? wrap(-bits(a)) : a / b;
}

int64_t remainder(int64_t a, int64_t b) {
  // Most remainders are alignment tests, which need no division.
  if (a >= 0 && b > 0 && (b & (b - 1)) == 0) return a & (b - 1);
  return b == 0 || b == -1 ? 0 : a % b;
}

int64_t ceilDivide(int64_t a, int64_t b) {
  const int64_t rest = remainder(a, b);
  return divide(a, b) + (rest != 0 && (rest < 0) == (b < 0) ? 1 : 0);
}

}  // namespace

Operands::Operands(const fb::Expr& expr) : entries_{expr.a(), expr.b(), expr.c()} {
  if (expr.op() >= ExprOp::Add && expr.op() <= ExprOp::Select) count_ = expr.op() == ExprOp::Select ? 3 : 2;
}

Stage::Stage(const fb::Kernel& kernel, std::span<const int32_t> results, ExpressionSet& known) {
  std::vector<int32_t> pending(results.begin(), results.end());
  while (!pending.empty()) {
    const int32_t index = pending.back();
    pending.pop_back();
    const fb::Expr& expr = *kernel.exprs()->Get(index);
    if (known[index] || expr.op() == ExprOp::Constant) continue;
    known[index] = true;
    for (const int32_t operand : Operands(expr)) pending.push_back(operand);
    steps_.push_back({static_cast<uint16_t>(expr.op()), static_cast<uint16_t>(index), static_cast<uint16_t>(expr.a()),
                      static_cast<uint16_t>(expr.b()), static_cast<uint16_t>(expr.c())});
  }
  std::ranges::sort(steps_, {}, &Step::result);
}

void Stage::evaluate(Frame& frame) const {
  int64_t* const values = frame.values.data();
  for (const auto [op, index, a, b, c] : steps_) {
    int64_t& result = values[index];
    switch (static_cast<ExprOp>(op)) {
      case ExprOp::Constant: break;
      case ExprOp::Size: result = frame.arguments[a].sizes[b]; break;
      case ExprOp::Stride: result = frame.arguments[a].strides[b]; break;
      case ExprOp::Address:
      case ExprOp::Scalar: result = frame.arguments[a].word; break;
      case ExprOp::SmCount: result = frame.smCount; break;
      case ExprOp::Workspace: result = frame.workspace; break;
      case ExprOp::Add: result = wrap(bits(values[a]) + bits(values[b])); break;
      case ExprOp::Sub: result = wrap(bits(values[a]) - bits(values[b])); break;
      case ExprOp::Mul: result = wrap(bits(values[a]) * bits(values[b])); break;
      case ExprOp::Div: result = divide(values[a], values[b]); break;
      case ExprOp::CeilDiv: result = ceilDivide(values[a], values[b]); break;
      case ExprOp::Rem: result = remainder(values[a], values[b]); break;
      case ExprOp::Min: result = std::min(values[a], values[b]); break;
      case ExprOp::Max: result = std::max(values[a], values[b]); break;
      case ExprOp::Equal: result = values[a] == values[b] ? 1 : 0; break;
      case ExprOp::NotEqual: result = values[a] != values[b] ? 1 : 0; break;
      case ExprOp::Less: result = values[a] < values[b] ? 1 : 0; break;
      case ExprOp::LessEqual: result = values[a] <= values[b] ? 1 : 0; break;
      case ExprOp::And: result = values[a] & values[b]; break;
      case ExprOp::Or: result = values[a] | values[b]; break;
      case ExprOp::Select: result = values[a] != 0 ? values[b] : values[c]; break;
    }
  }
}

std::vector<int64_t> constantValues(const fb::Kernel& kernel) {
  std::vector<int64_t> values;
  values.reserve(kernel.exprs()->size());
  for (const fb::Expr* expr : *kernel.exprs()) values.push_back(expr->op() == ExprOp::Constant ? expr->value() : 0);
  return values;
}

}  // namespace warpsmith
