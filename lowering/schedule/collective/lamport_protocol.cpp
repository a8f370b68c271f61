// The Lamport protocols, for low latency. Rows are pushed to the receiver, which polls the data itself: no barrier.
//
// Calls alternate between two generations of that memory, and a receiver clears what it has read before its call ends.
// That is enough, because no rank can finish call n + 1, and so push into generation n again, until every rank has
// begun call n + 1.
#include "dialects/tile/peer_state.h"
#include "lowering/schedule/collective/exchange.h"

#include "lowering/tiling/grid.h"

namespace warpsmith {
namespace {

constexpr int64_t kGenerations = 2;
constexpr int64_t kWidestUnsharedRow = 4096;
/// The two launches of a call must fit one multiprocessor together.
constexpr int64_t kHalfBlock = tile::kMostThreads / 2;
/// The vectors that a thread sends to an owner at a time.
constexpr int64_t kSentVectors = 4;

class LamportLaunch {
 public:
  LamportLaunch(const Exchange& exchange, const Route& route, fuse::Builder& device)
      : exchange_(exchange), route_(route), b_(device), call_(readCall(/*first=*/false)) {}

  /// Each rank's part of every row goes to every rank.
  void sendPartsToAll(const Phase& phase) {
    sendParts(phase, [&](Piece& piece) {
      piece.broadcast(exchange_.part(), parts(exchange_.rank, exchange_.rows), piece.row(), /*lamport=*/true);
    });
  }

  void finishFromParts(const Phase& phase, const BlockSize& size) {
    useGenerationOf(call_);
    forEachPiece(phase, b_.i32(0), exchange_.rows, [&](Piece& piece) {
      receiveSum(piece, size, piece.row(), exchange_.rows);
      auto skipGather = [&] { piece.tiles().bind(exchange_.gathered(), piece.tiles().get(exchange_.owned())); };
      fuse::ReduceOp shared = phase.sharedReduction();
      const SymmetricRows partials = {parts(exchange_.world(), exchange_.rows).offset, b_.i64(Piece::kPartialsBytes)};
      if (shared && llvm::is_contained(valuesBehind(shared.getSource()), exchange_.gathered())) {
        skipGather();
        piece.shareReduction(partials, [&] { storeGathered(piece); });
      } else {
        if (shared) piece.shareReduction(partials, [] {});
        skipGather();
        storeGathered(piece);
      }
      finish(phase, piece);
    });
  }

  void sendPartsToOwners(const Phase& phase) {
    const Value rowsPerRank = narrow(exchange_.rowsPerRank);
    sendParts(phase, [&](Piece& piece) {
      piece.store(exchange_.part(), b_.pick(b_.divUnsigned(piece.row(), rowsPerRank), exchange_.peers),
                  parts(exchange_.rank, exchange_.rowsPerRank), b_.remUnsigned(piece.row(), rowsPerRank),
                  tile::Access::Posted);
    });
  }

  void sendOwnRows(const Phase& phase, const BlockSize& size) {
    useGenerationOf(call_);
    const Value first = narrow(exchange_.firstOwnRow);
    forEachPiece(phase, first, exchange_.ownRows, [&](Piece& piece) {
      receiveSum(piece, size, b_.sub(piece.row(), first), exchange_.rowsPerRank);
      phase.compute(b_, piece.tiles());
      piece.broadcast(exchange_.owned(), gatheredRows(), piece.row(), /*lamport=*/true);
      piece.storeOutputs(/*sharded=*/true);
      piece.clearReceived();
    });
  }

  void finishFromOwners(const Phase& phase) {
    useGenerationOf(call_);
    const Value gathered = exchange_.gathered();
    forEachPiece(phase, b_.i32(0), exchange_.rows, [&](Piece& piece) {
      piece.tiles().bind(gathered, piece.receive(gathered, gatheredRows(), piece.row()));
      storeGathered(piece);
      finish(phase, piece);
    });
  }

 private:
  Value narrow(Value number) { return exchange_.program().convert(number, b_.getI32Type()); }

  Value readCall(bool first) {
    return tile::EnterCallOp::create(b_, b_.getI64Type(), exchange_.local, exchange_.peers, first);
  }

  void useGenerationOf(Value call) {
    generation_ = b_.add(b_.mul(b_.remUnsigned(call, kGenerations), generationBytes(exchange_)),
                         tile::peer_state::bytes(exchange_.world()));
  }

