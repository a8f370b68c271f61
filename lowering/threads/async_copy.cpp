// tile.async_copy, as cp.async. No producer waits for its copies: cp.async.mbarrier.arrive holds the stage back.
#include <numeric>

#include "llvm/Support/FormatVariadic.h"
#include "lowering/threads/pipeline.h"
#include "mlir/IR/Matchers.h"

namespace warpsmith {
namespace {

using tile::Axis;
using tile::kLanes;

constexpr int64_t kChunkBytes = 16;
constexpr int64_t kWordBytes = 4;
/// `count` is tested once for so many rows.
constexpr int64_t kRowsABranch = 16;

class AsyncCopy {
 public:
  AsyncCopy(ThreadEmitter& emitter, tile::AsyncCopyOp op)
      : emitter_(&emitter), op_(op), type_(op.getBuffer().getType()), rows_(emitter.registersOf(op.getRows())) {
    APInt bytes;
    hasWholeRows_ = matchPattern(op.getBytes(), m_ConstantInt(&bytes)) &&
                    bytes.sge(inMemory(type_.columns() * type_.elementBytes()));
  }

  void run() {
    if (!op_.getStep())
      copyChunks(0);
    else if (holdsScaleBytes() || type_.rows() >= type_.columns())
      copyColumnsOfWords();
    else
      copyRowsOfWords();
    if (!isFollowedByCopy())
      emitter_->ptx("cp.async.mbarrier.arrive.shared.b64 [$0];", {}, emitter_->registersOf(op_.getBuffer())[1],
                    Effects::Memory);
  }

 private:
  /// A row of them may end inside a word.
  [[nodiscard]] bool holdsScaleBytes() const { return type_.getArrangement() == tile::Arrangement::ScaleBlocks; }

  /// Of so many bytes of the buffer, without their padding.
  int64_t inMemory(int64_t bytes) { return bytes * static_cast<int64_t>(op_.getPiece()) / kChunkBytes; }

  /// One arrival covers all of a lane's copies before it.
  bool isFollowedByCopy() {
    for (Operation* next = op_->getNextNode(); next; next = next->getNextNode())
      if (auto copy = dyn_cast<tile::AsyncCopyOp>(next))
        return copy.getBuffer().getDefiningOp() == op_.getBuffer().getDefiningOp();
    return false;
  }

  Value startOf(Value index, Value ownOffset) {
    ThreadEmitter& e = *emitter_;
    return e.add(e.add(e.scalarOf(op_.getAddress()), ownOffset),
                 e.mul(e.zeroExtend(index, e.getI64Type()), e.scalarOf(op_.getStride())));
  }

  /// `size` bytes, which are at `byte` of the row with this `index`.
  void copy(Value to, Value from, int64_t size, Value index, fuse::Operand byte) {
    ThreadEmitter& e = *emitter_;
    const Value isMissing = e.less(index, 0);
    const Value left = e.sub(e.scalarOf(op_.getBytes()), byte);
    // The last operand is ignore-src as a predicate, and src-size as a number.
    const Value last = hasWholeRows_                              ? isMissing
                       : size == kWordBytes && !holdsScaleBytes() ? e.bitOr(isMissing, e.lessEqual(left, 0))
                                                                  : e.select(isMissing, 0, e.min(e.max(left, 0), size));
    e.ptx(llvm::formatv("cp.async.{0}.shared.global [$0], [$1], {1}, $2;", size < kChunkBytes ? "ca" : "cg", size), {},
          {to, from, last}, Effects::Memory);
  }

