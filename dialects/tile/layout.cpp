#include "dialects/tile/layout.h"

namespace warpsmith::tile {
namespace {

int64_t product(ArrayRef<Factor> factors, function_ref<bool(const Factor&)> counts) {
  int64_t result = 1;
  for (const Factor& factor : factors)
    if (counts(factor)) result *= factor.size;
  return result;
}

/// Dimensions of the source and of the result that hold the same elements, innermost first, without those of size 1.
struct ReshapeGroup {
  SmallVector<int64_t> from, to;
};

SmallVector<ReshapeGroup> reshapeGroups(ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  SmallVector<ReshapeGroup> groups;
  int64_t source = std::ssize(from);
  int64_t result = std::ssize(to);
  auto next = [](ArrayRef<int64_t> shape, int64_t& dim, SmallVector<int64_t>& members) {
    while (shape[--dim] == 1) {
    }
    members.push_back(dim);
    return shape[dim];
  };
  while (ShapedType::getNumElements(from.take_front(source)) > 1) {
    ReshapeGroup& group = groups.emplace_back();
    int64_t before = next(from, source, group.from);
    for (int64_t after = 1; before != after;) {
      if (before < after)
        before *= next(from, source, group.from);
      else
        after *= next(to, result, group.to);
    }
  }
  return groups;
}

/// Deals the factors of one group out to the result's dimensions.
class GroupSplitter {
 public:
  GroupSplitter(const ReshapeGroup& group, ArrayRef<int64_t> to) : group_(&group), to_(to), left_(to[group.to[0]]) {}

  bool add(Factor factor, SmallVectorImpl<Factor>& out) {
    const int64_t position = llvm::find(group_->from, factor.dim) - group_->from.begin();
    if (position < sourcePosition_) return false;  // An inner dimension's digit lies above an outer one's.
    sourcePosition_ = position;
    while (factor.size > 1) {
      const bool outermost = resultPosition_ + 1 == group_->to.size();
      const int64_t piece = outermost ? factor.size : std::min(factor.size, left_);
      if (!outermost && (factor.size % piece != 0 || left_ % piece != 0)) return false;
      out.push_back({factor.axis, piece, group_->to[resultPosition_]});
      factor.size /= piece;
      if (outermost) break;
      left_ /= piece;
      if (left_ == 1) left_ = to_[group_->to[++resultPosition_]];
    }
    return true;
  }