  /// Nothing is waited for before a part is loaded: each piece reads the call's number along with it, and the check
  /// for another call comes afterwards.
  void sendParts(const Phase& phase, function_ref<void(Piece&)> send) {
    forEachPiece(phase, b_.i32(0), exchange_.rows, [&](Piece& piece) {
      useGenerationOf(readCall(/*first=*/false));
      phase.compute(b_, piece.tiles());
      send(piece);
    });
    emitIf(b_, b_.equal(blockIndex(b_), 0), [&] { readCall(/*first=*/true); });
  }

  /// A generation starts with room for `rows` rows from each rank.
  SymmetricRows parts(fuse::Operand source, Value rows) {
    const int64_t bytes = Exchange::rowBytes(exchange_.part());
    ProgramBuilder& host = exchange_.program();
    return {b_.add(generation_, host.mul(host.mul(rows, bytes), source)), b_.i64(bytes)};
  }

  SymmetricRows gatheredRows() {
    return {parts(exchange_.world(), exchange_.rowsPerRank).offset, b_.i64(Exchange::rowBytes(exchange_.gathered()))};
  }

  void forEachPiece(const Phase& phase, Value firstRow, Value rows, function_ref<void(Piece&)> work) {
    const Value block = blockIndex(b_);
    const Value blocks = blockCount(b_);
    emitLoop(b_, block, b_.mul(narrow(rows), phase.piecesPerRow()), blocks, [&](Value item) {
      const Value row = b_.add(firstRow, b_.divUnsigned(item, phase.piecesPerRow()));
      Piece piece(exchange_, phase, route_, b_, row, b_.remUnsigned(item, phase.piecesPerRow()));
      work(piece);
    });
  }

  void receiveSum(Piece& piece, const BlockSize& size, Value line, Value rows) {
    const Value spacing = exchange_.program().mul(rows, Exchange::rowBytes(exchange_.part()));
    piece.receiveSum(size, parts(0, rows), line, spacing);
  }

  /// The stores that need not wait for the rest of the arithmetic.
  void storeGathered(Piece& piece) {
    piece.clearReceived();
    if (const fuse::Port* port = exchange_.gatheredPort()) piece.tiles().store(*port);
  }

  void finish(const Phase& phase, Piece& piece) {
    phase.compute(b_, piece.tiles());
    piece.storeOutputs(/*sharded=*/false, exchange_.gatheredPort());
    piece.clearReceived();
  }