  /// Up to 8 lanes copy one line of 128 bytes, and get their row's index from the lane that holds it.
  void copyChunks(int64_t firstRow) {
    ThreadEmitter& e = *emitter_;
    const int64_t across = type_.panelBytes() / kChunkBytes;
    const int64_t down = kLanes / across;
    const tile::Layout layout(
        {{Axis::Register, kChunkBytes / type_.elementBytes(), 1}, {Axis::Lane, across, 1}, {Axis::Lane, down, 0}});
    BufferAccess access(e, type_, e.scalarOf(op_.getBuffer()), layout);
    const Value ownRow = e.threadOffset(layout, 0);
    const int64_t piece = inMemory(kChunkBytes);
    const int64_t size = std::gcd(piece, kChunkBytes);
    const Value inBuffer = e.mul(e.threadOffset(layout, 1), type_.elementBytes());
    const Value ownByte = piece == kChunkBytes ? inBuffer : e.mul(e.divUnsigned(inBuffer, kChunkBytes), piece);
    const int64_t end = std::min(firstRow + kRowsABranch, type_.rows());
    SmallVector<Value> indices;
    for (int64_t row = firstRow; row < end; row += down)
      indices.push_back(e.shuffleFrom(rows_[row / kLanes], e.add(ownRow, row % kLanes)));
    for (int64_t row = firstRow; const Value index : indices) {
      const Value start = startOf(index, e.zeroExtend(ownByte, e.getI64Type()));
      emitIf(e, row + down > end ? e.less(ownRow, end - row) : Value(), [&] {
        for (int64_t column = 0; column < type_.columns(); column += type_.panelColumns())
          for (int64_t part = 0; part < piece; part += size) {
            const int64_t byte = inMemory(column * type_.elementBytes()) + part;
            copy(e.advance(access.pointerTo({row, column}), part), e.add(start, byte), size, index,
                 e.add(ownByte, byte));
          }
      });
      row += down;
    }
    if (end < type_.rows())
      emitIf(e, op_.getCount() ? e.less(end, e.scalarOf(op_.getCount())) : Value(), [&] { copyChunks(end); });
  }

  void copyWord(Value index, fuse::Operand row, fuse::Operand column) {
    ThreadEmitter& e = *emitter_;
    const Value byte = e.mul(e.as(column, e.getI32Type()), kWordBytes);
    const Value along = e.mul(e.zeroExtend(e.as(column, e.getI32Type()), e.getI64Type()), e.scalarOf(op_.getStep()));
    const Value place = holdsScaleBytes()
                            ? placeInScaleBlocks(e, type_, e.as(row, e.getI32Type()), e.as(column, e.getI32Type()))
                            : e.add(e.mul(e.as(row, e.getI32Type()), type_.panelBytes()), byte);
    copy(e.advance(e.scalarOf(op_.getBuffer()), place), startOf(index, along), kWordBytes, index, byte);
  }

  /// Each lane takes the rows whose indices it holds.
  void copyColumnsOfWords() {
    ThreadEmitter& e = *emitter_;
    for (int64_t row = 0; row < type_.rows(); row += kLanes)
      emitIf(e, row + kLanes > type_.rows() ? e.less(e.lane(), type_.rows() - row) : Value(), [&] {
        for (int64_t column = 0; column < type_.columns(); ++column)
          copyWord(rows_[row / kLanes], e.add(e.lane(), row), column);
      });
  }

  /// The lanes share each row.
  void copyRowsOfWords() {
    ThreadEmitter& e = *emitter_;
    for (int64_t row = 0; row < type_.rows(); ++row) {
      const Value index = e.shuffleFrom(rows_[row / kLanes], e.i32(row % kLanes));
      for (int64_t column = 0; column < type_.columns(); column += kLanes)
        emitIf(e, column + kLanes > type_.columns() ? e.less(e.lane(), type_.columns() - column) : Value(),
               [&] { copyWord(index, row, e.add(e.lane(), column)); });
    }
  }

  ThreadEmitter* emitter_;
  tile::AsyncCopyOp op_;
  tile::BufferType type_;
  Registers rows_;
  bool hasWholeRows_;
};

LogicalResult emitAsyncCopy(ThreadEmitter& e, tile::AsyncCopyOp op) {
  if (!e.target().has(CopyEngine::CpAsync))
    return op.emitOpError() << "needs cp.async, which " << e.target().name << " lacks";
  AsyncCopy(e, op).run();
  return success();
}

}  // namespace

void addAsyncCopyRules(ThreadEmitter& emitter) { emitter.addRule(emitAsyncCopy); }

}  // namespace warpsmith
