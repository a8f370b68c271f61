#include "lowering/schedule/collective/exchange.h"

#include "dialects/tile/peer_state.h"

namespace warpsmith {
namespace {

using llvm::divideCeilSigned;

// What every multiprocessor that we compile for holds.
constexpr int64_t kResidentThreads = 1536;
constexpr int64_t kResidentBlocks = 16;
/// What a thread needs for counters and its own addresses. Those of up to `kKeptPeers` ranks take two more each.
constexpr int64_t kSpareRegisters = 20;
constexpr int64_t kKeptPeers = 8;

int64_t elementBytes(Value value) { return fuse::elementBits(value.getType()) / 8; }

SmallVector<Value> present(std::initializer_list<Value> values) {
  return llvm::filter_to_vector(values, [](Value value) { return static_cast<bool>(value); });
}

SmallVector<Value> valuesOf(ArrayRef<const fuse::Port*> ports) {
  return llvm::map_to_vector(ports, [](const fuse::Port* port) { return port->value; });
}

}  // namespace

int64_t BlockSize::registers() const {
  // Warps are dealt out to four quarters of the register file, and get registers in eights.
  const int64_t warpsPerQuarter = divideCeilSigned(threads / tile::kLanes * resident, 4);
  return std::min<int64_t>(tile::kSmRegisters / 4 / (warpsPerQuarter * tile::kLanes) / 8 * 8, 248);
}

Exchange::Exchange(ProgramBuilder& program, fuse::Collective collective)
    : program_(&program), collective_(std::move(collective)) {
  rank = program.group(host::GroupField::Rank);
  local = program.group(host::GroupField::Local);
  multicast = program.group(host::GroupField::Multicast);
  patience = program.group(host::GroupField::Patience);
  for (int64_t other = 0; other < world(); ++other) peers.push_back(host::PeerOp::create(program, other));
  rows = program.size(sum() ? sum() : gathered(), 0);
  rowsPerRank = program.ceilDiv(rows, world());
  firstOwnRow = program.mul(rank, rowsPerRank);
  ownRows = program.max(program.min(program.sub(rows, firstOwnRow), rowsPerRank), 0);
}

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

RowSweep Exchange::partStage() const { return {*program_, part(), {}, part()}; }

RowSweep Exchange::ownerStage() const {
  SmallVector<Value> results = valuesOf(outputs(/*sharded=*/true));
  results.append(present({sum(), owned()}));
  return {*program_, results, present({sum()}), present({sum(), owned()})};
}

RowSweep Exchange::lastStage(bool fromSum) const {
  const Value received = fromSum || !gathered() ? sum() : gathered();
  return {*program_, valuesOf(outputs(/*sharded=*/false)), received, received};
}

int64_t Exchange::run() const {
  int64_t most = 1;
  for (const Value value : present({sum(), gathered()}))
    most = std::max(most, fuse::kExchangeBytes / elementBytes(value));
  return most;
}

int64_t Exchange::elementsPerThread(const RowSweep& sweep, int64_t threads) const {
  return divideCeilSigned(sweep.pieceWidth(), threads * run()) * run();
}

int64_t Exchange::threadsFor(const RowSweep& sweep, RowGoal goal, int64_t most) const {
  auto planned = [&](const RowSweep& stage, RowGoal aim) {
    return planRows(*program_, stage.work(), aim).value_or(RowPlan()).rowThreads;
  };
  int64_t threads = planned(sweep, goal);
  // The order of a row's sum follows from its threads, so every protocol then has the same number.
  if (program_->kernel().getBatchInvariant())
    threads =
        std::max({world(), planned(ownerStage(), RowGoal::Throughput), planned(lastStage(), RowGoal::Throughput)});
  else if (threads > most)
    threads = divideCeilSigned(threads, divideCeilSigned(threads, most));
  return divideCeilSigned(threads, tile::kLanes) * tile::kLanes;
}

BlockSize Exchange::blockSize(int64_t threads, int64_t elements, bool adds) {
  const int64_t registers = adds ? (elements <= 16 ? 80 : 128) : (elements <= 32 ? 64 : 128);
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
  entry->setRun(run());
  entry->setMinBlocks(size.resident);
  return success();
}

Piece::Piece(const Exchange& exchange, const RowSweep& sweep, const Route& route, fuse::Builder& device, Value row,
             Value piece)
    : exchange_(&exchange),
      sweep_(&sweep),
      route_(route),
      device_(&device),
      row_(row),
      piece_(piece),
      body_(sweep.open(device, *route.access, row, piece)) {
  // Elements that are read one by one take a register each.
  if (route.isAligned) sweep.loadInputs(body_);
}

Piece::Place Piece::place(Value value, Value base, const SymmetricRows& rows, Value line, int64_t count,
                          Value spacing) {
  fuse::Builder& b = *device_;
  const Window window = body_.windowOf(value);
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
  write(body_.tileOf(value), place(value, base, rows, line), access);
}

void Piece::broadcast(Value value, const SymmetricRows& rows, Value line, bool posted) {
  using tile::Access;
  if (route_.multicast)
    return store(value, exchange_->multicast, rows, line, posted ? Access::PostedMulticast : Access::Multicast);
  for (const Value peer : exchange_->peers) store(value, peer, rows, line, posted ? Access::Posted : Access::Plain);
}

Value Piece::poll(const Place& at) {
  received_.push_back(at);
  return tile::PollOp::create(*device_, at.type, at.address, at.dynamicStrides, at.strides, Value(), at.mask,
                              fuse::kExchangeBytes, tile::Access::Plain, exchange_->local, exchange_->peers,
                              exchange_->patience);
}

SmallVector<Value> Piece::receive(Value value, const SymmetricRows& rows, Value line, int64_t count, Value spacing) {
  const Place at = place(value, exchange_->local, rows, line, count, spacing);
  const Value copies = poll(at);
  if (count == 1) return {copies};
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t copy) -> Value {
    return fuse::SliceOp::create(*device_, at.type.clone({1, at.type.getDimSize(1)}), copies, 0, copy);
  });
}

