// Work on whole rows, which are the slices of a tensor's first dimension.
#pragma once

#include "compiler/interpreter/numeric/reduction.h"

namespace warpsmith::reference {

struct Segment {
  int64_t start = 0;
  int64_t end = 0;
};

/// Clamped to a tensor of `rows` rows.
std::vector<Segment> segmentsOf(const Tensor& indptr, int64_t rows);

Tensor reduceSegments(Reduction reduction, const Tensor& source, std::span<const Segment> segments);
/// A row that is not in exactly one segment is undecided.
Tensor broadcastSegments(const Tensor& source, std::span<const Segment> segments, int64_t rows);
Tensor segmentLengths(std::span<const Segment> segments);

/// An index out of range gives zero bits, and an unwritten one an unwritten row.
Tensor gatherRows(const Tensor& table, const Tensor& indices);
/// The other rows are unwritten.
Tensor keepRows(const Tensor& source, const Tensor& mask);

}  // namespace warpsmith::reference
