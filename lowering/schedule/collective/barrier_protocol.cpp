// The high-throughput protocol. Between two barriers, the owner of a row reads it from every rank and writes its result
// to every rank. Tensors in symmetric memory are used where they lie, and others pass through the staging area.
//
// A barrier joins only the blocks of one number. So in every phase, on every rank, a block takes the same rows: those
// whose place among their owner's rows is its own number, modulo the grid.
#include "lowering/schedule/collective/exchange.h"

#include "lowering/tiling/grid.h"

namespace warpsmith {
namespace {

/// Any odd number and any prime below 2^24 would do.
constexpr int64_t kHashFactor = 0x4F1BBCDCBFA53E0B;
constexpr int64_t kHashModulus = 16777213;
constexpr int64_t kStripThreads = 256;
/// The vectors of a piece for each thread. An owner has those of several ranks in flight.
constexpr int64_t kVectors = 4;
constexpr int64_t kOwnerVectors = 2;

/// An owner overwrites the parts that it has read, unless its results have another size.
int64_t stagedResultOffset(const Exchange& exchange) {
  const int64_t partBytes = Exchange::rowBytes(exchange.part());
  return partBytes == Exchange::rowBytes(exchange.gathered()) ? 0 : partBytes;
}

int64_t stagedRowBytes(const Exchange& exchange) {
  return stagedResultOffset(exchange) + Exchange::rowBytes(exchange.gathered());
}

/// Such a result, a weight plus an offset say, stays in registers of its own through the loop over rows.
bool computesSameForEveryRow(fuse::KernelOp kernel) {
  return llvm::any_of(*kernel.getBody(), [](Operation& op) {
    return fuse::isElementwise(&op) && !isa<fuse::ConvertOp>(op) && fuse::rankOf(op.getResult(0)) > 0 &&
           rowRank(op.getResult(0)) == 0;
  });
}

class BarrierProtocol {
 public:
  BarrierProtocol(const Exchange& exchange, const Route& route)
      : exchange_(exchange),
        route_(route),
        host_(exchange.program()),
        staging_(host_.group(host::GroupField::StateBytes)),
        owner_(exchange.ownerPhase()),
        gatheredPort_(exchange.gatheredPort()) {
    if (exchange.part()) first_.emplace(exchange.partPhase());
    if (!exchange.outputs(/*sharded=*/false).empty()) last_.emplace(exchange.lastPhase());
    const bool partIsInput = exchange.part() && isa<BlockArgument>(exchange.part());
    parts_ = locate(partIsInput ? &host_.inputPort(exchange.part()) : nullptr, 0);
    results_ = locate(gatheredPort_, stagedResultOffset(exchange));
    chooseBlockSize();
  }

  LogicalResult addLaunch() {
    // Ranks that differ in any of these would read or write the wrong rows.
    Value hash = exchange_.rows;
    for (const Value number : {exchange_.gridSize(size_, exchange_.rowsPerRank, 1), parts_.offset, parts_.stride,
                               results_.offset, results_.stride, host_.i64(0)})
      hash = host_.add(host_.mul(hash, kHashFactor), number);
    signature_ = host_.rem(host_.bitAnd(hash, llvm::maxIntN(64)), kHashModulus);
    return exchange_.addLaunch(size_, exchange_.rowsPerRank, /*launches=*/1, [&](fuse::Builder& b) { emitBlock(b); });
  }

 private:
  /// The port's own rows if it lies in symmetric memory and is aligned, and otherwise rows of the staging area.
  SymmetricRows locate(const fuse::Port* port, int64_t stagedOffset) {
    const SymmetricRows staged = {host_.add(staging_, stagedOffset), host_.i64(stagedRowBytes(exchange_))};
    if (!port) return staged;
    const SymmetricRows own = {host_.sub(host_.address(*port), exchange_.local), host_.strideBytes(*port, 0)};
    const Value end = host_.add(host_.add(own.offset, Exchange::rowBytes(port->value)),
                                host_.mul(host_.sub(exchange_.rows, 1), own.stride));
    Value usable = host_.both(host_.less(0, own.offset), host_.lessEqual(end, host_.group(host::GroupField::Bytes)));
    usable = host_.both(usable, host_.equal(host_.strideBytes(*port, 1), storedElementBytes(*port)));
    usable =
        host_.both(usable, host_.equal(host_.bitAnd(host_.bitOr(own.offset, own.stride), fuse::kExchangeBytes - 1), 0));
    return {host_.select(usable, own.offset, staged.offset), host_.select(usable, own.stride, staged.stride)};
  }

  /// The same for every route, since ranks that take different ones must have the same grid.
  void chooseBlockSize() {
    SmallVector<Phase*> phases = {&owner_};
    for (std::optional<Phase>* phase : {&first_, &last_})
      if (*phase) phases.push_back(&**phase);
    int64_t threads = llvm::divideCeilSigned(exchange_.world(), tile::kLanes) * tile::kLanes;
    for (const Phase* phase : phases)
      threads = std::max(threads, exchange_.threadsFor(*phase, RowGoal::Throughput,
                                                       phase->canSplit() ? kStripThreads : tile::kMostThreads));
    size_ = {threads, std::numeric_limits<int64_t>::max()};
    for (Phase* phase : phases) {
      phase->cut(threads * exchange_.vectorWidth() * (phase == &owner_ ? kOwnerVectors : kVectors));
      const bool isBusy = phase == &owner_ || exchange_.outputs(/*sharded=*/false).size() > 2 ||
                          computesSameForEveryRow(exchange_.program().kernel());
      const BlockSize own = exchange_.blockSize(threads, exchange_.elementsPerThread(*phase, threads), isBusy);
      size_.resident = std::min(size_.resident, own.resident);
    }
    if (!route_.isAligned) owner_.cut(threads * exchange_.vectorWidth());
  }

