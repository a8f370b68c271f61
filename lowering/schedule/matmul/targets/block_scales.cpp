#include "lowering/schedule/matmul/targets/block_scales.h"

namespace warpsmith::matmul {
namespace {

constexpr int64_t kNvfp4Block = 16;

bool isMicroscaled(const Operand& operand) { return operand.scalesByPowersOfTwo() && operand.hasOrdinaryBlock(); }

bool isNvfp4(const Operand& operand) {
  return isa<Float4E2M1FNType>(operand.codeType()) && isa<Float8E4M3FNType>(operand.scaleType()) &&
         operand.blockK == kNvfp4Block;
}

bool bothAre(const Problem& problem, function_ref<bool(const Operand&)> test) {
  return test(problem.tokens) && test(problem.weights);
}

/// As a spec would put it.
std::string describe(const Operand& operand) {
  return llvm::formatv("{0} ({1} with one {2} scale for {3})", operand.name, fuse::codeName(operand.codeType()),
                       tile::scaleName(operand.scaleType()),
                       operand.blockK == 0 ? "all of k" : "each " + std::to_string(operand.blockK) + " k");
}

}  // namespace

bool scalesInInstruction(const Problem& problem) {
  return bothAre(problem, isMicroscaled) || bothAre(problem, isNvfp4);
}

llvm::Error checkBlockScales(const Problem& problem, StringRef machine, int64_t leastBits, StringRef promotedCodes) {
  const auto canBePromoted = [&](const Operand& operand) {
    return fuse::elementBits(operand.codeType()) >= leastBits && !isa<Float8E4M3FNType>(operand.scaleType()) &&
           operand.hasOrdinaryBlock();
  };
  if (scalesInInstruction(problem) || bothAre(problem, canBePromoted)) return llvm::Error::success();
  return refuse(
      "{0} cannot multiply {1} by {2}. It takes any two of e4m3, e5m2, e3m2, e2m3 and e2m1 with ue8m0 scales; {3} "
      "also with f32 scales; and e2m1 by e2m1 with a ue4m3 scale for each 16 k on both sides. A ue8m0 or f32 scale "
      "covers 32, 64, a multiple of 128 or all of k",
      machine, describe(problem.tokens), describe(problem.weights), promotedCodes);
}

}  // namespace warpsmith::matmul
