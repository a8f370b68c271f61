#include "compiler/verify/sizes.h"

#include <array>
#include <map>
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

/// A whole block ranks or scans a dynamic line, however short that is.
constexpr double kLeastCostOfLine = 8192;

/// For a launch that no smaller case reaches.
constexpr double kMostDynamicElementsToReach = 1 << 22;
constexpr size_t kMostCombinations = 1 << 14;
/// More than a block's threads take in one unrolled step of any loop.
constexpr int64_t kWide = 8209;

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

/// How many elements a kernel's largest tensors have, over all ranks. A search asks this of thousands of sizes.
class Footprint {
 public:
  Footprint(fuse::KernelOp kernel, const fuse::SizeAnalysis& analysis) : names_(sizeNames(kernel)) {
    const std::optional<fuse::Collective> collective = fuse::Collective::of(kernel);
    SmallVector<Value> values(kernel.getBody()->getArguments());
    kernel.walk([&](Operation* op) { llvm::append_range(values, op->getResults()); });
    const auto ranks = static_cast<double>(collective ? collective->world : 1);
    for (const Value value : values) add(analysis, value, fuse::rankOf(value), ranks);
    kernel.walk([&](Operation* op) {
      if (!isa<fuse::TopKOp, fuse::CutoffOp, fuse::ScanOp>(op)) return;
      if (const Value lines = op->getOperand(0); ShapedType::isDynamic(fuse::shapeOf(lines).back()))
        add(analysis, lines, fuse::rankOf(lines) - 1, ranks * kLeastCostOfLine);
    });
  }

  [[nodiscard]] ArrayRef<StringRef> names() const { return names_; }

  [[nodiscard]] double largestDynamic(const Sizes& sizes) const {
    double largest = 0;
    for (const Term& term : terms_) {
      double count = term.factor;
      for (const fuse::NamedSize& size : term.sizes) count *= static_cast<double>(size.at(sizes.at(size.symbol)));
      largest = std::max(largest, count);
    }
    return largest;
  }

  /// Halves the largest size until the case is quick. Returns whether it can be interpreted at all.
  bool shrinkToFit(Sizes& sizes) const {
    while (largestDynamic(sizes) > kMostDynamicElements) {
      int64_t& largest = sizes[*std::ranges::max_element(names_, {}, [&](StringRef name) { return sizes.at(name); })];
      if (largest <= 3) break;
      largest = (largest / 2) | 1;
    }
    return std::max(largestStatic_, largestDynamic(sizes)) <= kMostElements;
  }

 private:
  struct Term {
    double factor;
    std::vector<fuse::NamedSize> sizes;
  };

  /// The first `dims` dimensions of a value, times `factor`.
  void add(const fuse::SizeAnalysis& analysis, Value value, int64_t dims, double factor) {
    Term term{.factor = factor};
    for (const int64_t dim : llvm::seq(dims)) {
      if (const int64_t size = fuse::shapeOf(value)[dim]; ShapedType::isDynamic(size))
        term.sizes.push_back(analysis.nameOf(value, dim));
      else
        term.factor *= static_cast<double>(size);
    }
    if (term.sizes.empty()) {
      largestStatic_ = std::max(largestStatic_, term.factor);
    } else if (const auto like = std::ranges::find(terms_, term.sizes, &Term::sizes); like != terms_.end()) {
      like->factor = std::max(like->factor, term.factor);
    } else {
      terms_.push_back(term);
    }
  }

  SmallVector<StringRef> names_;
  std::vector<Term> terms_;
  double largestStatic_ = 0;
};

bool isWidthOfAPort(fuse::KernelOp kernel, StringRef name) {
  return llvm::any_of(fuse::portsOf(kernel), [&](const fuse::Port& port) {
    const ArrayRef<int64_t> shape = fuse::shapeOf(port.type);
    return shape.size() > 1 && ShapedType::isDynamic(shape.back()) &&
           port.sizeName(std::ssize(shape) - 1).symbol == name;
  });
}

}  // namespace

std::vector<Sizes> sizesToTry(fuse::KernelOp kernel, const fuse::SizeAnalysis& analysis, uint64_t seed) {
  const Footprint footprint(kernel, analysis);
  const ArrayRef<StringRef> names = footprint.names();
  std::vector<Sizes> cases;
  std::mt19937_64 generator(seed);
  for (auto choices : kSizes) {
    if (seed != 0) vary(MutableArrayRef(choices.data(), std::min(names.size(), choices.size())), generator);
    Sizes sizes;
    for (const auto [index, name] : llvm::enumerate(names)) sizes[name] = choices[index % choices.size()];
    if (footprint.shrinkToFit(sizes) && !llvm::is_contained(cases, sizes)) cases.push_back(std::move(sizes));
  }
  return cases;
}

std::vector<Sizes> wideSizes(fuse::KernelOp kernel, const fuse::SizeAnalysis& analysis) {
  const Footprint footprint(kernel, analysis);
  const ArrayRef<StringRef> names = footprint.names();
  std::vector<Sizes> cases;
  for (const StringRef wide : names) {
    // The usual cases already give a lone name many rows.
    if (names.size() == 1 && !isWidthOfAPort(kernel, wide)) continue;
    Sizes sizes;
    for (const StringRef name : names) sizes[name] = name == wide ? kWide : 2;
    if (footprint.shrinkToFit(sizes)) cases.push_back(std::move(sizes));
  }
  return cases;
}

std::vector<Sizes> sizesFrom(fuse::KernelOp kernel, const fuse::SizeAnalysis& analysis, ArrayRef<int64_t> values) {
  const Footprint footprint(kernel, analysis);
  const ArrayRef<StringRef> names = footprint.names();
  const double all = std::pow(values.size(), names.size());
  std::mt19937_64 generator;
  std::multimap<double, Sizes> byCost;
  for (size_t i = 0; static_cast<double>(i) < std::min<double>(all, kMostCombinations); ++i) {
    Sizes sizes;
    size_t digits = all > kMostCombinations ? generator() : i;
    // A size of 1 or 2 hides too many faults in indexing to be worth what it saves.
    double weakness = 1;
    for (const StringRef name : names) {
      sizes[name] = values[digits % values.size()];
      digits /= values.size();
      if (sizes[name] < 3) weakness *= 4;
    }
    const double elements = footprint.largestDynamic(sizes);
    if (elements <= kMostDynamicElementsToReach) byCost.emplace(elements * weakness, sizes);
  }
  const auto sorted = llvm::make_second_range(byCost);
  return {sorted.begin(), sorted.end()};
}

std::string labelOf(fuse::KernelOp kernel, const Sizes& sizes) {
  std::vector<std::string> parts;
  for (const StringRef name : sizeNames(kernel)) parts.push_back(name.str() + "=" + std::to_string(sizes.at(name)));
  return llvm::join(parts, " ");
}

}  // namespace warpsmith
