#include "compiler/verify/cases.h"

#include <array>
#include <cstring>

#include "compiler/bundle/dtype.h"
#include "compiler/interpreter/numeric/storage.h"
#include "compiler/verify/sample.h"
#include "dialects/fuse/collective.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"
#include "runtime/commands/rank_run.h"

namespace warpsmith {
namespace {

using reference::Number;
using reference::Sizes;
using reference::Tensor;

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

/// The elements in the order of the caller's memory.
Tensor asStored(const Tensor& tensor, const fuse::Port& port) {
  switch (port.storage()) {
    case fuse::Storage::Strided: return tensor;
    case fuse::Storage::PackedI32: return reference::packWords(tensor);
    case fuse::Storage::Swizzled128x4:
      return reference::swizzle128x4(tensor, Number::undecided(Number::ofBits(0, tensor.format).value));
  }
  llvm_unreachable("unknown storage");
}

HostTensor toHost(const Tensor& stored, const fuse::Port& port) {
  const bool isWords = port.storage() == fuse::Storage::PackedI32;
  HostTensor host{isWords ? fb::DType::I32 : dtypeOf(getElementTypeOrSelf(port.type), port.has("unsigned")),
                  stored.shape.empty() ? reference::Shape{1} : stored.shape, reference::packBits(stored)};
  if (stored.format.bits < 8) host.shape.back() = host.shape.back() * stored.format.bits / 8;
  return host;
}

HostTensor boundsOf(const Tensor& stored) {
  HostTensor bounds = HostTensor::zeros(fb::DType::F32, stored.shape);
  std::memcpy(bounds.bytes.data(), reference::radii(stored).data(), bounds.bytes.size());
  return bounds;
}

Tensor filled(const reference::Format& format, const reference::Shape& shape, double value) {
  Tensor tensor(format, shape);
  // The largest i64 is no double.
  const int64_t whole = value >= 0x1p63 ? INT64_MAX : std::llround(value);
  llvm::fill(tensor.elements,
             format.isFloat() ? Number::exactly(format.round(value)) : Number::ofInteger(format.wrap(whole)));
  return tensor;
}

std::string labelOf(fuse::KernelOp kernel, const Sizes& sizes) {
  std::vector<std::string> parts;
  for (const StringRef name : sizeNames(kernel)) parts.push_back(name.str() + "=" + std::to_string(sizes.at(name)));
  return llvm::join(parts, " ");
}

}  // namespace

std::vector<Sizes> sizesToTry(fuse::KernelOp kernel, const fuse::SizeAnalysis& analysis, const CaseOptions& options) {
  const SmallVector<StringRef> names = sizeNames(kernel);
  std::vector<Sizes> cases;
  std::mt19937_64 generator(options.seed);
  for (auto choices : kSizes) {
    if (options.seed != 0) vary(MutableArrayRef(choices.data(), std::min(names.size(), choices.size())), generator);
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

FailureOr<CheckCase> makeCase(fuse::KernelOp kernel, const fuse::SizeAnalysis& analysis, const Sizes& sizes,
                              bool withOptionalInputs, const CaseOptions& options) {
  CheckCase check{kernel.getSymName().str(), labelOf(kernel, sizes)};
  std::mt19937_64 generator(options.seed + llvm::xxh3_64bits(check.label));
  const std::optional<fuse::Collective> collective = fuse::Collective::of(kernel);
  std::vector ranks(collective ? collective->world : 1, reference::Evaluation(analysis, sizes));
  const auto record = [&](HostTensors& tensors, const fuse::Port& port, HostTensor tensor) {
    if (collective) return appendRank(tensors, {{port.name.str(), std::move(tensor)}});
    tensors[port.name.str()] = std::move(tensor);
  };
  const SmallVector<fuse::Port> ports = fuse::portsOf(kernel);
  for (const fuse::Port& port : ArrayRef(ports).take_front(kernel.getSignature().getNumInputs())) {
    const reference::Format format = reference::formatOf(port.type);
    const reference::Shape shape = ranks.front().shapeOf(port.value);
    if (const std::optional<double> usual = port.defaultValue(); usual && !withOptionalInputs) {
      for (reference::Evaluation& values : ranks) values.define(port.value, filled(format, shape, *usual));
      continue;
    }
    FailureOr<reference::Distribution> distribution = distributionOf(port, sizes);
    if (failed(distribution)) return failure();
    if (options.specialValues && !distribution->range && !fuse::dynamicDims(port.value).empty()) {
      llvm::append_range(distribution->rare, specialValues(format));
    }
    for (reference::Evaluation& values : ranks) {
      const bool isCopy = &values != &ranks.front() && port.has("replicated");
      values.define(port.value, isCopy ? ranks.front()[port.value]
                                       : reference::randomTensor(format, shape, *distribution, generator));
      record(check.inputs, port, toHost(asStored(values[port.value], port), port));
    }
  }
  if (failed(reference::interpret(kernel, ranks))) return failure();
  for (const fuse::Port& port : ArrayRef(ports).take_back(kernel.getSignature().getNumResults())) {
    for (int64_t rank = 0; rank < std::ssize(ranks); ++rank) {
      const Tensor& value = ranks[rank][port.value];
      const bool isSharded = collective && collective->isSharded(port.value);
      const Tensor stored = asStored(isSharded ? reference::ownedRows(value, rank, collective->world) : value, port);
      record(check.expected, port, toHost(stored, port));
      record(check.bounds, port, boundsOf(stored));
    }
  }
  return check;
}

}  // namespace warpsmith
