#include "compiler/verify/cases.h"

#include <cstring>

#include "compiler/bundle/dtype.h"
#include "compiler/interpreter/numeric/storage.h"
#include "compiler/verify/sample.h"
#include "compiler/verify/sizes.h"
#include "dialects/fuse/collective.h"
#include "llvm/Support/xxhash.h"
#include "runtime/commands/rank_run.h"

namespace warpsmith {
namespace {

using reference::Number;
using reference::Sizes;
using reference::Tensor;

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

/// Fills one case in three steps, on each rank: the inputs, what the outputs hold before the call, and what after it.
class CaseMaker {
 public:
  CaseMaker(fuse::KernelOp kernel, const fuse::SizeAnalysis& analysis, const Sizes& sizes, const CaseOptions& options)
      : kernel_(kernel),
        sizes_(sizes),
        options_(options),
        collective_(fuse::Collective::of(kernel)),
        ports_(fuse::portsOf(kernel)),
        check_{kernel.getSymName().str(), labelOf(kernel, sizes)},
        generator_(options.seed + llvm::xxh3_64bits(check_.label)),
        ranks_(collective_ ? collective_->world : 1, reference::Evaluation(analysis, sizes)) {}

  FailureOr<CheckCase> make(bool withOptionalInputs) && {
    const size_t inputCount = kernel_.getSignature().getNumInputs();
    for (const fuse::Port& port : ArrayRef(ports_).take_front(inputCount))
      if (failed(addInput(port, withOptionalInputs))) return failure();
    const ArrayRef outputs = ArrayRef(ports_).drop_front(inputCount);
    auto before = llvm::map_to_vector(outputs, [&](const fuse::Port& port) { return addFirstContents(port); });
    if (failed(reference::interpret(kernel_, ranks_))) return failure();
    for (auto [port, contents] : llvm::zip(outputs, before)) addExpected(port, std::move(contents));
    return std::move(check_);
  }

 private:
  void record(HostTensors& tensors, const fuse::Port& port, HostTensor tensor) const {
    if (collective_) return appendRank(tensors, {{port.name.str(), std::move(tensor)}});
    tensors[port.name.str()] = std::move(tensor);
  }

  LogicalResult addInput(const fuse::Port& port, bool withOptionalInputs) {
    const reference::Format format = reference::formatOf(port.type);
    const reference::Shape shape = ranks_.front().shapeOf(port.value);
    if (const std::optional<double> usual = port.defaultValue(); usual && !withOptionalInputs) {
      for (reference::Evaluation& values : ranks_) values.define(port.value, filled(format, shape, *usual));
      return success();
    }
    FailureOr<reference::Distribution> distribution = distributionOf(port, sizes_);
    if (failed(distribution)) return failure();
    if (options_.specialValues && !distribution->range && !fuse::dynamicDims(port.value).empty()) {
      llvm::append_range(distribution->rare, specialValues(format));
    }
    for (reference::Evaluation& values : ranks_) {
      const bool isCopy = &values != &ranks_.front() && port.has("replicated");
      values.define(port.value, isCopy ? ranks_.front()[port.value]
                                       : reference::randomTensor(format, shape, *distribution, generator_));
      record(check_.inputs, port, toHost(asStored(values[port.value], port), port));
    }
    unclaimed_.push_back(&port);
    return success();
  }

  /// Takes one of the inputs that `output` may overwrite, if there is any left of its shape.
  const fuse::Port* claimInput(const fuse::Port& output) {
    const auto candidates = llvm::filter_to_vector(unclaimed_, [&](const fuse::Port* input) {
      return output.mayOverwrite(*input) && input->storage() == output.storage() &&
             ranks_.front().shapeOf(input->value) == ranks_.front().shapeOf(output.value);
    });
    if (candidates.empty()) return nullptr;
    const fuse::Port* const input = candidates[generator_() % candidates.size()];
    llvm::erase(unclaimed_, input);
    return input;
  }

  /// Noise shows both a missing store and a stray one. With an input's contents instead, the case expects the same of
  /// a call in place.
  std::vector<Tensor> addFirstContents(const fuse::Port& output) {
    const fuse::Port* const input = claimInput(output);
    std::vector<Tensor> contents;
    for (const reference::Evaluation& values : ranks_) {
      contents.push_back(input != nullptr ? values[input->value]
                                          : reference::randomTensor(reference::formatOf(output.type),
                                                                    values.shapeOf(output.value), {}, generator_));
      record(check_.inputs, output, toHost(asStored(contents.back(), output), output));
    }
    return contents;
  }

  void addExpected(const fuse::Port& output, std::vector<Tensor> before) {
    const bool isSharded = collective_ && collective_->isSharded(output.value);
    for (int64_t rank = 0; rank < std::ssize(ranks_); ++rank) {
      const Tensor& value = ranks_[rank][output.value];
      const Tensor after = reference::storedOver(
          std::move(before[rank]), isSharded ? reference::ownedRows(value, rank, std::ssize(ranks_)) : value);
      const Tensor stored = asStored(after, output);
      record(check_.expected, output, toHost(stored, output));
      record(check_.bounds, output, boundsOf(stored));
    }
  }

  fuse::KernelOp kernel_;
  const Sizes& sizes_;
  const CaseOptions& options_;
  std::optional<fuse::Collective> collective_;
  SmallVector<fuse::Port> ports_;
  CheckCase check_;
  std::mt19937_64 generator_;
  std::vector<reference::Evaluation> ranks_;
  /// The inputs that are given, and that no output has taken for its first contents.
  SmallVector<const fuse::Port*> unclaimed_;
};

}  // namespace

FailureOr<CheckCase> makeCase(fuse::KernelOp kernel, const fuse::SizeAnalysis& analysis, const Sizes& sizes,
                              bool withOptionalInputs, const CaseOptions& options) {
  return CaseMaker(kernel, analysis, sizes, options).make(withOptionalInputs);
}

}  // namespace warpsmith
