// Loads and stores by the tensor memory accelerator, one instruction for each box.
#include <map>

#include "llvm/Support/FormatVariadic.h"
#include "lowering/threads/pipeline.h"

namespace warpsmith {
namespace {

using tile::BufferType;

constexpr int64_t kShortRing = 3;
// What createpolicy gives for all accesses.
constexpr int64_t kEvictFirst = 0x12F0000000000000;
constexpr int64_t kEvictNormal = 0x1000000000000000;
constexpr int64_t kBoxAlignment = 128;

/// Adds a box's place to `operands`, and returns how the instruction refers to it.
std::string addBox(ThreadEmitter& e, Registers& operands, Value map, ValueRange coordinates, fuse::Operand rows,
                   fuse::Operand columns) {
  const size_t first = operands.size();
  operands.push_back(e.scalarOf(map));
  llvm::append_range(operands, llvm::reverse(e.registersOf(coordinates)));
  operands[first + 1] = e.add(operands[first + 1], columns);
  operands[first + 2] = e.add(operands[first + 2], rows);
  return "[$" + std::to_string(first) + ", {" + PtxBuilder::operandList(first + 1, coordinates.size()) + "}]";
}

/// The rows from `firstRow` that the map's box has, in every panel. `blocks` is how many get them.
void loadRows(ThreadEmitter& e, tile::TmaLoadOp op, Value map, Value firstRow, int64_t blocks) {
  const BufferType type = op.getBuffer().getType();
  const Registers buffer = e.registersOf(op.getBuffer());
  const auto pitch = static_cast<int64_t>(op.getPitch());
  const Value source = pitch == 0 ? firstRow : e.mul(e.divUnsigned(firstRow, type.rows() / 2), pitch);
  // Without multicast, a load that might go to another block is a call into the driver. Elsewhere it needs an older
  // PTX.
  const StringRef space = !e.target().has(CopyEngine::TmaMulticast) && blocks == 1 ? "cta" : "cluster";
  for (int64_t column = 0; column < type.columns(); column += type.panelColumns()) {
    const Value rows = e.advance(buffer[0], e.mul(firstRow, type.panelBytes()));
    Registers operands = {e.advance(rows, column * type.elementBytes() * type.rows()), buffer[1]};
    const std::string box = addBox(e, operands, map, op.getCoordinates(), source, column);
    std::string qualifiers;
    std::string extras;
    auto add = [&](StringRef qualifier, Value operand) {
      qualifiers += qualifier;
      extras += ", $" + std::to_string(operands.size());
      operands.push_back(operand);
    };
    if (blocks > 1) add(".multicast::cluster", e.as((1 << blocks) - 1, e.getI16Type()));
    if (op.getStreaming())
      add(".L2::cache_hint", e.i64(kEvictFirst));
    else if (op.getStreamingIf())
      add(".L2::cache_hint", e.select(e.scalarOf(op.getStreamingIf()), e.i64(kEvictFirst), kEvictNormal));
    e.ptx(llvm::formatv(
              "cp.async.bulk.tensor.{0}d.shared::{4}.global.mbarrier::complete_tx::bytes{1} [$0], {2}, [$1]{3};",
              op.getCoordinates().size(), qualifiers, box, extras, space),
          {}, operands, Effects::Memory);
  }
}

Value rowsLoadedBy(ThreadEmitter& e, tile::TmaLoadOp op) {
  const int64_t all = op.getBuffer().getType().rows();
  if (!op.getCount()) return e.i32(all);
  if (!op.getParts()) return e.scalarOf(op.getCount());
  const Value count = e.min(e.max(e.scalarOf(op.getCount()), 0), all);
  return e.mul(e.divUnsigned(e.add(count, op.getPartRows() - 1), op.getPartRows()), op.getPartRows());
}

void loadCountedRows(ThreadEmitter& e, tile::TmaLoadOp op) {
  const Value rows = rowsLoadedBy(e, op);
  emitIf(
      e, e.equal(rows, op.getBuffer().getType().rows()), [&] { loadRows(e, op, op.getMap(), e.i32(0), 1); },
      [&] { emitLoop(e, 0, rows, op.getPartRows(), [&](Value row) { loadRows(e, op, op.getParts(), row, 1); }); });
}

bool isFollowedByLoad(Operation* op) {
  while ((op = op->getNextNode()))
    if (isa<tile::TmaLoadOp>(op)) return true;
  return false;
}

LogicalResult emitLoad(ThreadEmitter& e, tile::TmaLoadOp op) {
  if (!e.target().has(CopyEngine::Tma)) return op.emitOpError() << "needs TMA, which " << e.target().name << " lacks";
  emitElected(e, [&] {
    if (op.getParts()) return loadCountedRows(e, op);
    const int64_t blocks = op.getMulticast() ? clusterOf(e) : op.getPitch() != 0 ? 2 : 1;
    const int64_t share = op.getBuffer().getType().rows() / blocks;
    const auto loadAlone = [&] {
      for (int64_t rank = 0; rank < blocks; ++rank) loadRows(e, op, op.getMap(), e.i32(rank * share), 1);
    };
    if (!op.getMulticast()) return loadAlone();
    const Value together = e.scalarOf(op.getMulticast());
    emitIf(e, together,
           [&] { loadRows(e, op, op.getMap(), e.mul(e.remUnsigned(e.blockIndex(0), blocks), share), blocks); });
    emitIf(e, e.bitXor(together, 1), loadAlone);
  });
  // A short ring waits for these loads, so nothing that comes after them should go first.
  const int64_t stages = op.getBuffer().getDefiningOp<tile::AcquireOp>().getRing().getType().getStages();
  if (stages <= kShortRing && !isFollowedByLoad(op)) fenceScheduling(e);
  return success();
}

LogicalResult emitPrefetch(ThreadEmitter& e, tile::TmaPrefetchOp op) {
  emitElected(e, [&] {
    Registers operands;
    const std::string box = addBox(e, operands, op.getMap(), op.getCoordinates(), 0, 0);
    operands.push_back(e.i64(kEvictFirst));
    e.ptx(llvm::formatv("cp.async.bulk.prefetch.tensor.{0}d.L2.global.L2::cache_hint {1}, ${2};",
                        op.getCoordinates().size(), box, operands.size() - 1),
          {}, operands, Effects::Memory);
  });
  return success();
}

LogicalResult emitCopy(ThreadEmitter& e, tile::CopyOp op) {
  const Registers buffer = e.registersOf(op.getBuffer());
  emitElected(e, [&] {
    // On the last lap the buffer was read by ld.shared, and perhaps written by st.shared. One fence here orders both,
    // and keeps it out of the consumers' mainloop.
    fenceAsyncProxy(e);
    e.ptx(llvm::formatv("mbarrier.expect_tx.shared::cta.b64 [$2], {0}; "
                        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [$0], [$1], {0}, [$2];",
                        op.getBuffer().getType().bytes()),
          {}, {buffer[0], e.scalarOf(op.getAddress()), buffer[1]}, Effects::Memory);
  });
  return success();
}

/// What all of a role's stores need together.
struct RoleStores {
  explicit RoleStores(tile::RoleOp role) {
    role.walk([&](tile::TmaStoreOp op) {
      const BufferType piece = op.getPiece();
      const int64_t warps = tile::warpsOfPiece(tile::layoutOf(op.getValue()), piece);
      ++count;
      mostWarps = std::max(mostWarps, warps);
      alignment = std::max(alignment, piece.alignment());
      bytesOfWarp = std::max(bytesOfWarp, op.getSlotsAttr().getInt() * piece.alignedBytes() / warps);
      step = std::max(step, std::max(piece.alignment(), kBoxAlignment) / warps);
    });
    bytesOfWarp = llvm::divideCeilSigned(bytesOfWarp, step) * step;
  }

