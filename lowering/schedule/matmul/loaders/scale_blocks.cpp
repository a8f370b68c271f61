#include "lowering/schedule/matmul/loaders/scale_blocks.h"

#include "lowering/schedule/matmul/loaders/loader.h"
#include "lowering/schedule/matmul/loaders/scales.h"

namespace warpsmith::matmul {
namespace {

using fuse::Storage;
using tile::kLanes;
using tile::kScaleBlockRows;

constexpr int64_t kBlockBytes = kScaleBlockRows * kScalesInWord;

/// Of the scale that covers `k` in one row of a `swizzled_128x4` tensor.
Value swizzledAddress(const Context& c, const Operand& operand, Value group, Value row, Value k) {
  const fuse::Port& port = *operand.scales;
  Window corner;
  if (fuse::rankOf(port.value) == 3) corner.subscripts.push_back({.index = c.i64(group)});
  corner.subscripts.append({{.index = c.i64(row)}, {.index = c.i64(c.b.divUnsigned(k, operand.blockK))}});
  return c.b.add(c.host.address(port),
                 TensorAccess(c.host, TensorAccess::Strides::Any).packedScaleOffsets(c.b, port, corner));
}

/// By one cp.async for each word.
void copyWords(const Context& c, Value group, const ScaledRows& rows, Value k) {
  fuse::Builder& b = c.b;
  const Operand& operand = *rows.operand;
  const fuse::Port& port = *operand.scales;
  const auto type = cast<tile::BufferType>(rows.buffer.getType());
  const Value place = b.iota({type.rows()}, 0, b.getI32Type());
  const Value column = b.divUnsigned(k, operand.blockK);
  const int64_t columns = fuse::shapeOf(port.type).back();
  Value index = operand.scaleRow(b, b.add(place, rows.first));
  Value address, stride, step;
  if (port.storage() == Storage::Swizzled128x4) {
    // The rows are not evenly spaced, so the index counts words.
    const Value inBlock =
        b.add(b.mul(b.remUnsigned(index, kLanes), 4), b.divUnsigned(b.remUnsigned(index, kScaleBlockRows), kLanes));
    const int64_t wordsOfBlockRow = kScaleBlockRows * llvm::divideCeilSigned(columns, kScalesInWord);
    index = b.add(b.mul(b.divUnsigned(index, kScaleBlockRows), wordsOfBlockRow), inBlock);
    address = swizzledAddress(c, operand, group, b.i32(0), k);
    stride = b.i64(kScalesInWord);
    step = b.i64(kBlockBytes);
  } else {
    const int64_t last = fuse::rankOf(port.value) - 1;
    stride = c.host.strideBytes(port, last - 1);
    step = port.storage() == Storage::PackedI32 ? c.host.strideBytes(port, last) : b.i64(kScalesInWord);
    address = b.add(c.host.address(port), b.mul(c.i64(b.divUnsigned(column, kScalesInWord)), step));
    if (last == 2) address = b.add(address, b.mul(c.i64(group), c.host.strideBytes(port, 0)));
  }
  const Value indices = c.laidOut(b.select(b.less(place, rows.live), index, -1), tile::laneLayout(type.rows()));
  const Value bytes = c.overrunsK() ? b.sub(columns, column) : b.i32(type.columns() * kScalesInWord);
  tile::AsyncCopyOp::create(b, address, indices, stride, bytes, rows.buffer, step, /*count=*/Value());
}

}  // namespace

bool hasScaleWords(const Plan& plan, const Operand& operand) {
  const fuse::Port& port = *operand.scales;
  return operand.blockK == plan.atom.getScaleDepth() &&
         (port.storage() != Storage::Strided || fuse::shapeOf(port.type).back() % kScalesInWord == 0);
}

bool copiesScaleBlocks(const Plan& plan, const Operand& operand) {
  return plan.hasIssuer() && operand.scales != nullptr && hasScaleWords(plan, operand) &&
         plan.tileK % (kScalesInWord * operand.blockK) == 0;
}

void copyScaleBlocks(const Context& c, Value group, const ScaledRows& rows, Value k) {
  fuse::Builder& b = c.b;
  const Operand& operand = *rows.operand;
  if (operand.scales->storage() != Storage::Swizzled128x4 || operand.blockRows != 1 ||
      cast<tile::BufferType>(rows.buffer.getType()).rows() != kScaleBlockRows)
    return copyWords(c, group, rows, k);
  // Whole, aligned blocks lie just as the buffer has them, so one cp.async.bulk brings them.
  const Value address = swizzledAddress(c, operand, group, rows.first, k);
  const Value fault = b.bitOr(c.i64(b.remUnsigned(rows.first, kScaleBlockRows)), b.bitAnd(address, kTmaAlignment - 1));
  Value isWhole = b.lessEqual(kScaleBlockRows, rows.live);
  if (c.overrunsK()) isWhole = b.both(isWhole, b.less(k, c.problem.k - c.plan.tileK + 1));
  emitIf(
      b, b.both(b.equal(fault, 0), isWhole), [&] { tile::CopyOp::create(b, address, rows.buffer); },
      [&] { copyWords(c, group, rows, k); });
}

}  // namespace warpsmith::matmul