void Piece::clearReceived() {
  if (received_.empty()) return;
  // Several threads may poll for one word.
  tile::BarrierOp::create(*device_, /*warp=*/false);
  for (const Place& at : std::exchange(received_, {})) write(device_->as(0.0, at.type), at, tile::Access::Plain);
}

void Piece::addParts(const BlockSize& size, function_ref<SmallVector<Value>(int64_t, int64_t)> fetch) {
  const Value sum = exchange_->sum();
  const int64_t world = exchange_->world();
  const int64_t elements = exchange_->elementsPerThread(*sweep_, size.threads);
  const int64_t spare = kSpareRegisters + 2 * std::min(world, kKeptPeers);
  const int64_t most = (size.registers() - spare - elements) / (elements * elementBytes(sum) / 4);
  const int64_t batch = divideCeilSigned(world, divideCeilSigned(world, std::max<int64_t>(most, 1)));
  Value total;
  for (int64_t first = 0; first < world; first += batch)
    for (const Value part : fetch(first, std::min(batch, world - first)))
      total = total ? device_->add(total, device_->toF32(part)) : device_->toF32(part);
  body_.bind(sum, device_->convert(total, getElementTypeOrSelf(sum)));
}

void Piece::shareReduction(const SymmetricRows& mail, function_ref<void()> meanwhile) {
  fuse::Builder& b = *device_;
  fuse::ReduceOp reduce = sweep_->sharedReduction();
  const fuse::Combiner combiner = reduce.getCombiner();
  Value terms = body_.tileOf(reduce.getSource());
  if (const Value inside = body_.windowOf(reduce.getSource()).mask)
    terms = b.select(inside, terms, fuse::identityOf(combiner, b.getF32Type()));

  // The mail is a square of slots: each piece writes one column of it, and reads one line.
  constexpr int64_t kSlot = fuse::kExchangeBytes;
  constexpr int64_t kLine = kMostSharers * kSlot;
  const auto slots = RankedTensorType::get({sweep_->piecesPerRow(), kSlot / 4}, b.getF32Type());
  const Value square =
      b.add(b.add(exchange_->local, mail.offset), b.mul(b.zeroExtend(row_, b.getI64Type()), mail.stride));
  auto own = [&](int64_t apart, int64_t stride) {
    const Value address = b.add(square, b.zeroExtend(b.mul(piece_, apart), b.getI64Type()));
    return Place{.type = slots, .address = address, .strides = {stride, 4}};
  };
  const Value share = b.broadcast(b.reduce(combiner, terms), {1, slots.getDimSize(0), slots.getDimSize(1)}, {0});
  write(b.reshape(share, slots.getShape()), own(kSlot, kLine), tile::Access::Posted);
  meanwhile();
  const Value total = fuse::ReduceOp::create(b, slots.clone({kSlot / 4}), combiner, poll(own(kLine, kSlot)), 0);
  body_.bind(reduce, b.slice(total, 0, 1));
}

void Piece::storeOutputs(bool sharded, const fuse::Port* skipped) {
  for (const fuse::Port* port : exchange_->outputs(sharded))
    if (port != skipped) body_.store(*port);
}

}  // namespace warpsmith