  int64_t count = 0, mostWarps = 1, alignment = kBoxAlignment, bytesOfWarp = 0, step = 1;
};

/// The warps that hold the same pieces fill some of their slots, and one lane sends them off.
class PieceStore {
 public:
  PieceStore(ThreadEmitter& e, tile::TmaStoreOp op)
      : emitter_(&e),
        op_(op),
        all_(op->getParentOfType<tile::RoleOp>()),
        piece_(op.getPiece()),
        layout_(tile::layoutOf(op.getValue())),
        pieceWarps_(tile::warpsOfPiece(layout_, piece_)),
        slots_(e.advance(e.team().storeSlots, e.mul(groupOf(pieceWarps_), pieceWarps_ * all_.bytesOfWarp))) {}

  LogicalResult run() {
    const SmallVector<Piece> pieces = cut();
    const int64_t count = std::ssize(pieces);
    const int64_t slots = std::min(op_.getSlotsAttr().getInt(), count);
    if (count % slots != 0)
      return op_.emitOpError() << "needs its slots to divide the " << count << " pieces of a warp";
    // With too few slots for the tile, half of them fill while the other half empties.
    const int64_t batch = slots < count && slots % 2 == 0 ? slots / 2 : slots;
    for (int64_t first = 0; first < count; first += batch) {
      if (first == 0 && all_.count > 1)
        waitForAllSlots();
      else
        waitForSlots(slots / batch - 1);
      store(ArrayRef(pieces).slice(first, batch), first % slots);
    }
    return success();
  }

 private:
  struct Piece {
    tile::Coordinates origin;
    SmallVector<tile::Coordinates> offsets;
    Registers values;
  };

