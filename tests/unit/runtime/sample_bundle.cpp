#include "tests/unit/runtime/sample_bundle.h"

#include "runtime/schema/container.h"

namespace warpsmith {
namespace {

using fb::ExprOp;

constexpr const char* kAxpyPtx = R"(.version 7.8
.target sm_80
.address_size 64
.visible .entry axpy(.param .u64 p0, .param .u64 p1, .param .u64 p2, .param .u64 p3, .param .u64 p4, .param .u64 p5,
                     .param .u64 p6, .param .f32 p7) {
  .reg .pred %p<2>;
  .reg .b32 %r<3>;
  .reg .f32 %f<5>;
  .reg .b64 %rd<10>;
  mov.u32 %r1, %ctaid.x;
  mov.u32 %r2, %tid.x;
  cvt.u64.u32 %rd1, %r1;
  cvt.u64.u32 %rd2, %r2;
  ld.param.u64 %rd3, [p0];
  ld.param.u64 %rd4, [p1];
  ld.param.u64 %rd5, [p2];
  mad.lo.s64 %rd3, %rd1, %rd4, %rd3;
  mad.lo.s64 %rd3, %rd2, %rd5, %rd3;
  ld.global.f32 %f1, [%rd3];
  ld.param.u64 %rd6, [p6];
  setp.ne.s64 %p1, %rd6, 0;
  mad.lo.s64 %rd6, %rd2, 4, %rd6;
  mov.f32 %f2, 0f00000000;
  @%p1 ld.global.f32 %f2, [%rd6];
  ld.param.f32 %f3, [p7];
  fma.rn.f32 %f4, %f1, %f3, %f2;
  ld.param.u64 %rd7, [p3];
  ld.param.u64 %rd8, [p4];
  ld.param.u64 %rd9, [p5];
  mad.lo.s64 %rd7, %rd1, %rd8, %rd7;
  mad.lo.s64 %rd7, %rd2, %rd9, %rd7;
  st.global.f32 [%rd7], %f4;
  ret;
}
)";

constexpr const char* kCopyPtx = R"(.version 7.8
.target sm_80
.address_size 64
.visible .entry copy(.param .u64 p0, .param .u64 p1, .param .u64 p2, .param .u64 p3) {
  .reg .b16 %rs<2>;
  .reg .b32 %r<3>;
  .reg .b64 %rd<7>;
  mov.u32 %r1, %ctaid.x;
  mov.u32 %r2, %tid.x;
  cvt.u64.u32 %rd1, %r1;
  cvt.u64.u32 %rd2, %r2;
  ld.param.u64 %rd3, [p0];
  ld.param.u64 %rd4, [p1];
  ld.param.u64 %rd5, [p2];
  ld.param.u64 %rd6, [p3];
  mad.lo.s64 %rd3, %rd1, %rd4, %rd3;
  mad.lo.s64 %rd5, %rd1, %rd6, %rd5;
  add.s64 %rd3, %rd3, %rd2;
  add.s64 %rd5, %rd5, %rd2;
  ld.global.u8 %rs1, [%rd3];
  st.global.u8 [%rd5], %rs1;
  ret;
}
)";

template <typename Table>
Table& append(std::vector<std::unique_ptr<Table>>& tables) {
  return *tables.emplace_back(std::make_unique<Table>());
}

void addCode(fb::BundleT& bundle, const char* symbol, const char* ptx) {
  fb::CodeT& code = append(bundle.code);
  code.symbol = symbol;
  code.ptx = ptx;
  code.ptx_version = 78;
}

fb::ArgumentT& addArgument(fb::KernelT& kernel, const char* name, fb::Role role, fb::DType dtype,
                           const std::vector<std::pair<int32_t, const char*>>& shape) {
  fb::ArgumentT& argument = append(kernel.arguments);
  argument.name = name;
  argument.role = role;
  argument.dtype = dtype;
  for (const auto& [expr, label] : shape) {
    append(argument.shape).size_expr = expr;
    argument.shape.back()->name = label;
  }
  return argument;
}