  void emitBlock(fuse::Builder& b) {
    tile::WaitForPredecessorOp::create(b);
    const Value call = tile::EnterCallOp::create(b, b.getI64Type(), exchange_.local, exchange_.peers, /*first=*/true);
    auto barrier = [&](int64_t meeting) -> Value {
      return tile::PeerBarrierOp::create(b, b.getI1Type(), meeting, call, signature_, exchange_.rank, exchange_.local,
                                         exchange_.peers, exchange_.timeout, route_.multicast);
    };
    if (first_) emitIf(b, b.equal(parts_.offset, staging_), [&] { stageParts(b); });
    // Without its peers a block must not write to their memory: they may still be using it.
    emitIf(b, barrier(0), [&] {
      exchangeOwnRows(b);
      const Value met = barrier(1);
      if (last_) emitIf(b, met, [&] { finish(b); });
    });
    tile::LeaveCallOp::create(b, exchange_.local);
  }

  /// The block's rows: of every owner, or of this rank alone.
  void forEachPiece(fuse::Builder& b, const Phase& phase, bool ownOnly, function_ref<void(Piece&)> work) {
    const Type i32 = b.getI32Type();
    const Value rowsPerRank = host_.convert(exchange_.rowsPerRank, i32);
    const Value block = blockIndex(b);
    const Value blocks = blockCount(b);
    auto eachPieceOf = [&](Value row) {
      emitLoop(b, 0, phase.piecesPerRow(), 1, [&](Value index) {
        Piece piece(exchange_, phase, route_, b, row, index);
        work(piece);
      });
    };
    emitLoop(b, block, ownOnly ? host_.convert(exchange_.ownRows, i32) : rowsPerRank, blocks, [&](Value place) {
      if (ownOnly) return eachPieceOf(b.add(place, host_.convert(exchange_.firstOwnRow, i32)));
      emitLoop(b, place, host_.convert(exchange_.rows, i32), rowsPerRank, eachPieceOf);
    });
  }

  void stageParts(fuse::Builder& b) {
    forEachPiece(b, *first_, /*ownOnly=*/false,
                 [&](Piece& piece) { piece.store(exchange_.part(), exchange_.local, parts_, piece.row()); });
  }

  void readSum(Piece& piece) {
    const Value sum = exchange_.sum();
    // multimem.ld_reduce adds in an order of its own, where the other protocols add in that of the ranks.
    if (route_.multicast && !host_.kernel().getBatchInvariant())
      return piece.tiles().bind(sum,
                                piece.load(sum, exchange_.multicast, parts_, piece.row(), tile::Access::Multicast));
    piece.loadSum(size_, parts_);
  }

  void exchangeOwnRows(fuse::Builder& b) {
    forEachPiece(b, owner_, /*ownOnly=*/true, [&](Piece& piece) {
      if (exchange_.sum()) readSum(piece);
      owner_.compute(b, piece.tiles(), /*alwaysSynchronize=*/true);
      if (exchange_.owned()) piece.broadcast(exchange_.owned(), results_, piece.row(), /*lamport=*/false);
      piece.storeOutputs(/*sharded=*/true);
    });
  }

  void finish(fuse::Builder& b) {
    const Value gathered = exchange_.gathered();
    const Value isStaged = b.equal(results_.offset, host_.add(staging_, stagedResultOffset(exchange_)));
    const bool onlyCopies = gatheredPort_ && exchange_.outputs(/*sharded=*/false).size() == 1;
    emitIf(b, onlyCopies ? isStaged : b.truth(true), [&] {
      forEachPiece(b, *last_, /*ownOnly=*/false, [&](Piece& piece) {
        if (gathered) piece.tiles().bind(gathered, piece.load(gathered, exchange_.local, results_, piece.row()));
        if (gatheredPort_) emitIf(b, isStaged, [&] { piece.tiles().store(*gatheredPort_); });
        last_->compute(b, piece.tiles());
        piece.storeOutputs(/*sharded=*/false, gatheredPort_);
      });
    });
  }

  const Exchange& exchange_;
  Route route_;
  ProgramBuilder& host_;
  Value staging_, signature_;
  Phase owner_;
  std::optional<Phase> first_, last_;
  /// Owners can write it directly.
  const fuse::Port* gatheredPort_;
  SymmetricRows parts_, results_;
  BlockSize size_;
};

}  // namespace

Value stagingBytes(const Exchange& exchange, Value rows) {
  return exchange.program().mul(rows, stagedRowBytes(exchange));
}

LogicalResult addBarrierLaunch(const Exchange& exchange, const Route& route) {
  return BarrierProtocol(exchange, route).addLaunch();
}

}  // namespace warpsmith
