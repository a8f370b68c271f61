// Ops across ranks. Every rank computes all rows of a sharded value; only those that it owns are ever used.
#include "compiler/interpreter/interpreter.h"
#include "compiler/interpreter/numeric/elementwise.h"

namespace warpsmith::reference {
namespace {

/// The first of a rank's elements, which follow each other.
int64_t firstOwned(const Tensor& tensor, int64_t rank, int64_t world) {
  const int64_t rows = tensor.shape.front();
  return std::min(rank * llvm::divideCeilSigned(rows, world), rows) * rowMajorStrides(tensor.shape).front();
}

void copyOwnedRows(const Tensor& from, int64_t rank, int64_t world, Tensor& to) {
  const int64_t first = firstOwned(from, rank, world);
  std::copy_n(from.elements.begin() + first, firstOwned(from, rank + 1, world) - first, to.elements.begin() + first);
}

Tensor sumOverRanks(Value part, ArrayRef<Evaluation> ranks) {
  const Tensor& first = ranks.front()[part];
  Tensor stacked(Format(), {std::ssize(ranks), std::ssize(first.elements)});
  stacked.elements.clear();
  for (const Evaluation& rank : ranks) llvm::append_range(stacked.elements, rank[part].elements);
  Tensor sum = reduce(Reduction::Add, stacked, 0);
  sum.shape = first.shape;
  return mapFloats([](double x, double, double) { return x; }, std::array{&std::as_const(sum)}, first.format, {});
}

Tensor gatherFromOwners(Value rows, ArrayRef<Evaluation> ranks) {
  Tensor whole = ranks.front()[rows];
  for (int64_t rank = 1; rank < std::ssize(ranks); ++rank)
    copyOwnedRows(ranks[rank][rows], rank, std::ssize(ranks), whole);
  return whole;
}

}  // namespace

bool evaluateCollectiveOp(Operation* op, MutableArrayRef<Evaluation> ranks) {
  if (!isa<fuse::ReduceScatterOp, fuse::AllGatherOp>(op)) return false;
  const Tensor result = (isa<fuse::AllGatherOp>(op) ? gatherFromOwners : sumOverRanks)(op->getOperand(0), ranks);
  for (Evaluation& rank : ranks) rank.define(op->getResult(0), result);
  return true;
}

Tensor ownedRows(const Tensor& sharded, int64_t rank, int64_t world) {
  Tensor owned(sharded.format, sharded.shape);
  llvm::fill(owned.elements, Number::unwritten());
  copyOwnedRows(sharded, rank, world, owned);
  return owned;
}

}  // namespace warpsmith::reference