 private:
  const ReshapeGroup* group_;
  ArrayRef<int64_t> to_;
  int64_t left_;
  int64_t sourcePosition_ = 0;
  size_t resultPosition_ = 0;
};

}  // namespace

Layout::Layout(ArrayRef<Factor> factors) {
  for (const Factor& factor : factors) {
    if (factor.size == 1) continue;
    // Two digits merge when nothing between them shares their axis or their dimension.
    auto previous = llvm::find_if(llvm::reverse(factors_), [&](const Factor& other) {
      return other.axis == factor.axis || (other.dim == factor.dim && factor.dim != Factor::kCopy);
    });
    if (previous != factors_.rend() && previous->axis == factor.axis && previous->dim == factor.dim)
      previous->size *= factor.size;
    else
      factors_.push_back(factor);
  }
}

SmallVector<Digit> Layout::digits() const {
  SmallVector<Digit> result;
  for (auto [i, factor] : llvm::enumerate(factors_)) {
    const ArrayRef<Factor> lower = factors().take_front(i);
    const Factor& own = factor;
    result.push_back({own, product(lower, [&](const Factor& f) { return f.axis == own.axis; }),
                      product(lower, [&](const Factor& f) { return f.dim == own.dim && f.dim != Factor::kCopy; })});
  }
  return result;
}

SmallVector<Digit> Layout::threadDigits() const {
  SmallVector<Digit> result;
  for (const Axis axis : {Axis::Lane, Axis::Warp})
    llvm::copy_if(digits(), std::back_inserter(result), [&](const Digit& digit) { return digit.axis == axis; });
  return result;
}

int64_t Layout::count(Axis axis) const {
  return product(factors_, [&](const Factor& factor) { return factor.axis == axis; });
}

int64_t Layout::count(Axis axis, int64_t dim) const {
  return product(factors_, [&](const Factor& factor) { return factor.axis == axis && factor.dim == dim; });
}

int64_t Layout::extent(int64_t dim) const {
  return product(factors_, [&](const Factor& factor) { return factor.dim == dim; });
}

int64_t Layout::run(int64_t dim) const {
  int64_t length = 1;
  for (const Factor& factor : factors_) {
    if (factor.dim != dim) continue;
    if (factor.axis != Axis::Register) break;
    length *= factor.size;
  }
  return length;
}

SmallVector<Coordinates> Layout::registerOffsets(int64_t rank) const {
  SmallVector<Coordinates> offsets(count(Axis::Register), Coordinates(rank, 0));
  for (const Digit& digit : digits())
    if (digit.axis == Axis::Register)
      for (int64_t i = 0; i < std::ssize(offsets); ++i)
        offsets[i][digit.dim] += i / digit.axisStride % digit.size * digit.dimStride;
  return offsets;
}

std::optional<int64_t> Layout::registerAt(ArrayRef<int64_t> offset) const {
  Coordinates left(offset);
  int64_t index = 0;
  int64_t stride = 1;
  for (const Factor& factor : factors_) {
    if (factor.dim == Factor::kCopy) continue;
    const int64_t digit = left[factor.dim] % factor.size;
    left[factor.dim] /= factor.size;
    if (factor.axis == Axis::Register) {
      index += digit * stride;
      stride *= factor.size;
    } else if (digit != 0) {
      return std::nullopt;
    }
  }
  if (llvm::any_of(left, [](int64_t rest) { return rest != 0; })) return std::nullopt;
  return index;
}

int64_t Layout::largestThreadOffset(int64_t dim) const {
  int64_t offset = 0;
  for (const Digit& digit : threadDigits())
    if (digit.dim == dim) offset += (digit.size - 1) * digit.dimStride;
  return offset;
}

Layout Layout::keep(ArrayRef<int64_t> dims) const {
  SmallVector<Factor> result;
  for (const Factor& factor : factors_) {
    const auto* kept = llvm::find(dims, factor.dim);
    if (kept != dims.end())
      result.push_back({factor.axis, factor.size, kept - dims.begin()});
    else if (factor.axis != Axis::Register)
      result.push_back({factor.axis, factor.size, Factor::kCopy});
  }
  return Layout(result);
}

Layout Layout::without(int64_t dim, int64_t rank) const {
  return keep(llvm::filter_to_vector(llvm::seq(rank), [&](int64_t other) { return other != dim; }));
}

Layout Layout::resized(int64_t dim, int64_t size) const {
  SmallVector<Factor> result = factors_;
  auto* afterHighest = llvm::find_if(llvm::reverse(result), [&](const Factor& f) { return f.dim == dim; }).base();
  if (afterHighest != result.begin() && std::prev(afterHighest)->axis == Axis::Register) {
    Factor& highest = *std::prev(afterHighest);
    highest.size = llvm::divideCeilSigned(size, extent(dim) / highest.size);
  } else {
    result.insert(afterHighest, {Axis::Register, llvm::divideCeilSigned(size, extent(dim)), dim});
  }
  return Layout(result);
}

std::optional<Layout> Layout::reshaped(ArrayRef<int64_t> from, ArrayRef<int64_t> to) const {
  const SmallVector<ReshapeGroup> groups = reshapeGroups(from, to);
  SmallVector<GroupSplitter> splitters;
  for (const ReshapeGroup& group : groups) {
    // Padding inside a group would fall between its elements.
    if (llvm::any_of(llvm::drop_end(group.from), [&](int64_t dim) { return extent(dim) != from[dim]; }))
      return std::nullopt;
    splitters.emplace_back(group, to);
  }
  SmallVector<Factor> result;
  for (const Factor& factor : factors_) {
    const auto* group =
        llvm::find_if(groups, [&](const ReshapeGroup& g) { return llvm::is_contained(g.from, factor.dim); });
    if (factor.dim == Factor::kCopy)
      result.push_back(factor);
    else if (group == groups.end() || !splitters[group - groups.begin()].add(factor, result))
      return std::nullopt;
  }
  return Layout(result);
}

}  // namespace warpsmith::tile
