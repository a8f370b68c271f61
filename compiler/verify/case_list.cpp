#include "compiler/verify/case_list.h"

#include "compiler/verify/sample.h"
#include "compiler/verify/sizes.h"

namespace warpsmith {
namespace {

constexpr int64_t kLargestSize = 1 << 20;

/// Powers of two, which make whole tiles, and the numbers at which the kernel's own comparisons turn.
std::vector<int64_t> telltaleSizes(const fb::Kernel& kernel) {
  std::set<int64_t> sizes = {3};
  for (int64_t size = 1; size <= kLargestSize; size *= 2) sizes.insert(size);
  for (const fb::Expr* expr : *kernel.exprs()) {
    if (!llvm::is_contained({fb::ExprOp::Less, fb::ExprOp::LessEqual, fb::ExprOp::Equal, fb::ExprOp::Rem}, expr->op()))
      continue;
    for (const int32_t operand : Operands(*expr)) {
      const fb::Expr& limit = *kernel.exprs()->Get(operand);
      if (limit.op() == fb::ExprOp::Constant && limit.value() > 0 && limit.value() < kLargestSize)
        sizes.insert({limit.value(), limit.value() + 1});
    }
  }
  return {sizes.begin(), sizes.end()};
}

void addCasesThatReach(fuse::KernelOp kernel, const fuse::SizeAnalysis& analysis, const Kernel& compiled,
                       std::vector<CaseSpec>& cases) {
  LaunchSearch search(compiled, {});
  LaunchSet unreached = launchesOf(compiled);
  const SmallVector<fuse::Port> ports = fuse::portsOf(kernel);
  const auto reachesMore = [&](const CaseSpec& spec) {
    const std::vector<FoundCall> calls = search.cover(shapesOf(ports, analysis, spec), unreached);
    for (const FoundCall& call : calls)
      for (const LaunchId id : call.reached) unreached.erase(id);
    return !calls.empty();
  };
  llvm::for_each(cases, reachesMore);
  if (unreached.empty()) return;
  const bool hasOptionalInputs = llvm::any_of(ports, [](const fuse::Port& port) { return port.has("default"); });
  for (const reference::Sizes& sizes : sizesFrom(kernel, analysis, telltaleSizes(compiled.stored()))) {
    if (reachesMore({sizes})) cases.push_back({sizes});
    if (const CaseSpec bare{sizes, /*withOptionalInputs=*/false}; hasOptionalInputs && reachesMore(bare))
      cases.push_back(bare);
    if (unreached.empty()) return;
  }
}

}  // namespace

std::vector<CaseSpec> listCases(fuse::KernelOp kernel, const fuse::SizeAnalysis& analysis, const Kernel& compiled,
                                uint64_t seed) {
  std::vector<CaseSpec> cases;
  // With two cases or more, one tries the defaults.
  for (reference::Sizes& sizes : sizesToTry(kernel, analysis, seed))
    cases.push_back({std::move(sizes), /*withOptionalInputs=*/cases.size() != 1});
  if (cases.empty()) return cases;
  // Among the first, which are those that every launch runs.
  if (llvm::any_of(fuse::portsOf(kernel), isPowerOfTwoScale)) {
    const auto second = cases.begin() + std::min<int64_t>(std::ssize(cases) - 1, 1);
    cases.insert(second + 1, {.sizes = second->sizes, .withExtremeScales = true});
  }
  for (reference::Sizes& sizes : wideSizes(kernel, analysis))
    if (llvm::none_of(cases, [&](const CaseSpec& spec) { return spec.sizes == sizes; }))
      cases.push_back({std::move(sizes)});
  addCasesThatReach(kernel, analysis, compiled, cases);
  return cases;
}

}  // namespace warpsmith
