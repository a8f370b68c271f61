#include "runtime/commands/grid_text.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "runtime/core/stored.h"

namespace warpsmith {
namespace {

using fb::ExprOp;

constexpr size_t kLongestFormula = 40;

class FormulaWriter {
 public:
  explicit FormulaWriter(const Kernel& kernel) : kernel_(kernel) {
    for (const Argument& argument : kernel.signature().arguments()) {
      for (const fb::Extent* extent : orEmpty(argument.stored->shape())) {
        if (*textOf(extent->name()) != '\0') sizeNames_.try_emplace(extent->size_expr(), extent->name()->str());
      }
    }
  }

  /// Strips the selections that leave the launch out. Their conditions hold for the axes after this one.
  int32_t whenStarted(int32_t index) {
    while (at(index).op() == ExprOp::Select) {
      const fb::Expr& otherwise = at(at(index).c());
      if (otherwise.op() == ExprOp::Constant && otherwise.value() == 0) holding_.insert(at(index).a());
      if (!holding_.contains(at(index).a())) break;
      index = at(index).b();
    }
    return index;
  }

  std::string text(int32_t index) const {
    std::string formula;
    append(index, /*binding=*/0, formula);
    return formula.size() <= kLongestFormula ? formula : "f(" + absl::StrJoin(variablesOf(index), ", ") + ")";
  }

 private:
  const fb::Expr& at(int32_t index) const { return *kernel_.stored().exprs()->Get(index); }

  /// Empty for a constant, and for an operation that is no named size.
  std::string nameOf(int32_t index) const {
    if (sizeNames_.contains(index)) return sizeNames_.at(index);
    const fb::Expr& expr = at(index);
    const auto argument = [&]() -> const Argument& { return kernel_.signature().arguments()[expr.a()]; };
    switch (expr.op()) {
      case ExprOp::Size: return argument().axisLabels[expr.b()];
      case ExprOp::Stride: return "strides";
      case ExprOp::Address:
      case ExprOp::Workspace: return "addresses";
      case ExprOp::Scalar: return argument().name;
      case ExprOp::SmCount: return "SMs";
      case ExprOp::Group:
      case ExprOp::Peer: return "group";
      default: return "";
    }
  }

  std::set<std::string> variablesOf(int32_t index) const {
    std::set<std::string> names;
    std::set<int32_t> pending = {index};
    while (!pending.empty()) {
      const int32_t last = pending.extract(std::prev(pending.end())).value();
      if (const std::string name = nameOf(last); !name.empty()) {
        names.insert(name);
      } else {
        for (const int32_t operand : Operands(at(last))) pending.insert(operand);
      }
    }
    return names;
  }

  /// An operator that binds less tightly than `binding` gets parentheses. It stops once `out` is too long.
  void append(int32_t index, int binding, std::string& out) const {
    const fb::Expr& expr = at(index);
    if (out.size() > kLongestFormula) return;
    if (expr.op() == ExprOp::Constant) return absl::StrAppend(&out, expr.value());
    if (const std::string name = nameOf(index); !name.empty()) {
      out += binding > 0 && name.find(' ') != std::string::npos ? "(" + name + ")" : name;
      return;
    }
    const auto infix = [&](const char* sign, int own) {
      out += own < binding ? "(" : "";
      append(expr.a(), own, out);
      out += sign;
      append(expr.b(), own + 1, out);
      out += own < binding ? ")" : "";
    };
    const auto call = [&](const char* start, const char* between) {
      out += start;
      append(expr.a(), 0, out);
      out += between;
      append(expr.b(), 0, out);
      out += ")";
    };
    switch (expr.op()) {
      case ExprOp::Add: return infix(" + ", 1);
      case ExprOp::Sub: return infix(" - ", 1);
      case ExprOp::Mul: return infix(" * ", 2);
      case ExprOp::Div: return infix(" / ", 2);
      case ExprOp::Rem: return infix(" % ", 2);
      case ExprOp::CeilDiv: return call("ceildiv(", ", ");
      case ExprOp::Min: return call("min(", ", ");
      case ExprOp::Max: return call("max(", ", ");
      default: out.append(kLongestFormula + 1, '?');
    }
  }

  const Kernel& kernel_;
  std::map<int32_t, std::string> sizeNames_;
  std::set<int32_t> holding_;
};

}  // namespace

std::array<std::string, 3> gridText(const Kernel& kernel, const fb::Launch& launch) {
  FormulaWriter writer(kernel);
  std::array<std::string, 3> axes;
  for (uint32_t axis = 0; axis < axes.size(); ++axis)
    axes[axis] = writer.text(writer.whenStarted(launch.grid_exprs()->Get(axis)));
  return axes;
}

}  // namespace warpsmith