  SmallVector<Piece> cut() {
    std::map<tile::Coordinates, Piece> pieces;
    for (auto [value, offset] : llvm::zip(emitter_->registersOf(op_.getValue()), layout_.registerOffsets(2))) {
      const tile::Coordinates inside = {offset[0] % piece_.rows(), offset[1] % piece_.columns()};
      const tile::Coordinates origin = {offset[0] - inside[0], offset[1] - inside[1]};
      Piece& piece = pieces.try_emplace(origin, Piece{origin}).first->second;
      piece.offsets.push_back(inside);
      piece.values.push_back(value);
    }
    return llvm::to_vector_of<Piece>(llvm::make_second_range(pieces));
  }

  /// The number of this warp's group of so many, in the role.
  Value groupOf(int64_t warps) {
    ThreadEmitter& e = *emitter_;
    return e.divUnsigned(e.add(e.mul(e.team().number, e.team().warps), e.team().uniformWarp), warps);
  }

  void synchronize(int64_t warps) {
    if (warps == 1) return emitter_->warpBarrier();
    emitter_->barrier(emitter_->add(groupOf(warps), kFirstWarpgroupBarrier), warps * tile::kLanes);
  }

  void asLeader(function_ref<void()> body) {
    ThreadEmitter& e = *emitter_;
    emitIf(e, e.equal(e.remUnsigned(e.team().uniformWarp, pieceWarps_), 0), [&] { emitElected(e, body); });
  }

  void waitForReads(int64_t batchesInFlight) {
    emitter_->ptx("cp.async.bulk.wait_group.read " + Twine(batchesInFlight) + ";", {}, {}, Effects::Memory);
  }

  void waitForSlots(int64_t batchesInFlight) {
    asLeader([&] { waitForReads(batchesInFlight); });
    synchronize(pieceWarps_);
  }

  /// The store before may have been another op, which cut the same memory into other slots.
  void waitForAllSlots() {
    emitElected(*emitter_, [&] { waitForReads(0); });
    synchronize(all_.mostWarps);
  }

  void store(ArrayRef<Piece> pieces, int64_t firstSlot) {
    ThreadEmitter& e = *emitter_;
    auto slot = [&](size_t i) { return e.advance(slots_, (firstSlot + i) * piece_.alignedBytes()); };
    for (auto [i, piece] : llvm::enumerate(pieces))
      BufferAccess(e, piece_, slot(i), layout_).write(piece.offsets, piece.values, {});
    fenceAsyncProxy(e);
    synchronize(pieceWarps_);
    asLeader([&] {
      for (auto [i, piece] : llvm::enumerate(pieces)) send(piece, slot(i));
      e.ptx("cp.async.bulk.commit_group;", {}, {}, Effects::Memory);
    });
  }

  void send(const Piece& piece, Value slot) {
    ThreadEmitter& e = *emitter_;
    const Value firstThread = e.mul(e.team().uniformWarp, tile::kLanes);
    auto corner = [&](int64_t dim) { return e.add(e.threadOffset(layout_, dim, firstThread), piece.origin[dim]); };
    for (int64_t column = 0; column < piece_.columns(); column += piece_.panelColumns()) {
      Registers operands = {e.advance(slot, column * piece_.elementBytes() * piece_.rows())};
      const std::string box =
          addBox(e, operands, op_.getMap(), op_.getCoordinates(), corner(0), e.add(corner(1), column));
      e.ptx(llvm::formatv("cp.async.bulk.tensor.{0}d.global.shared::cta.bulk_group {1}, [$0];",
                          op_.getCoordinates().size(), box),
            {}, operands, Effects::Memory);
    }
  }

  ThreadEmitter* emitter_;
  tile::TmaStoreOp op_;
  RoleStores all_;
  BufferType piece_;
  tile::Layout layout_;
  int64_t pieceWarps_;
  Value slots_;
};

LogicalResult emitStore(ThreadEmitter& e, tile::TmaStoreOp op) { return PieceStore(e, op).run(); }

}  // namespace

Value bytesLoadedBy(ThreadEmitter& emitter, tile::TmaLoadOp op) {
  const BufferType buffer = op.getBuffer().getType();
  return emitter.mul(rowsLoadedBy(emitter, op), buffer.bytes() / buffer.rows());
}

Value allocateStoreSlots(ThreadEmitter& emitter, tile::RoleOp role) {
  const RoleStores stores(role);
  const auto warps = static_cast<int64_t>(role.getTeams() * role.getThreads()) / tile::kLanes;
  if (stores.count == 0) return {};
  return emitter.sharedMemory(emitter.allocator().allocate(warps * stores.bytesOfWarp, stores.alignment));
}

void fenceAsyncProxy(PtxBuilder& builder) { builder.ptx("fence.proxy.async.shared::cta;", {}, {}, Effects::Memory); }

void addTmaRules(ThreadEmitter& emitter) {
  emitter.addRule(emitLoad);
  emitter.addRule(emitPrefetch);
  emitter.addRule(emitCopy);
  emitter.addRule(emitStore);
}

}  // namespace warpsmith
