#include "runtime/core/validate.h"

#include <bit>
#include <bitset>
#include <set>
#include <string_view>

#include "runtime/core/arch.h"
#include "runtime/core/expressions.h"
#include "runtime/core/status.h"
#include "runtime/core/stored.h"

namespace warpsmith {
namespace {

template <typename... Parts>
absl::Status require(bool holds, const Parts&... fault) {
  return holds ? absl::OkStatus() : makeError(kBadBundle, fault...);
}

absl::Status requireAtMost(size_t count, size_t limit, const char* what) {
  return require(count <= limit, count, " ", what, " are more than the limit of ", limit);
}

bool isIndex(int64_t index, size_t count) { return index >= 0 && static_cast<size_t>(index) < count; }

bool isName(const flatbuffers::String* name) {
  return name->size() != 0 && name->string_view().find('\0') == std::string_view::npos;
}

/// Validates each of a vector of named tables.
template <typename Table, typename Validate>
absl::Status validateNamed(const flatbuffers::Vector<flatbuffers::Offset<Table>>& tables, const char* what, bool unique,
                           const Validate& validate) {
  std::set<std::string_view> names;
  for (const Table* table : tables) {
    WARPSMITH_TRY(require(isName(table->name()), "a ", what, " has no proper name"));
    const char* const name = table->name()->c_str();
    WARPSMITH_TRY(require(names.insert(name).second || !unique, "two ", what, "s are named \"", name, "\""));
    WARPSMITH_TRY(inContext(validate(*table), what, " \"", name, "\""));
  }
  return absl::OkStatus();
}

class KernelValidator {
 public:
  KernelValidator(const fb::Kernel& kernel, size_t codeCount) : kernel_(kernel), codeCount_(codeCount) {}

  absl::Status validate() {
    WARPSMITH_TRY(requireAtMost(kernel_.arguments()->size(), kMaxArguments, "arguments"));
    WARPSMITH_TRY(requireAtMost(kernel_.exprs()->size(), kMaxExpressions, "expressions"));
    WARPSMITH_TRY(requireAtMost(kernel_.variants()->size(), kMaxVariants, "variants"));
    WARPSMITH_TRY(require(kernel_.variants()->size() != 0, "it has no variant"));
    WARPSMITH_TRY(require(
        std::bit_cast<uintptr_t>(kernel_.exprs()->Data()) % alignof(fb::Expr) == 0 || kernel_.exprs()->size() == 0,
        "its expressions are misaligned"));
    for (uint32_t i = 0; i < kernel_.exprs()->size(); ++i) WARPSMITH_TRY(inContext(expression(i), "expression ", i));
    WARPSMITH_TRY(validateNamed(*kernel_.arguments(), "argument", true, [&](auto& each) { return argument(each); }));
    for (const fb::Precondition* precondition : *kernel_.preconditions()) {
      WARPSMITH_TRY(reference(precondition->holds_expr()));
      WARPSMITH_TRY(references(precondition->value_exprs()));
    }
    if (const fb::Collective* const collective = kernel_.collective()) {
      WARPSMITH_TRY(require(collective->world() >= 2 && collective->world() <= kMaxWorld, "a world has 2 to 64 ranks"));
      WARPSMITH_TRY(reference(collective->state_bytes_expr()));
      WARPSMITH_TRY(reference(collective->staging_bytes_expr()));
    }
    for (const fb::Override* choice : orEmpty(kernel_.overrides())) {
      WARPSMITH_TRY(reference(choice->expr()));
      WARPSMITH_TRY(
          require(kernel_.exprs()->Get(choice->expr())->op() == fb::ExprOp::Constant, "an override is no constant"));
    }
    return validateNamed(*kernel_.variants(), "variant", false, [&](auto& each) { return variant(each); });
  }

 private:
  absl::Status reference(int32_t expr) const {
    return require(isIndex(expr, kernel_.exprs()->size()), "there is no expression ", expr);
  }

