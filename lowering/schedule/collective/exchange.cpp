#include "lowering/schedule/collective/exchange.h"

#include "dialects/tile/peer_state.h"

namespace warpsmith {
namespace {

using llvm::divideCeilSigned;

// What every multiprocessor that we compile for holds.
constexpr int64_t kResidentThreads = 1536;
constexpr int64_t kResidentBlocks = 16;
/// What a thread needs for counters and its own addresses. Those of up to `kUnrolledRanks` ranks take two more each.
constexpr int64_t kSpareRegisters = 20;
constexpr int64_t kUnrolledRanks = 8;
constexpr int64_t kWidestUnrolledRow = 8192;
/// A rolled loop over ranks also carries the sum, and picks their addresses.
constexpr int64_t kSpareRegistersInLoop = 64;
/// The f32 sum of a wider row nearly fills the register file. Fewer threads leave it more, as each needs spare ones.
constexpr int64_t kWidestRoomyRow = 20480;
constexpr int64_t kFewThreads = 256;

int64_t elementBytes(Value value) { return fuse::elementBits(value.getType()) / 8; }

SmallVector<Value> present(std::initializer_list<Value> values) {
  return llvm::filter_to_vector(values, [](Value value) { return static_cast<bool>(value); });
}

}  // namespace

int64_t BlockSize::registers() const {
  // Warps are dealt out to four quarters of the register file, and get registers in eights.
  const int64_t warpsPerQuarter = divideCeilSigned(threads / tile::kLanes * resident, 4);
  return std::min<int64_t>(tile::kSmRegisters / 4 / (warpsPerQuarter * tile::kLanes) / 8 * 8, tile::kMostRegisters);
}

Exchange::Exchange(ProgramBuilder& program, fuse::Collective collective)
    : program_(&program), collective_(std::move(collective)) {
  rank = program.group(host::GroupField::Rank);
  local = program.group(host::GroupField::Local);
  multicast = program.group(host::GroupField::Multicast);
  timeout = program.group(host::GroupField::Patience);
  for (int64_t other = 0; other < world(); ++other) peers.push_back(host::PeerOp::create(program, other));
  rows = program.size(sum() ? sum() : gathered(), 0);
  rowsPerRank = program.ceilDiv(rows, world());
  firstOwnRow = program.mul(rank, rowsPerRank);
  ownRows = program.max(program.min(program.sub(rows, firstOwnRow), rowsPerRank), 0);
}

SmallVector<Value> Exchange::exchanged() const { return present({sum(), gathered()}); }

int64_t Exchange::rowBytes(Value value) { return value ? fuse::shapeOf(value).back() * elementBytes(value) : 0; }

SmallVector<const fuse::Port*> Exchange::outputs(bool sharded) const {
  SmallVector<const fuse::Port*> ports;
  for (const fuse::Port& port : program_->ports())
    if (port.isOutput && collective_.isSharded(port.value) == sharded) ports.push_back(&port);
  return ports;
}

const fuse::Port* Exchange::gatheredPort() const {
  for (const fuse::Port* port : outputs(/*sharded=*/false))
    if (port->value == gathered()) return port;
  return nullptr;
}

Phase Exchange::partPhase() const { return {*program_, part(), {}, part()}; }

Phase Exchange::ownerPhase() const {
  SmallVector<Value> results = fuse::valuesOf(outputs(/*sharded=*/true));
  results.append(present({sum(), owned()}));
  return {*program_, results, present({sum()}), present({sum(), owned()})};
}

Phase Exchange::lastPhase(bool fromSum) const {
  const Value received = fromSum || !gathered() ? sum() : gathered();
  return {*program_, fuse::valuesOf(outputs(/*sharded=*/false)), received, received};
}

int64_t Exchange::vectorWidth() const {
  int64_t most = 1;
  for (const Value value : exchanged()) most = std::max(most, fuse::kExchangeBytes / elementBytes(value));
  return most;
}

int64_t Exchange::elementsPerThread(const Phase& phase, int64_t threads) const {
  return divideCeilSigned(phase.pieceWidth(), threads * vectorWidth()) * vectorWidth();
}

int64_t Exchange::threadsFor(const Phase& phase, RowGoal goal, int64_t most) const {
  auto planned = [&](const Phase& each, RowGoal aim) {
    return planRows(*program_, each.work(), aim).value_or(RowPlan()).rowThreads;
  };
  int64_t threads = planned(phase, goal);
  // The order of a row's sum follows from its threads, so every protocol then has the same number.
  if (program_->kernel().getBatchInvariant())
    threads =
        std::max({world(), planned(ownerPhase(), RowGoal::Throughput), planned(lastPhase(), RowGoal::Throughput)});
  else if (threads > most)
    threads = divideCeilSigned(threads, divideCeilSigned(threads, most));
  if (sum() && fuse::shapeOf(sum()).back() > kWidestRoomyRow && !ownerPhase().canSplit())
    threads = std::min(threads, kFewThreads);
  return divideCeilSigned(threads, tile::kLanes) * tile::kLanes;
}

BlockSize Exchange::blockSize(int64_t threads, int64_t elements, bool adds) const {
  int64_t registers = elements <= 64 ? 128 : tile::kMostRegisters;
  if (!adds && elements <= 32) registers = 64;
  // Before sm_90, bf16 arithmetic goes through f32.
  if (adds && elements <= 16 && world() <= kUnrolledRanks && program_->target().sm >= 90) registers = 80;
  BlockSize size{threads, std::min(kResidentBlocks, kResidentThreads / threads)};
  while (size.resident > 1 && size.registers() < registers) --size.resident;
  return size;
}

Value Exchange::gridSize(const BlockSize& size, Value wanted, int64_t launches) const {
  ProgramBuilder& host = *program_;
  const Value room = host.div(host.mul(host.smCount(), size.resident), launches);
  return host.max(host.min(wanted, host.min(room, tile::peer_state::kMostBlocks)), size.fewest);
}

LogicalResult Exchange::addLaunch(const BlockSize& size, Value wanted, int64_t launches,
                                  function_ref<void(fuse::Builder&)> body) const {
  FailureOr<tile::KernelOp> entry =
      program_->addLaunch({{gridSize(size, wanted, launches)}, size.threads}, [&](fuse::Builder& device) {
        body(device);
        return success();
      });
  if (failed(entry)) return failure();
  entry->setRowThreads(size.threads);
  entry->setRun(vectorWidth());
  entry->setMinBlocks(size.resident);
  return success();
}

Piece::Piece(const Exchange& exchange, const Phase& phase, const Route& route, fuse::Builder& device, Value row,
             Value piece)
    : exchange_(&exchange),
      phase_(&phase),
      route_(route),
      device_(&device),
      row_(row),
      piece_(piece),
      tiles_(phase.open(device, *route.access, row, piece)) {
  // Elements that are read one by one take a register each, and whole rows would crowd a rolled loop over the ranks.
  const bool isCrowded = !phase.canSplit() && phase.exchanges(exchange.sum()) && !unrollsRanks();
  if (route.isAligned && !isCrowded) phase.loadInputs(tiles_);
}

Piece::Place Piece::place(Value value, Value base, const SymmetricRows& rows, Value line, int64_t count,
                          Value spacing) {
  fuse::Builder& b = *device_;
  const Window window = tiles_.windowOf(value);
  Place at{.type = RankedTensorType::get({count, window.shape.back()}, getElementTypeOrSelf(value)),
           .strides = {count > 1 ? ShapedType::kDynamic : 0, elementBytes(value)}};
  if (count > 1) at.dynamicStrides.push_back(spacing);
  Value offset = b.add(rows.offset, b.mul(b.zeroExtend(line, b.getI64Type()), rows.stride));
  if (const Value column = window.subscripts.back().index) {
    offset = b.add(offset, b.mul(column, elementBytes(value)));
    const Value room = b.convert(b.sub(fuse::shapeOf(value).back(), column), b.getI32Type());
    if (window.mask) at.mask = b.less(b.iota(at.type.getShape(), 1, b.getI32Type()), room);
  }
  at.address = b.add(base, offset);
  return at;
}

void Piece::write(Value tile, const Place& at, tile::Access access) {
  tile::StoreOp::create(*device_, tile, at.address, at.dynamicStrides, at.strides, Value(), at.mask,
                        fuse::kExchangeBytes, access);
}

Value Piece::load(Value value, Value base, const SymmetricRows& rows, Value line, tile::Access access) {
  const Place at = place(value, base, rows, line);
  return tile::LoadOp::create(*device_, at.type, at.address, at.dynamicStrides, at.strides, Value(), at.mask,
                              fuse::kExchangeBytes, access);
}

void Piece::store(Value value, Value base, const SymmetricRows& rows, Value line, tile::Access access) {
  write(tiles_.get(value), place(value, base, rows, line), access);
}

void Piece::broadcast(Value value, const SymmetricRows& rows, Value line, bool lamport) {
  using tile::Access;
  if (route_.multicast)
    return store(value, exchange_->multicast, rows, line, lamport ? Access::PostedMulticast : Access::Multicast);
  tiles_.get(value);
  forRanks(kUnrolledRanks / 2, {}, [&](const RankBatch& ranks, ValueRange) {
    for (const Value peer : ranks.peers) store(value, peer, rows, line, lamport ? Access::Posted : Access::Plain);
    return Values();
  });
}

// Unrolled, the ranks' addresses are hoisted out of the loop over rows. There is room for a few, beside a short piece.
bool Piece::unrollsRanks() const {
  return exchange_->world() <= kUnrolledRanks && route_.isAligned &&
         !exchange_->program().kernel().getBatchInvariant() &&
         (phase_->canSplit() || phase_->pieceWidth() <= kWidestUnrolledRow);
}

Values Piece::forRanks(int64_t most, ValueRange carried, function_ref<Values(const RankBatch&, ValueRange)> body) {
  fuse::Builder& b = *device_;
  const ArrayRef<Value> peers = exchange_->peers;
  const int64_t world = exchange_->world();
  const bool rolls = !unrollsRanks();
  const int64_t batch = divideCeilSigned(world, std::max<int64_t>(divideCeilSigned(world, most), rolls ? 2 : 1));
  const int64_t turns = rolls && world >= 2 * batch ? world / batch : 0;
  Values values(carried);
  if (turns != 0)
    values = rolledLoop(b, turns, values, [&](Value turn, ValueRange now) {
      RankBatch ranks{b.zeroExtend(b.mul(turn, batch), b.getI64Type())};
      for (int64_t i = 0; i < batch; ++i)
        ranks.peers.push_back(
            b.pick(turn, llvm::map_to_vector(llvm::seq(turns), [&](int64_t each) { return peers[each * batch + i]; })));
      return body(ranks, now);
    });
  for (int64_t first = turns * batch; first < world; first += batch)
    values = body({b.i64(first), Values(peers.drop_front(first).take_front(batch))}, values);
  return values;
}

Value Piece::poll(const Place& at) {
  return tile::PollOp::create(*device_, at.type, at.address, at.dynamicStrides, at.strides, Value(), at.mask,
                              fuse::kExchangeBytes, tile::Access::Plain, exchange_->local, exchange_->peers,
                              exchange_->timeout);
}

void Piece::clear(const Place& at) { write(device_->as(0.0, at.type), at, tile::Access::Plain); }

Value Piece::receive(Value value, const SymmetricRows& rows, Value line) {
  const Place at = place(value, exchange_->local, rows, line);
  clearings_.emplace_back([this, at] { clear(at); });
  return poll(at);
}

void Piece::clearReceived() {
  if (clearings_.empty()) return;
  // Several threads may poll for one word.
  tile::BarrierOp::create(*device_, /*warp=*/false);
  for (const auto& clearing : std::exchange(clearings_, {})) clearing();
}

void Piece::addParts(const BlockSize& size, function_ref<Values(const RankBatch&)> fetch) {
  fuse::Builder& b = *device_;
  const Value sum = exchange_->sum();
  const int64_t elements = exchange_->elementsPerThread(*phase_, size.threads);
  const int64_t spare = unrollsRanks() ? kSpareRegisters + 2 * exchange_->world() : kSpareRegistersInLoop;
  const int64_t most = (size.registers() - spare - elements) / (elements * elementBytes(sum) / 4);
  // Adding -0 changes no number, where +0 would change -0.
  const Value zero = b.as(-0.0, RankedTensorType::get({1, tiles_.windowOf(sum).shape.back()}, b.getF32Type()));
  const Values total = forRanks(std::max<int64_t>(most, 1), zero, [&](const RankBatch& ranks, ValueRange before) {
    Value after = before.front();
    for (const Value part : fetch(ranks)) after = after == zero ? b.toF32(part) : b.add(after, b.toF32(part));
    return Values{after};
  });
  tiles_.bind(sum, b.convert(total.front(), getElementTypeOrSelf(sum)));
}

void Piece::loadSum(const BlockSize& size, const SymmetricRows& rows) {
  addParts(size, [&](const RankBatch& ranks) {
    return llvm::map_to_vector(ranks.peers, [&](Value peer) { return load(exchange_->sum(), peer, rows, row_); });
  });
}

void Piece::receiveSum(const BlockSize& size, const SymmetricRows& rows, Value line, Value spacing) {
  auto partsOf = [=, this](const RankBatch& ranks) {
    const SymmetricRows from = {device_->add(rows.offset, device_->mul(spacing, ranks.first)), rows.stride};
    return place(exchange_->sum(), exchange_->local, from, line, std::ssize(ranks.peers), spacing);
  };
  addParts(size, [&](const RankBatch& ranks) -> Values {
    const Place at = partsOf(ranks);
    const Value parts = poll(at);
    if (ranks.peers.size() == 1) return {parts};
    return llvm::map_to_vector(llvm::seq(at.type.getDimSize(0)), [&](int64_t part) -> Value {
      return fuse::SliceOp::create(*device_, at.type.clone({1, at.type.getDimSize(1)}), parts, 0, part);
    });
  });
  clearings_.emplace_back([=, this] {
    forRanks(kUnrolledRanks, {}, [&](const RankBatch& ranks, ValueRange) {
      clear(partsOf(ranks));
      return Values();
    });
  });
}

void Piece::shareReduction(const SymmetricRows& partials, function_ref<void()> meanwhile) {
  fuse::Builder& b = *device_;
  fuse::ReduceOp reduce = phase_->sharedReduction();
  const fuse::Combiner combiner = reduce.getCombiner();
  Value terms = tiles_.get(reduce.getSource());
  if (const Value inside = tiles_.windowOf(reduce.getSource()).mask)
    terms = b.select(inside, terms, fuse::identityOf(combiner, b.getF32Type()));

  // The partial sums are a square of slots: each piece writes one column of it, and reads one line.
  constexpr int64_t kSlot = fuse::kExchangeBytes;
  constexpr int64_t kLine = kMostSharers * kSlot;
  const auto slots = RankedTensorType::get({phase_->piecesPerRow(), kSlot / 4}, b.getF32Type());
  const Value square =
      b.add(b.add(exchange_->local, partials.offset), b.mul(b.zeroExtend(row_, b.getI64Type()), partials.stride));
  auto own = [&](int64_t apart, int64_t stride) {
    const Value address = b.add(square, b.zeroExtend(b.mul(piece_, apart), b.getI64Type()));
    return Place{.type = slots, .address = address, .strides = {stride, 4}};
  };
  const Value share = b.broadcast(b.reduce(combiner, terms), {1, slots.getDimSize(0), slots.getDimSize(1)}, {0});
  write(b.reshape(share, slots.getShape()), own(kSlot, kLine), tile::Access::Posted);
  meanwhile();
  const Place shares = own(kLine, kSlot);
  clearings_.emplace_back([this, shares] { clear(shares); });
  const Value total = fuse::ReduceOp::create(b, slots.clone({kSlot / 4}), combiner, poll(shares), 0);
  tiles_.bind(reduce, b.slice(total, 0, 1));
}

void Piece::storeOutputs(bool sharded, const fuse::Port* skipped) {
  for (const fuse::Port* port : exchange_->outputs(sharded))
    if (port != skipped) tiles_.store(*port);
}

}  // namespace warpsmith
