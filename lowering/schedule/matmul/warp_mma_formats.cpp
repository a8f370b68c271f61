// Which operands the block-scaled mma.sync takes.
#include "llvm/Support/FormatVariadic.h"
#include "lowering/schedule/matmul/warp_mma.h"

namespace warpsmith::matmul {
namespace {

constexpr int64_t kNvfp4Block = 16;

Type scaleType(const Factor& factor) { return getElementTypeOrSelf(factor.scales->type); }

bool hasOrdinaryBlock(const Factor& factor) {
  return factor.blockK % kLongestSum == 0 || factor.blockK == 32 || factor.blockK == 64;
}

bool isMicroscaled(const Factor& factor) { return factor.scalesByPowersOfTwo() && hasOrdinaryBlock(factor); }

bool isNvfp4(const Factor& factor) {
  return isa<Float4E2M1FNType>(factor.codeType()) && isa<Float8E4M3FNType>(scaleType(factor)) &&
         factor.blockK == kNvfp4Block;
}

bool canBePromoted(const Factor& factor) {
  return fuse::elementBits(factor.codeType()) == 8 && !isa<Float8E4M3FNType>(scaleType(factor)) &&
         hasOrdinaryBlock(factor);
}

bool bothAre(const Problem& problem, bool (*test)(const Factor&)) {
  return test(problem.tokens) && test(problem.weights);
}

/// As a spec would put it.
std::string describe(const Factor& factor) {
  return llvm::formatv("{0} ({1} with one {2} scale for {3})", factor.name, fuse::codeName(factor.codeType()),
                       tile::scaleName(scaleType(factor)),
                       factor.blockK == 0 ? "all of k" : "each " + std::to_string(factor.blockK) + " k");
}

}  // namespace

bool usesWarpMma(const ProgramBuilder& program) {
  return program.target().hasBlockScaledMma() ||
         (program.target().hasWgmma() && program.pinned("emulate_sm120").value_or(0) != 0);
}

LogicalResult verifyWarpMmaFormats(const ProgramBuilder& program, const Problem& problem) {
  if (scalesInInstruction(problem) || bothAre(problem, canBePromoted)) return success();
  return emitError(program.getLoc())
         << (program.target().hasBlockScaledMma() ? program.target().name : "emulate_sm120") << " cannot multiply "
         << describe(problem.tokens) << " by " << describe(problem.weights)
         << ". It takes any two of e4m3, e5m2, e3m2, e2m3 and e2m1 with ue8m0 scales; e4m3 and e5m2 also with f32 "
            "scales; and e2m1 by e2m1 with a ue4m3 scale for each 16 k on both sides. A ue8m0 or f32 scale covers 32, "
            "64, a multiple of 128 or all of k";
}

bool scalesInInstruction(const Problem& problem) {
  return problem.warpMma && (bothAre(problem, isMicroscaled) || bothAre(problem, isNvfp4));
}

tile::WarpMmaFormat warpMmaFormat(const Problem& problem) {
  const Type tokens = problem.tokens.codeType();
  return {tokens, problem.weights.codeType(),
          scalesInInstruction(problem) ? scaleType(problem.tokens) : Float8E8M0FNUType::get(tokens.getContext())};
}

int64_t scaleWords(const Problem& problem, const Plan& plan) {
  return llvm::divideCeilSigned(plan.tileK, kScalesInWord * warpMmaFormat(problem).scaleDepth());
}

}  // namespace warpsmith::matmul
