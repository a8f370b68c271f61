// Opens any bytes as a bundle, and plans a call of each kernel in it.
#include "runtime/core/bundle.h"

#include "runtime/core/group.h"
#include "runtime/schema/container.h"

namespace warpsmith {
namespace {

/// With tensors of the right types, and sizes that are often right, so that the later stages are reached too.
void planCall(const Kernel& kernel) {
  const std::vector<Argument>& arguments = kernel.signature().arguments();
  std::vector<std::vector<int64_t>> shapes(arguments.size());
  std::vector<DLTensor> tensors(arguments.size());
  std::vector<warpsmith_value> values(arguments.size(), {WARPSMITH_INTEGER, {.integer = 3}});
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].role == fb::Role::Scalar) continue;
    for (const int32_t expr : arguments[i].sizeExprs) {
      const fb::Expr& size = *kernel.stored().exprs()->Get(expr);
      shapes[i].push_back(size.op() == fb::ExprOp::Constant ? size.value() : 3);
    }
    tensors[i] = {std::bit_cast<void*>((i + 1) << 32),
                  {kDLCPU, 0},
                  static_cast<int>(shapes[i].size()),
                  arguments[i].acceptedTypes[0],
                  shapes[i].data()};
    values[i] = {WARPSMITH_TENSOR, {.tensor = &tensors[i]}};
  }
  kernel.plan(values, {}).IgnoreError();
  kernel.plan(values, {.flags = WARPSMITH_LAUNCH_FORCE_VARIANT, .variant = 1}).IgnoreError();
  for (size_t i = 0; i < arguments.size(); ++i) kernel.inferShape(values, i).IgnoreError();
  Group::workspaceBytes(std::array{&kernel}, 3).IgnoreError();
}

}  // namespace
}  // namespace warpsmith

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace warpsmith;
  Bundle::fromBytes({reinterpret_cast<const char*>(data), size}).IgnoreError();
  if (size < kContainerHeaderBytes) return 0;
  // No mutation would get past the checksum, so it is made to match.
  const auto bundle = Bundle::fromBytes(sealBundle(std::span(data, size).subspan(kContainerHeaderBytes)));
  if (!bundle.ok()) return 0;
  for (const Kernel& kernel : (*bundle)->kernels()) planCall(kernel);
  return 0;
}