  const Exchange& exchange_;
  Route route_;
  fuse::Builder& b_;
  Value call_;
  /// Where this call's generation starts in the symmetric memory.
  Value generation_;
};

Value piecesOf(const Exchange& exchange, const Phase& phase) {
  return exchange.program().mul(exchange.rows, phase.piecesPerRow());
}

Value partBytes(const Exchange& exchange, Value rows) {
  return exchange.program().mul(rows, exchange.world() * Exchange::rowBytes(exchange.part()));
}

/// A wide row from every rank is too much for one multiprocessor to move quickly, and worth a hop within the GPU.
bool sharesRows(const Exchange& exchange) {
  return Exchange::rowBytes(exchange.part()) > kWidestUnsharedRow && !exchange.program().kernel().getBatchInvariant();
}

/// For a launch that sends parts and then adds them, with about one vector of each part for each thread.
BlockSize cutForLatency(const Exchange& exchange, Phase& sends, Phase& adds, int64_t leastThreads = 0) {
  const int64_t threads = std::max({leastThreads, exchange.threadsFor(sends, RowGoal::Latency, kHalfBlock),
                                    exchange.threadsFor(adds, RowGoal::Latency, kHalfBlock)});
  sends.cut(threads * exchange.vectorWidth());
  adds.cut(threads * exchange.vectorWidth());
  if (adds.sharedReduction() && adds.piecesPerRow() > Piece::kMostSharers)
    adds.cut(llvm::divideCeilSigned(adds.work().width, Piece::kMostSharers));
  // What is polled stays in registers through every attempt, and an owner that also writes outputs holds its inputs
  // meanwhile. Both count as more elements.
  const int64_t held = exchange.outputs(/*sharded=*/true).empty() ? 2 : 3;
  BlockSize size = exchange.blockSize(threads, held * exchange.elementsPerThread(adds, threads), /*adds=*/true);
  if (adds.sharedReduction()) size.fewest = adds.piecesPerRow();
  return size;
}

}  // namespace

Value oneShotBytes(const Exchange& exchange, Value rows) {
  ProgramBuilder& host = exchange.program();
  return host.add(partBytes(exchange, rows), host.mul(rows, sharesRows(exchange) ? Piece::kPartialsBytes : 0));
}

Value twoShotBytes(const Exchange& exchange, Value rows) {
  ProgramBuilder& host = exchange.program();
  return host.add(partBytes(exchange, host.ceilDiv(rows, exchange.world())),
                  host.mul(rows, Exchange::rowBytes(exchange.gathered())));
}

Value generationBytes(const Exchange& exchange) {
  ProgramBuilder& host = exchange.program();
  const Value all = host.sub(host.group(host::GroupField::StateBytes), tile::peer_state::bytes(exchange.world()));
  return host.div(all, kGenerations);
}

Value stateBytes(const Exchange& exchange, Value generationBytes) {
  ProgramBuilder& host = exchange.program();
  return host.add(host.mul(generationBytes, kGenerations), tile::peer_state::bytes(exchange.world()));
}

LogicalResult addOneShotLaunch(const Exchange& exchange, const Route& route) {
  Phase sends = exchange.partPhase();
  Phase last = exchange.lastPhase(/*fromSum=*/true);
  if (sharesRows(exchange)) last.allowSharedReduction();
  const BlockSize size = cutForLatency(exchange, sends, last);
  const Value pieces = exchange.program().max(piecesOf(exchange, sends), piecesOf(exchange, last));
  return exchange.addLaunch(size, pieces, /*launches=*/1, [&](fuse::Builder& device) {
    tile::WaitForPredecessorOp::create(device);
    LamportLaunch launch(exchange, route, device);
    launch.sendPartsToAll(sends);
    launch.finishFromParts(last, size);
    tile::StartSuccessorOp::create(device);
    tile::LeaveCallOp::create(device, exchange.local);
  });
}

LogicalResult addTwoShotLaunches(const Exchange& exchange, const Route& route) {
  Phase sends = exchange.partPhase();
  Phase owner = exchange.ownerPhase();
  Phase last = exchange.lastPhase();
  const int64_t threads = exchange.threadsFor(last, RowGoal::Latency, kHalfBlock);
  last.cut(threads * exchange.vectorWidth());
  // The state of the polling loop is worth a vector more.
  const int64_t elements = exchange.elementsPerThread(last, threads) + exchange.vectorWidth();
  const BlockSize second = exchange.blockSize(threads, elements, /*adds=*/false);
  // Blocks are spread over all multiprocessors. If the second launch needs empty ones, the first takes whole ones too.
  // Otherwise the second would wait for it, and hold up the launches of any rank that shares the GPU.
  const bool takesWholeSms = second.resident == 1;
  BlockSize first = cutForLatency(exchange, sends, owner, takesWholeSms ? second.threads : 0);
  if (takesWholeSms) first.resident = 1;
  sends.cut(first.threads * exchange.vectorWidth() * kSentVectors);

  const Value pieces = exchange.program().max(piecesOf(exchange, sends),
                                              exchange.program().mul(exchange.rowsPerRank, owner.piecesPerRow()));
  if (failed(exchange.addLaunch(first, pieces, /*launches=*/2, [&](fuse::Builder& device) {
        tile::WaitForPredecessorOp::create(device);
        tile::StartSuccessorOp::create(device);
        LamportLaunch launch(exchange, route, device);
        launch.sendPartsToOwners(sends);
        launch.sendOwnRows(owner, first);
      })))
    return failure();
  // The second launch starts only once the first has waited for all earlier work, so it may read at once. It waits
  // last, so that the call is not counted, or seen to end, while the first launch still runs.
  return exchange.addLaunch(second, piecesOf(exchange, last), /*launches=*/2, [&](fuse::Builder& device) {
    LamportLaunch(exchange, route, device).finishFromOwners(last);
    tile::WaitForPredecessorOp::create(device);
    tile::StartSuccessorOp::create(device);
    tile::LeaveCallOp::create(device, exchange.local);
  });
}

}  // namespace warpsmith