  absl::Status references(const flatbuffers::Vector<int32_t>* exprs) const {
    for (const int32_t expr : orEmpty(exprs)) WARPSMITH_TRY(reference(expr));
    return absl::OkStatus();
  }

  const fb::Argument* argumentAt(int32_t index) const {
    return isIndex(index, kernel_.arguments()->size()) ? kernel_.arguments()->Get(index) : nullptr;
  }

  absl::Status expression(uint32_t index) {
    const fb::Expr& expr = *kernel_.exprs()->Get(index);
    WARPSMITH_TRY(require(expr.op() >= fb::ExprOp::MIN && expr.op() <= fb::ExprOp::MAX, "unknown operation"));
    const fb::Argument* const read = argumentAt(expr.a());
    const bool readsTensor = read != nullptr && read->role() != fb::Role::Scalar;
    switch (expr.op()) {
      case fb::ExprOp::Size:
      case fb::ExprOp::Stride:
        return require(readsTensor && isIndex(expr.b(), orEmpty(read->shape()).size()), "no such tensor axis");
      case fb::ExprOp::Address: return require(readsTensor, "no such tensor");
      case fb::ExprOp::Scalar: return require(read != nullptr && !readsTensor, "no such scalar");
      case fb::ExprOp::SmCount:
      case fb::ExprOp::Workspace: needsDevice_[index] = true; break;
      case fb::ExprOp::Group:
      case fb::ExprOp::Peer:
        needsDevice_[index] = true;
        return require(kernel_.collective() != nullptr &&
                           isIndex(expr.a(), expr.op() == fb::ExprOp::Peer ? kernel_.collective()->world()
                                                                           : GroupNumbers().fields.size()),
                       "no such number of a group");
      default: break;
    }
    for (const int32_t operand : Operands(expr)) {
      WARPSMITH_TRY(require(isIndex(operand, index), "an operand is not an earlier entry"));
      if (needsDevice_[operand]) needsDevice_[index] = true;
    }
    return absl::OkStatus();
  }

  absl::Status argument(const fb::Argument& argument) const {
    const fb::DType dtype = argument.dtype();
    WARPSMITH_TRY(require(argument.role() <= fb::Role::MAX && dtype <= fb::DType::MAX, "unknown role or type"));
    WARPSMITH_TRY(require(!argument.is_signed() || dtype == fb::DType::U8, "only bytes are marked as signed"));
    if (argument.role() == fb::Role::Scalar) {
      WARPSMITH_TRY(require(dtype == fb::DType::F32 || dtype == fb::DType::I32 || dtype == fb::DType::I64,
                            "a scalar is f32, i32 or i64"));
      WARPSMITH_TRY(require(orEmpty(argument.shape()).size() == 0, "a scalar has no shape"));
    }
    WARPSMITH_TRY(requireAtMost(orEmpty(argument.shape()).size(), kMaxRank, "axes"));
    for (const fb::Extent* extent : orEmpty(argument.shape())) {
      WARPSMITH_TRY(reference(extent->size_expr()));
      WARPSMITH_TRY(require(!needsDevice_[extent->size_expr()], "its shape depends on the device or the workspace"));
    }
    for (const int32_t index : orEmpty(argument.may_alias())) {
      const fb::Argument* const other = argumentAt(index);
      WARPSMITH_TRY(require(other != nullptr && other->role() == fb::Role::Input, "it may alias only inputs"));
    }
    return absl::OkStatus();
  }

  absl::Status variant(const fb::Variant& variant) const {
    WARPSMITH_TRY(require(Arch::parse(variant.arch()->string_view()).has_value(), "unknown architecture"));
    WARPSMITH_TRY(reference(variant.guard_expr()));
    WARPSMITH_TRY(reference(variant.workspace_expr()));
    if (variant.preferred_expr() != -1) WARPSMITH_TRY(reference(variant.preferred_expr()));
    for (const fb::Launch* each : *variant.launches()) WARPSMITH_TRY(launch(*each));
    return absl::OkStatus();
  }

