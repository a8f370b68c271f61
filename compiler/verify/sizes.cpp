#include "compiler/verify/sizes.h"

#include <array>
#include <random>

#include "dialects/fuse/collective.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

namespace warpsmith {
namespace {

using reference::Sizes;

/// An element takes 24 bytes to interpret.
constexpr double kMostElements = 1 << 25;
/// Keeps a case to about a second on the simulator.
constexpr double kMostDynamicElements = 1 << 17;

/// Each case's sizes, for the names in the order in which the ports bring them up. Most are odd, so that tiles have
/// tails. The round ones reach the launches that need whole tiles.
constexpr std::array<std::array<int64_t, 3>, 5> kSizes = {{{1, 2, 3}, {7, 3, 5}, {4, 8, 16}, {33, 1, 2}, {261, 4, 37}}};

/// Up to half more or less, or else a power of two, so that tiles also end exactly. Any name may get the largest.
void vary(MutableArrayRef<int64_t> sizes, std::mt19937_64& generator) {
  for (int64_t& size : sizes) {
    size = (size + 1) / 2 + static_cast<int64_t>(generator() % (size + 1));
    if (generator() % 4 == 0) size = static_cast<int64_t>(llvm::bit_floor<uint64_t>(size));
  }
  if (!sizes.empty() && generator() % 2 == 0) std::swap(sizes.front(), sizes[generator() % sizes.size()]);
}

SmallVector<StringRef> sizeNames(fuse::KernelOp kernel) {
  llvm::SetVector<StringRef> names;
  for (const fuse::Port& port : fuse::portsOf(kernel)) {
    for (const int64_t dim : fuse::dynamicDims(port.value)) names.insert(port.sizeName(dim).symbol);
  }
  return {names.begin(), names.end()};
}

double largestTensor(fuse::KernelOp kernel, const reference::Evaluation& shapes, bool dynamicOnly) {
  SmallVector<Value> values(kernel.getBody()->getArguments());
  for (Operation& op : *kernel.getBody()) llvm::append_range(values, op.getResults());
  double largest = 0;
  for (const Value value : values) {
    if (dynamicOnly && fuse::dynamicDims(value).empty()) continue;
    double count = 1;
    for (const int64_t size : shapes.shapeOf(value)) count *= static_cast<double>(size);
    largest = std::max(largest, count);
  }
  const std::optional<fuse::Collective> collective = fuse::Collective::of(kernel);
  return largest * static_cast<double>(collective ? collective->world : 1);
}

}  // namespace

std::vector<Sizes> sizesToTry(fuse::KernelOp kernel, const fuse::SizeAnalysis& analysis, uint64_t seed) {
  const SmallVector<StringRef> names = sizeNames(kernel);
  std::vector<Sizes> cases;
  std::mt19937_64 generator(seed);
  for (auto choices : kSizes) {
    if (seed != 0) vary(MutableArrayRef(choices.data(), std::min(names.size(), choices.size())), generator);
    Sizes sizes;
    for (const auto [index, name] : llvm::enumerate(names)) sizes[name] = choices[index % choices.size()];
    const reference::Evaluation shapes(analysis, sizes);
    while (largestTensor(kernel, shapes, /*dynamicOnly=*/true) > kMostDynamicElements) {
      int64_t& largest = sizes[*std::ranges::max_element(names, {}, [&](StringRef name) { return sizes.at(name); })];
      if (largest <= 3) break;
      largest = (largest / 2) | 1;
    }
    if (largestTensor(kernel, shapes, /*dynamicOnly=*/false) <= kMostElements && !llvm::is_contained(cases, sizes)) {
      cases.push_back(std::move(sizes));
    }
  }
  return cases;
}

std::string labelOf(fuse::KernelOp kernel, const Sizes& sizes) {
  std::vector<std::string> parts;
  for (const StringRef name : sizeNames(kernel)) parts.push_back(name.str() + "=" + std::to_string(sizes.at(name)));
  return llvm::join(parts, " ");
}

}  // namespace warpsmith
