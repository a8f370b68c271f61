#include "runtime/harness/spacing.h"

#include <algorithm>

#include "runtime/core/dtype.h"

namespace warpsmith {
namespace {

constexpr uint8_t kGap = 0xFF;
constexpr int64_t kVectorBytes = 16;

}  // namespace

SpacedBuffer::SpacedBuffer(const HostTensor& tensor, Spacing spacing)
    : shape_(tensor.shape), elementBytes_(dtypeBytes(tensor.dtype)) {
  if (std::ranges::count(shape_, 0) != 0) return;
  strides_.resize(shape_.size());
  const int64_t vector = kVectorBytes / elementBytes_;
  elements_ = spacing == Spacing::Transposed ? 2 : 1;
  for (size_t i = 0; i < shape_.size(); ++i) {
    const size_t axis = spacing == Spacing::Transposed ? i : shape_.size() - 1 - i;
    strides_[axis] = elements_;
    elements_ *= shape_[axis];
    if (spacing == Spacing::Padded) elements_ = (elements_ + (2 * vector) - 1) / vector * vector;
    if (spacing == Spacing::Shifted) elements_ = (elements_ + 1) | 1;
  }
  if (spacing != Spacing::Compact) first_ = spacing == Spacing::Padded ? vector : 1;
  elements_ += first_;
}

template <class Visit>
void SpacedBuffer::forEachRun(Visit visit, size_t axis, int64_t at) const {
  if (elements_ == 0) return;
  if (axis == shape_.size()) return visit(at * elementBytes_, elementBytes_);
  if (axis + 1 == shape_.size() && strides_[axis] == 1) return visit(at * elementBytes_, shape_[axis] * elementBytes_);
  for (int64_t i = 0; i < shape_[axis]; ++i) forEachRun(visit, axis + 1, at + (i * strides_[axis]));
}

std::vector<uint8_t> SpacedBuffer::spread(std::span<const uint8_t> compact) const {
  std::vector<uint8_t> buffer(bufferBytes(), kGap);
  const auto copy = [&](int64_t offset, int64_t bytes) {
    std::ranges::copy(compact.first(bytes), buffer.begin() + offset);
    compact = compact.subspan(bytes);
  };
  forEachRun(copy, 0, first_);
  return buffer;
}

std::optional<std::vector<uint8_t>> SpacedBuffer::collect(std::vector<uint8_t> buffer) const {
  std::vector<uint8_t> compact;
  const auto move = [&](int64_t offset, int64_t bytes) {
    const auto run = std::span(buffer).subspan(offset, bytes);
    compact.insert(compact.end(), run.begin(), run.end());
    std::ranges::fill(run, kGap);
  };
  forEachRun(move, 0, first_);
  if (std::ranges::any_of(buffer, [](uint8_t byte) { return byte != kGap; })) return std::nullopt;
  return compact;
}

}  // namespace warpsmith
