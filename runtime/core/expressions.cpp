#include "runtime/core/expressions.h"

#include <algorithm>
#include <functional>
#include <map>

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

int64_t remainderOf(int64_t a, int64_t b) {
  // Most remainders are alignment tests, which need no division.
  if (a >= 0 && b > 0 && (b & (b - 1)) == 0) return a & (b - 1);
  return b == 0 || b == -1 ? 0 : a % b;
}

int64_t ceilDivide(int64_t a, int64_t b) {
  const int64_t rest = remainderOf(a, b);
  return divide(a, b) + (rest != 0 && (rest < 0) == (b < 0) ? 1 : 0);
}

/// What `results` need beyond the constants and `known`, in order. They are added to `known`.
std::vector<int32_t> missingEntries(const fb::Kernel& kernel, std::span<const int32_t> results, ExpressionSet& known) {
  std::vector<int32_t> missing;
  std::vector<int32_t> pending(results.begin(), results.end());
  while (!pending.empty()) {
    const int32_t index = pending.back();
    pending.pop_back();
    const fb::Expr& expr = *kernel.exprs()->Get(index);
    if (known[index] || expr.op() == ExprOp::Constant) continue;
    known[index] = true;
    missing.push_back(index);
    for (const int32_t operand : Operands(expr)) pending.push_back(operand);
  }
  std::ranges::sort(missing);
  return missing;
}

}  // namespace

Operands::Operands(const fb::Expr& expr) : entries_{expr.a(), expr.b(), expr.c()} {
  if (expr.op() >= ExprOp::Add && expr.op() <= ExprOp::Select) count_ = expr.op() == ExprOp::Select ? 3 : 2;
}

ExpressionSet entriesBehind(const fb::Kernel& kernel, std::span<const int32_t> results) {
  ExpressionSet entries;
  for (const int32_t result : results) entries[result] = true;
  for (uint32_t index = kernel.exprs()->size(); index-- > 0;) {
    if (!entries[index]) continue;
    for (const int32_t operand : Operands(*kernel.exprs()->Get(index))) entries[operand] = true;
  }
  return entries;
}

Stage::Stage(const fb::Kernel& kernel, std::span<const int32_t> results, ExpressionSet& known) {
  // Choosing an operation costs more than doing it, so equal ones are put together. Each round takes the operations in
  // their enum's order, and an entry waits for the next round only if it needs one that comes later in that order.
  std::map<int32_t, std::pair<int, ExprOp>> turns;
  std::map<std::pair<int, ExprOp>, std::vector<Step>> runs;
  for (const int32_t index : missingEntries(kernel, results, known)) {
    const fb::Expr& expr = *kernel.exprs()->Get(index);
    int round = 0;
    for (const int32_t operand : Operands(expr)) {
      const auto turn = turns.find(operand);
      if (turn != turns.end()) round = std::max(round, turn->second.first + (turn->second.second > expr.op() ? 1 : 0));
    }
    turns[index] = {round, expr.op()};
    runs[turns[index]].push_back({static_cast<uint16_t>(index), static_cast<uint16_t>(expr.a()),
                                  static_cast<uint16_t>(expr.b()), static_cast<uint16_t>(expr.c())});
  }
  for (const auto& [turn, steps] : runs) {
    runs_.push_back({turn.second, static_cast<uint32_t>(steps.size())});
    steps_.insert(steps_.end(), steps.begin(), steps.end());
  }
}

void Stage::evaluate(Frame& frame) const {
  int64_t* const values = frame.values.data();
  const Step* step = steps_.data();
  for (const Run& run : runs_) {
    const Step* const end = step + run.count;
    const auto each = [&](const auto& compute) {
      for (; step != end; ++step) values[step->result] = compute(*step);
    };
    const auto pairs = [&](const auto& combine) { each([&](Step s) { return combine(values[s.a], values[s.b]); }); };
    switch (run.op) {
      case ExprOp::Constant: break;
      case ExprOp::Size: each([&](Step s) { return frame.arguments[s.a].sizes[s.b]; }); break;
      case ExprOp::Stride: each([&](Step s) { return frame.arguments[s.a].strides[s.b]; }); break;
      case ExprOp::Address:
      case ExprOp::Scalar: each([&](Step s) { return frame.arguments[s.a].word; }); break;
      case ExprOp::SmCount: each([&](Step) { return frame.smCount; }); break;
      case ExprOp::Workspace: each([&](Step) { return frame.workspace; }); break;
      case ExprOp::Group: each([&](Step s) { return frame.group->fields[s.a]; }); break;
      case ExprOp::Peer: each([&](Step s) { return frame.group->peers[s.a]; }); break;
      case ExprOp::Add: pairs([](int64_t a, int64_t b) { return wrap(bits(a) + bits(b)); }); break;
      case ExprOp::Sub: pairs([](int64_t a, int64_t b) { return wrap(bits(a) - bits(b)); }); break;
      case ExprOp::Mul: pairs([](int64_t a, int64_t b) { return wrap(bits(a) * bits(b)); }); break;
      case ExprOp::Div: pairs(divide); break;
      case ExprOp::CeilDiv: pairs(ceilDivide); break;
      case ExprOp::Rem: pairs(remainderOf); break;
      case ExprOp::Min: pairs([](int64_t a, int64_t b) { return std::min(a, b); }); break;
      case ExprOp::Max: pairs([](int64_t a, int64_t b) { return std::max(a, b); }); break;
      case ExprOp::Equal: pairs(std::equal_to()); break;
      case ExprOp::NotEqual: pairs(std::not_equal_to()); break;
      case ExprOp::Less: pairs(std::less()); break;
      case ExprOp::LessEqual: pairs(std::less_equal()); break;
      case ExprOp::And: pairs(std::bit_and()); break;
      case ExprOp::Or: pairs(std::bit_or()); break;
      case ExprOp::Select: each([&](Step s) { return values[s.a] != 0 ? values[s.b] : values[s.c]; }); break;
    }
  }
}

bool hasFeature(int32_t feature) { return feature > 0 && feature <= static_cast<int32_t>(fb::Feature::MAX); }

std::vector<int64_t> constantValues(const fb::Kernel& kernel) {
  std::vector<int64_t> values;
  values.reserve(kernel.exprs()->size());
  for (const fb::Expr* expr : *kernel.exprs())
    values.push_back(expr->op() != ExprOp::Constant ? 0 : hasFeature(expr->a()) ? 1 : expr->value());
  return values;
}

}  // namespace warpsmith