fb::VariantT& addVariant(fb::KernelT& kernel, const char* name) {
  fb::VariantT& variant = append(kernel.variants);
  variant.name = name;
  variant.arch = "sm_80";
  variant.guard_expr = addConstant(kernel, 1);
  variant.workspace_expr = addConstant(kernel, 0);
  return variant;
}

/// One block for each row of the first argument.
fb::LaunchT& addLaunch(fb::KernelT& kernel, uint32_t code, uint32_t threads,
                       const std::vector<std::vector<int32_t>>& parameters) {
  fb::LaunchT& launch = append(kernel.variants.back()->launches);
  launch.code = code;
  launch.threads = threads;
  launch.grid_exprs = {addExpr(kernel, ExprOp::Size, 0, 0), addConstant(kernel, 1), addConstant(kernel, 1)};
  for (const auto& group : parameters) {
    for (const int32_t expr : group) addParameter(launch, expr);
  }
  return launch;
}

/// The address, and then each stride in bytes.
std::vector<int32_t> viewOf(fb::KernelT& kernel, int32_t index) {
  const fb::ArgumentT& argument = *kernel.arguments[index];
  std::vector<int32_t> exprs = {addExpr(kernel, ExprOp::Address, index)};
  for (int32_t axis = 0; axis < std::ssize(argument.shape); ++axis) {
    const int32_t stride = addExpr(kernel, ExprOp::Stride, index, axis);
    exprs.push_back(addExpr(kernel, ExprOp::Mul, stride, addConstant(kernel, dtypeBytes(argument.dtype))));
  }
  return exprs;
}

void addAxpy(fb::KernelT& kernel) {
  kernel.name = "axpy";
  kernel.spec = R"({"name": "axpy", "op": "axpy", "width": 8})";
  const int32_t rows = addExpr(kernel, ExprOp::Size, 0, 0);
  const int32_t width = addConstant(kernel, 8);
  addArgument(kernel, "x", fb::Role::Input, fb::DType::F32, {{rows, "T"}, {width, ""}});
  addArgument(kernel, "bias", fb::Role::Input, fb::DType::F32, {{width, ""}}).optional = true;
  fb::ArgumentT& y = addArgument(kernel, "y", fb::Role::Output, fb::DType::F32, {{rows, "T"}, {width, ""}});
  y.may_alias = {0};
  y.note = "as x";
  fb::ArgumentT& alpha = addArgument(kernel, "alpha", fb::Role::Scalar, fb::DType::F32, {});
  alpha.optional = true;
  alpha.default_value = 2;

  fb::PreconditionT& limit = append(kernel.preconditions);
  limit.value_exprs = {rows, addConstant(kernel, 1000)};
  limit.holds_expr = addExpr(kernel, ExprOp::LessEqual, rows, limit.value_exprs[1]);
  limit.message = "x has {} rows, but at most {} fit";

  for (const char* name : {"few", "any"}) {
    addVariant(kernel, name);
    const std::vector parameters = {viewOf(kernel, 0), viewOf(kernel, 2), {addExpr(kernel, ExprOp::Address, 1)}};
    addParameter(addLaunch(kernel, 0, 8, parameters), addExpr(kernel, ExprOp::Scalar, 3), 4);
  }
  const int32_t address = addExpr(kernel, ExprOp::Address, 0);
  const int32_t misalignment = addExpr(kernel, ExprOp::Rem, address, addConstant(kernel, 16));
  kernel.variants[0]->guard_expr = addExpr(kernel, ExprOp::Equal, misalignment, addConstant(kernel, 0));
  kernel.variants[0]->preferred_expr = addExpr(kernel, ExprOp::LessEqual, rows, addConstant(kernel, 4));
}

