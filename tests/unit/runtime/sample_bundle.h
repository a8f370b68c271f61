// A bundle written by hand, so that the runtime's tests need no compiler.
#pragma once

#include <gmock/gmock.h>

#include <deque>
#include <string>
#include <vector>

#include "runtime/core/bundle.h"

namespace warpsmith {

/// - `axpy`: y[T, 8] = alpha * x[T, 8] + bias[8], all f32. `bias` is optional, `alpha` is 2, and y may be x.
///   T is at most 1000. Variant "few" needs x aligned to 16 and is preferred up to T = 4; "any" takes the rest.
/// - `twice`: y = 4 * x, in two launches through a workspace.
/// - `copy_bf16`, `copy_e4m3`, `copy_ue8m0`: y[N] = x[N].
fb::BundleT sampleBundle();

int32_t addExpr(fb::KernelT& kernel, fb::ExprOp op, int32_t a = 0, int32_t b = 0, int32_t c = 0);
int32_t addConstant(fb::KernelT& kernel, int64_t value);
void addParameter(fb::LaunchT& launch, int32_t expr, uint8_t bytes = 8);

std::string fileOf(const fb::BundleT& bundle);

/// The arguments of one call. Its tensors need not exist unless the simulator runs them.
class TestCall {
 public:
  explicit TestCall(DLDevice device = {kDLCUDA, 0}) : device_(device) {}

  /// Adds an f32 tensor, which the caller may then alter.
  DLTensor& tensor(uintptr_t address, std::vector<int64_t> shape, std::vector<int64_t> strides = {});
  void add(warpsmith_value value) { values_.push_back(value); }
  operator Values() const { return values_; }

 private:
  DLDevice device_;
  std::deque<std::vector<int64_t>> lists_;
  std::deque<DLTensor> tensors_;
  std::vector<warpsmith_value> values_;
};

inline constexpr uintptr_t kX = 0x10000;
inline constexpr uintptr_t kY = 0x80000;

/// x at `x`, no bias, and y at kY.
TestCall axpyCall(int64_t rows, DLDevice device = {kDLCUDA, 0}, uintptr_t x = kX);

inline absl::Status statusOf(const absl::Status& status) { return status; }
template <typename Value>
const absl::Status& statusOf(const absl::StatusOr<Value>& result) {
  return result.status();
}

testing::AssertionResult failsWith(const absl::Status& status, absl::StatusCode code, const std::string& text);

#define EXPECT_OK(result) EXPECT_EQ(statusOf(result), absl::OkStatus())
#define ASSERT_OK(result) ASSERT_EQ(statusOf(result), absl::OkStatus())
#define EXPECT_FAILS(result, code, text) EXPECT_TRUE(failsWith(statusOf(result), code, text))
#define EXPECT_REFUSED(result, text) EXPECT_FAILS(result, absl::StatusCode::kInvalidArgument, text)

}  // namespace warpsmith
