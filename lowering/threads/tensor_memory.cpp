// Tensor memory: its allocation, and the loads and stores between it and registers.
#include "lowering/threads/tensor_memory.h"

#include "llvm/Support/FormatVariadic.h"
#include "lowering/threads/mma_operands.h"

namespace warpsmith {
namespace {

constexpr int64_t kLaneShift = 16;
/// Of one tcgen05.ld or tcgen05.st, so that ptxas need not find longer runs of free registers.
constexpr int64_t kMostRegisters = 32;

/// The address of the 16 lanes that hold this warp's rows. 64 rows take the first half of each warp's 32 lanes.
Value ownLanes(ThreadEmitter& e, Value buffer) {
  const int64_t lanes = tile::kTensorLanes / e.team().warps;
  return e.add(e.scalarOf(buffer), e.mul(e.team().uniformWarp, lanes << kLaneShift));
}

/// Cuts `registers` into instructions that repeat a shape of `inShape` a power of two times.
void forEachRun(int64_t registers, int64_t inShape, function_ref<void(int64_t first, int64_t count)> body) {
  for (int64_t first = 0; first < registers;) {
    const auto repeats = llvm::bit_floor<uint64_t>(std::min(registers - first, kMostRegisters) / inShape);
    const int64_t count = static_cast<int64_t>(repeats) * inShape;
    body(std::exchange(first, first + count), count);
  }
}

/// The shape 16x256b gives each thread what it would hold of a wgmma's result.
LogicalResult emitLoad(ThreadEmitter& e, tile::TensorLoadOp op) {
  const Value address = ownLanes(e, op.getBuffer());
  Registers values;
  forEachRun(op.getType().getDimSize(1) / 2, 4, [&](int64_t first, int64_t count) {
    values.append(e.ptx(llvm::formatv("tcgen05.ld.sync.aligned.16x256b.x{0}.b32 {{{1}}, [${2}];", count / 4,
                                      PtxBuilder::operandList(0, count), count),
                        SmallVector<Type>(count, e.getF32Type()), e.add(address, 2 * first), Effects::Memory));
  });
  e.ptx("tcgen05.wait::ld.sync.aligned;", {}, {}, Effects::Memory);
  // The wait names no registers.
  e.bind(op, pin(e, values));
  return success();
}

/// The shape 16x128b takes each thread's words as a wgmma would. The stage's release waits for them.
LogicalResult emitStore(ThreadEmitter& e, tile::TensorStoreOp op) {
  const Registers words = fragmentWords(e, op.getValue(), {0, 0}, op.getValue().getType().getDimSize(1));
  const int64_t column = op.getColumnAttr().getInt() * op.getBuffer().getType().elementBytes() / 4;
  const Value address = ownLanes(e, op.getBuffer());
  forEachRun(std::ssize(words), 2, [&](int64_t first, int64_t count) {
    Registers operands = {e.add(address, column + 2 * first)};
    llvm::append_range(operands, ArrayRef(words).slice(first, count));
    e.ptx(llvm::formatv("tcgen05.st.sync.aligned.16x128b.x{0}.b32 [$0], {{{1}};", count / 2,
                        PtxBuilder::operandList(1, count)),
          {}, operands, Effects::Memory);
  });
  return success();
}

}  // namespace

TensorAllocation::TensorAllocation(ThreadEmitter& emitter, tile::RolesOp roles)
    : emitter_(&emitter), roles_(roles), memory_(emitter.kernel()) {}

std::string TensorAllocation::group() const { return "cta_group::" + std::to_string(tile::blocksPerMma(roles_)); }

FailureOr<Value> TensorAllocation::start(Value warp) {
  ThreadEmitter& e = *emitter_;
  if (!e.target().hasAtom(tile::Tcgen05Attr::getMnemonic()))
    return roles_.emitOpError() << "needs tensor memory, which " << e.target().name << " lacks";
  if (memory_.allocatedColumns() > tile::kTensorColumns)
    return roles_.emitOpError() << "needs more than the " << tile::kTensorColumns << " columns of tensor memory";
  const Value slot = e.sharedMemory(e.allocator().allocate(sizeof(uint32_t)));
  emitIf(e, e.equal(warp, 0), [&] {
    e.ptx(llvm::formatv("tcgen05.alloc.{0}.sync.aligned.shared::cta.b32 [$0], {1}; "
                        "tcgen05.relinquish_alloc_permit.{0}.sync.aligned;",
                        group(), memory_.allocatedColumns()),
          {}, slot, Effects::Memory);
  });
  e.synchronize(/*acrossWarps=*/true);
  return e.shuffleFrom(e.load(e.getI32Type(), slot, sizeof(uint32_t)), e.i32(0));
}

void TensorAllocation::end(Value warp, Value address) {
  ThreadEmitter& e = *emitter_;
  const int64_t columns = memory_.allocatedColumns();
  emitIf(e, e.equal(warp, 0), [&] {
    e.ptx(llvm::formatv("tcgen05.dealloc.{0}.sync.aligned.b32 $0, {1};", group(), columns), {}, address,
          Effects::Memory);
  });
  // The GPU places blocks without regard to tensor memory, and two clusters that wait for each other's columns would
  // hang. So a block takes enough shared memory to keep out those that would have to wait.
  const int64_t least = e.target().sharedBytes / (tile::kTensorColumns / columns + 1);
  if (e.kernel().getCluster() > 1) e.allocator().allocate(std::max<int64_t>(least - e.allocator().bytes(), 0));
}

bool numbersWarpsByLanes(tile::RoleOp role) {
  const auto reaches = [](Operation* op) {
    return isa<tile::TensorLoadOp, tile::TensorStoreOp>(op) ? WalkResult::interrupt() : WalkResult::advance();
  };
  return role.getThreads() > tile::kWarpgroupThreads && role.walk(reaches).wasInterrupted();
}

Value isLeaderOfPair(ThreadEmitter& e, Operation* op) {
  return tile::blocksPerMma(op) == 1 ? Value() : e.equal(e.remUnsigned(e.blockIndex(0), 2), 0);
}

void fenceAfterThreadSync(PtxBuilder& builder) {
  builder.ptx("tcgen05.fence::after_thread_sync;", {}, {}, Effects::Memory);
}

void fenceBeforeThreadSync(PtxBuilder& builder) {
  builder.ptx("tcgen05.fence::before_thread_sync;", {}, {}, Effects::Memory);
}

void addTensorMemoryRules(ThreadEmitter& emitter) {
  emitter.addRule(emitLoad);
  emitter.addRule(emitStore);
}

}  // namespace warpsmith