void addTwice(fb::KernelT& kernel) {
  kernel.name = "twice";
  const int32_t rows = addExpr(kernel, ExprOp::Size, 0, 0);
  const int32_t width = addConstant(kernel, 8);
  const int32_t rowBytes = addConstant(kernel, 32);
  addArgument(kernel, "x", fb::Role::Input, fb::DType::F32, {{rows, "T"}, {width, ""}});
  addArgument(kernel, "y", fb::Role::Output, fb::DType::F32, {{rows, "T"}, {width, ""}});
  addVariant(kernel, "staged").workspace_expr = addExpr(kernel, ExprOp::Mul, rows, rowBytes);
  const std::vector staging = {addExpr(kernel, ExprOp::Workspace), rowBytes, addConstant(kernel, 4)};
  const int32_t two = addConstant(kernel, std::bit_cast<uint32_t>(2.0F));
  addParameter(addLaunch(kernel, 0, 8, {viewOf(kernel, 0), staging, {addConstant(kernel, 0)}}), two, 4);
  addParameter(addLaunch(kernel, 0, 8, {staging, viewOf(kernel, 1), {addConstant(kernel, 0)}}), two, 4);
}

void addCopy(fb::KernelT& kernel, fb::DType dtype) {
  kernel.name = std::string("copy_") + dtypeName(dtype);
  const int32_t count = addExpr(kernel, ExprOp::Size, 0, 0);
  addArgument(kernel, "x", fb::Role::Input, dtype, {{count, "N"}});
  addArgument(kernel, "y", fb::Role::Output, dtype, {{count, "N"}});
  addVariant(kernel, "bytes");
  addLaunch(kernel, 1, dtypeBytes(dtype), {viewOf(kernel, 0), viewOf(kernel, 1)});
}

}  // namespace

int32_t addExpr(fb::KernelT& kernel, ExprOp op, int32_t a, int32_t b, int32_t c) {
  kernel.exprs.emplace_back(op, a, b, c, 0);
  return static_cast<int32_t>(kernel.exprs.size() - 1);
}

int32_t addConstant(fb::KernelT& kernel, int64_t value) {
  kernel.exprs.emplace_back(ExprOp::Constant, 0, 0, 0, value);
  return static_cast<int32_t>(kernel.exprs.size() - 1);
}

void addParameter(fb::LaunchT& launch, int32_t expr, uint8_t bytes) {
  append(launch.parameters).value_expr = expr;
  launch.parameters.back()->bytes = bytes;
}

fb::BundleT sampleBundle() {
  fb::BundleT bundle;
  bundle.compiler_version = "by hand";
  addCode(bundle, "axpy", kAxpyPtx);
  addCode(bundle, "copy", kCopyPtx);
  addAxpy(append(bundle.kernels));
  addTwice(append(bundle.kernels));
  for (const auto dtype : {fb::DType::BF16, fb::DType::E4M3, fb::DType::UE8M0}) addCopy(append(bundle.kernels), dtype);
  return bundle;
}

std::string fileOf(const fb::BundleT& bundle) {
  flatbuffers::FlatBufferBuilder builder;
  fb::FinishBundleBuffer(builder, fb::Bundle::Pack(builder, &bundle));
  return sealBundle({builder.GetBufferPointer(), builder.GetSize()});
}

DLTensor& TestCall::tensor(uintptr_t address, std::vector<int64_t> shape, std::vector<int64_t> strides) {
  const auto rank = static_cast<int>(shape.size());
  int64_t* const sizes = lists_.emplace_back(std::move(shape)).data();
  int64_t* const steps = lists_.emplace_back(std::move(strides)).data();
  DLTensor& tensor =
      tensors_.emplace_back(DLTensor{std::bit_cast<void*>(address), device_, rank, {kDLFloat, 32, 1}, sizes, steps});
  add({WARPSMITH_TENSOR, {.tensor = &tensor}});
  return tensor;
}

TestCall axpyCall(int64_t rows, DLDevice device, uintptr_t x) {
  TestCall call(device);
  call.tensor(x, {rows, 8});
  call.add({});
  call.tensor(kY, {rows, 8});
  return call;
}

testing::AssertionResult failsWith(const absl::Status& status, absl::StatusCode code, const std::string& text) {
  if (status.code() == code && status.message().find(text) != absl::string_view::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << status << "\ndoes not say: " << text;
}

}  // namespace warpsmith