  absl::Status launch(const fb::Launch& launch) const {
    WARPSMITH_TRY(require(launch.code() < codeCount_, "there is no code ", launch.code()));
    WARPSMITH_TRY(require(launch.grid_exprs()->size() == 3, "a grid has three sizes"));
    WARPSMITH_TRY(references(launch.grid_exprs()));
    WARPSMITH_TRY(require(launch.threads() >= 1 && launch.threads() <= 1024, "a block has 1 to 1024 threads"));
    WARPSMITH_TRY(require(launch.cluster() >= 1 && launch.cluster() <= 16, "a cluster has 1 to 16 blocks"));
    WARPSMITH_TRY(requireAtMost(launch.shared_bytes(), size_t{1} << 24, "shared bytes"));
    WARPSMITH_TRY(requireAtMost(launch.parameters()->size(), kMaxParameters, "parameters"));
    size_t maps = 0;
    for (const fb::Parameter* parameter : *launch.parameters()) {
      if (parameter->tensor_map() != nullptr) {
        WARPSMITH_TRY(requireAtMost(++maps, kMaxTensorMaps, "tensor maps"));
        WARPSMITH_TRY(tensorMap(*parameter->tensor_map()));
        continue;
      }
      WARPSMITH_TRY(reference(parameter->value_expr()));
      WARPSMITH_TRY(require(isPowerOfTwoIn(parameter->bytes(), 1, 8), "a parameter has 1, 2, 4 or 8 bytes"));
    }
    return absl::OkStatus();
  }

  absl::Status tensorMap(const fb::TensorMap& map) const {
    const size_t rank = map.size_exprs()->size();
    WARPSMITH_TRY(
        require(rank <= kMaxTensorMapRank && map.box()->size() == rank && map.stride_exprs()->size() + 1 == rank,
                "a tensor map's sizes, strides and box disagree"));
    WARPSMITH_TRY(require(isPowerOfTwoIn(map.element_bytes(), 1, 4) &&
                              (map.swizzle_bytes() == 0 || isPowerOfTwoIn(map.swizzle_bytes(), 32, 128)) &&
                              (map.l2_promotion_bytes() == 0 || isPowerOfTwoIn(map.l2_promotion_bytes(), 64, 256)),
                          "a tensor map has an unknown element size, swizzle or promotion"));
    WARPSMITH_TRY(reference(map.address_expr()));
    if (map.box_rows_expr() != -1) WARPSMITH_TRY(reference(map.box_rows_expr()));
    WARPSMITH_TRY(references(map.size_exprs()));
    return references(map.stride_exprs());
  }

  static bool isPowerOfTwoIn(uint32_t value, uint32_t low, uint32_t high) {
    return std::has_single_bit(value) && value >= low && value <= high;
  }

  const fb::Kernel& kernel_;
  size_t codeCount_;
  std::bitset<kMaxExpressions> needsDevice_;
};

absl::Status validateContents(const fb::Bundle& bundle) {
  WARPSMITH_TRY(requireAtMost(bundle.kernels()->size(), kMaxKernels, "kernels"));
  for (const fb::Code* code : *bundle.code()) WARPSMITH_TRY(require(isName(code->symbol()), "code has no symbol"));
  return validateNamed(*bundle.kernels(), "kernel", true,
                       [&](const fb::Kernel& kernel) { return validateKernel(kernel, bundle.code()->size()); });
}

}  // namespace

absl::Status validateKernel(const fb::Kernel& kernel, size_t codeCount) {
  return KernelValidator(kernel, codeCount).validate();
}

absl::Status validateBundle(const fb::Bundle& bundle) {
  return inContext(validateContents(bundle), "the bundle is not valid");
}

}  // namespace warpsmith
