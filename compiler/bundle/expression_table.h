#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "dialects/host/ops.h"
#include "llvm/ADT/StringMap.h"
#include "runtime/schema/bundle_generated.h"

namespace warpsmith {

/// Turns the arithmetic of one kernel's host programs into the bundle's table. Equal expressions share an entry.
class ExpressionTable {
 public:
  /// Numbers the arguments, which all of a kernel's programs declare alike.
  explicit ExpressionTable(host::ProgramOp program);

  /// The entry of a host value. An op that the table cannot hold is reported, and `isValid` turns false.
  int32_t add(Value value);
  std::vector<int32_t> add(ValueRange values);
  int32_t constant(int64_t value) { return intern(fb::ExprOp::Constant, 0, 0, 0, value); }
  int32_t argument(StringRef name) const { return arguments_.lookup(name); }

  bool isValid() const { return valid_; }
  const std::vector<fb::Expr>& entries() const { return entries_; }
  const std::vector<fb::OverrideT>& overrides() const { return overrides_; }

 private:
  int32_t translate(Operation* op);
  int32_t translateCast(Operation* op);
  int32_t translateComparison(Operation* op);
  int32_t translateOverride(host::OverrideOp op);
  int32_t refuse(Operation* op);
  int32_t intern(fb::ExprOp op, int32_t a = 0, int32_t b = 0, int32_t c = 0, int64_t value = 0);

  llvm::StringMap<int32_t> arguments_;
  DenseMap<Value, int32_t> translated_;
  std::map<std::tuple<fb::ExprOp, int32_t, int32_t, int32_t, int64_t>, int32_t> interned_;
  std::vector<fb::Expr> entries_;
  std::vector<fb::OverrideT> overrides_;
  bool valid_ = true;
};

}  // namespace warpsmith
