#include "compiler/verify/cases.h"

#include <cstring>

#include "compiler/bundle/dtype.h"
#include "compiler/interpreter/numeric/storage.h"
#include "compiler/verify/indices.h"
#include "compiler/verify/sample.h"
#include "compiler/verify/sizes.h"
#include "dialects/fuse/collective.h"
#include "llvm/Support/xxhash.h"
#include "runtime/harness/rank_run.h"

namespace warpsmith {
namespace {

using reference::Number;
using reference::Tensor;

/// Inputs are drawn again while an output cannot be checked, and for longer while the kernel has nothing to do.
constexpr uint64_t kMostDraws = 4;
constexpr uint64_t kMostIdleDraws = 32;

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

/// The type and shape that the caller passes, with no bytes.
HostTensor describe(const fuse::Port& port, reference::Shape shape) {
  const Type element = getElementTypeOrSelf(port.type);
  const fb::DType dtype = port.has("signed") ? fb::DType::I8 : dtypeOf(element, port.has("unsigned"));
  if (shape.empty()) return {dtype, {1}};
  if (port.storage() == fuse::Storage::Strided) {
    if (fuse::elementBits(element) < 8) shape.back() = shape.back() * fuse::elementBits(element) / 8;
    return {dtype, shape};
  }
  shape.back() = llvm::divideCeilSigned(shape.back(), 4);
  if (port.storage() == fuse::Storage::PackedI32) return {fb::DType::I32, shape};
  int64_t& rows = shape[shape.size() - 2];
  rows = llvm::divideCeilSigned(rows, 128) * 128;
  return {dtype, {4 * llvm::product_of(shape)}};
}

HostTensor toHost(const Tensor& tensor, const fuse::Port& port) {
  HostTensor host = describe(port, tensor.shape);
  host.bytes = reference::packBits(asStored(tensor, port));
  return host;
}

bool checksEveryOutput(const CheckCase& check) {
  return llvm::all_of(llvm::make_second_range(check.bounds), [](const HostTensor& bounds) {
    return bounds.bytes.empty() || !llvm::all_of(bounds.values(), [](double bound) { return std::isinf(bound); });
  });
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
  CaseMaker(fuse::KernelOp kernel, const fuse::SizeAnalysis& analysis, const CaseSpec& spec, const CaseOptions& options,
            uint64_t draw)
      : kernel_(kernel),
        spec_(spec),
        options_(options),
        collective_(fuse::Collective::of(kernel)),
        ports_(fuse::portsOf(kernel)),
        check_{kernel.getSymName().str(), labelOf(kernel, spec.sizes) + (spec.withExtremeScales ? " extreme" : "")},
        generator_(options.seed + (draw << 32) + llvm::xxh3_64bits(check_.label)),
        ranks_(collective_ ? collective_->world : 1, reference::Evaluation(analysis, spec.sizes)) {}

  FailureOr<CheckCase> make() {
    const size_t inputCount = kernel_.getSignature().getNumInputs();
    for (const fuse::Port& port : ArrayRef(ports_).take_front(inputCount))
      if (failed(addInput(port))) return failure();
    const ArrayRef outputs = ArrayRef(ports_).drop_front(inputCount);
    auto before = llvm::map_to_vector(outputs, [&](const fuse::Port& port) { return addFirstContents(port); });
    if (failed(reference::interpret(kernel_, ranks_))) return failure();
    for (auto [port, contents] : llvm::zip(outputs, before)) addExpected(port, std::move(contents));
    return std::move(check_);
  }

  /// The inputs switch off all rows, so that an output is not written or a product has no token.
  bool isIdle() {
    const auto holdsThroughout = [&](Value value, bool (Number::*test)() const) {
      const std::vector<Number>& elements = ranks_.front()[value].elements;
      return !elements.empty() && llvm::all_of(elements, std::mem_fn(test));
    };
    return llvm::any_of(kernel_.getBody()->getTerminator()->getOperands(),
                        [&](Value output) { return holdsThroughout(output, &Number::isUnwritten); }) ||
           llvm::any_of(kernel_.getOps<fuse::ProductOp>(), [&](fuse::ProductOp product) {
             return holdsThroughout(product.getGroups(), &Number::isUndecided);
           });
  }

 private:
  void record(HostTensors& tensors, const fuse::Port& port, HostTensor tensor) const {
    if (collective_) return appendRank(tensors, {{port.name.str(), std::move(tensor)}});
    tensors[port.name.str()] = std::move(tensor);
  }

  LogicalResult addInput(const fuse::Port& port) {
    const reference::Format format = reference::formatOf(port.type);
    const reference::Shape shape = ranks_.front().shapeOf(port.value);
    if (const std::optional<double> usual = port.defaultValue(); usual && !spec_.withOptionalInputs) {
      for (reference::Evaluation& values : ranks_) values.define(port.value, filled(format, shape, *usual));
      return success();
    }
    FailureOr<reference::Distribution> distribution = distributionOf(port, spec_.sizes);
    if (failed(distribution)) return failure();
    if (!port.has("sample")) distribution = indicesFor(port.value, ranks_.front()).value_or(*distribution);
    if (options_.specialValues && !distribution->range && !fuse::dynamicDims(port.value).empty()) {
      llvm::append_range(distribution->rare, specialValues(format));
    }
    for (reference::Evaluation& values : ranks_) {
      const bool isCopy = &values != &ranks_.front() && port.has("replicated");
      values.define(port.value, isCopy ? ranks_.front()[port.value]
                                       : reference::randomTensor(format, shape, *distribution, generator_));
      if (spec_.withExtremeScales && isPowerOfTwoScale(port)) plantExtremeScales(port, values[port.value]);
      record(check_.inputs, port, toHost(values[port.value], port));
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
      record(check_.inputs, output, toHost(contents.back(), output));
    }
    return contents;
  }

  void addExpected(const fuse::Port& output, std::vector<Tensor> before) {
    const bool isSharded = collective_ && collective_->isSharded(output.value);
    for (int64_t rank = 0; rank < std::ssize(ranks_); ++rank) {
      const Tensor& value = ranks_[rank][output.value];
      const Tensor after = reference::storedOver(
          std::move(before[rank]), isSharded ? reference::ownedRows(value, rank, std::ssize(ranks_)) : value);
      record(check_.expected, output, toHost(after, output));
      record(check_.bounds, output, boundsOf(asStored(after, output)));
    }
  }

  fuse::KernelOp kernel_;
  const CaseSpec& spec_;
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

FailureOr<CheckCase> makeCase(fuse::KernelOp kernel, const fuse::SizeAnalysis& analysis, const CaseSpec& spec,
                              const CaseOptions& options) {
  for (uint64_t draw = 0, busyDraws = 0;; ++draw) {
    CaseMaker maker(kernel, analysis, spec, options, draw);
    FailureOr<CheckCase> check = maker.make();
    if (failed(check) || draw + 1 == kMostIdleDraws) return check;
    if (!maker.isIdle() && (++busyDraws == kMostDraws || checksEveryOutput(*check))) return check;
  }
}

HostTensors shapesOf(ArrayRef<fuse::Port> ports, const fuse::SizeAnalysis& analysis, const CaseSpec& spec) {
  const reference::Evaluation shapes(analysis, spec.sizes);
  HostTensors tensors;
  for (const fuse::Port& port : ports)
    if (spec.withOptionalInputs || !port.has("default"))
      tensors[port.name.str()] = describe(port, shapes.shapeOf(port.value));
  return tensors;
}

}  // namespace warpsmith
