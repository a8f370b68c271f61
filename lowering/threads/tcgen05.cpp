// What one thread issues to SM100's tensor cores: tcgen05.cp, tcgen05.mma and tcgen05.commit. In a pair of blocks, the
// leader issues for both.
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"
#include "lowering/threads/mma_operands.h"
#include "lowering/threads/tensor_memory.h"

namespace warpsmith {
namespace {

using tile::BufferType;
using tile::MmaSide;
using tile::Tcgen05Attr;

/// In the upper word of a shared-memory descriptor.
constexpr int64_t kDescriptorVersion = 1 << 14;
constexpr int64_t kSwizzleShift = 29;

void asIssuer(ThreadEmitter& e, Operation* op, function_ref<void()> body) {
  emitIf(e, isLeaderOfPair(e, op), [&] { emitElected(e, body); });
}

/// Whether an acquire may have come since the last MMA or copy.
bool followsWait(Operation* op) {
  for (Operation* before = op->getPrevNode(); before; before = before->getPrevNode()) {
    if (tile::isIssued(before)) return false;
    if (before->walk([](tile::AcquireOp) { return WalkResult::interrupt(); }).wasInterrupted()) break;
  }
  return true;
}

void issue(ThreadEmitter& e, Operation* op, function_ref<void()> body) {
  asIssuer(e, op, [&] {
    if (followsWait(op)) fenceAfterThreadSync(e);
    body();
  });
}

MatrixDescriptors descriptorsOf(ThreadEmitter& e, TypedValue<BufferType> buffer) {
  const int64_t swizzle = 16 - 2 * llvm::Log2_64(buffer.getType().getSwizzle());
  return {e, buffer, e.i32(0), swizzle << kSwizzleShift | kDescriptorVersion};
}

std::string kindOf(Tcgen05Attr atom) {
  if (!atom.getScale()) return fuse::elementBits(atom.getA()) == 16 ? "f16" : "f8f6f4";
  const StringRef kind = !atom.takesNibbles() ? "mxf8f6f4" : atom.getScaleDepth() == 32 ? "mxf4" : "mxf4nvf4";
  return llvm::formatv("{0}.block_scale.block{1}", kind, atom.getScaleDepth());
}

int64_t formatOf(Tcgen05Attr atom, Type code) {
  return llvm::TypeSwitch<Type, int64_t>(code)
      .Case<BFloat16Type, Float8E5M2Type>([](Type) { return 1; })
      .Case([](Float6E2M3FNType) { return 3; })
      .Case([](Float6E3M2FNType) { return 4; })
      .Case([&](Float4E2M1FNType) { return atom.takesNibbles() ? 1 : 5; })
      .Default([](Type) { return 0; });
}

/// The byte of its word at which the scales of `k` start.
int64_t scaleByte(Tcgen05Attr atom, int64_t k) { return k / atom.getScaleDepth() % tile::kScalesInWord; }

int64_t instructionDescriptor(tile::Tcgen05MmaOp op, int64_t k) {
  const Tcgen05Attr atom = op.getAtom();
  const BufferType sums = op.getSums().getType();
  const int64_t common = formatOf(atom, atom.getA()) << 7 | formatOf(atom, atom.getB()) << 10 |
                         sums.columns() / 8 << 17 | sums.rows() * tile::blocksPerMma(op) / 16 << 24;
  constexpr int64_t kSumsInF32 = 1 << 4, kScalesInUe8m0 = 1 << 23;
  if (!atom.getScale()) return common | kSumsInF32;
  return common | (isa<Float8E8M0FNUType>(atom.getScale()) ? kScalesInUe8m0 : 0) |
         scaleByte(atom, op.getAOrigin()[1] + k) << 29 | scaleByte(atom, op.getBOrigin()[1] + k) << 4;
}

Value scalesAt(ThreadEmitter& e, Tcgen05Attr atom, TypedValue<BufferType> scales, int64_t row, int64_t k) {
  const int64_t word = k / atom.getScaleDepth() / tile::kScalesInWord;
  return e.add(e.scalarOf(scales), (word * scales.getType().scaleRows() + row) / tile::kLanes);
}

void issueMma(ThreadEmitter& e, tile::Tcgen05MmaOp op, int64_t k) {
  const Tcgen05Attr atom = op.getAtom();
  const auto codes = [&](MmaSide side, TypedValue<BufferType> buffer, ArrayRef<int64_t> origin) {
    const int64_t byte = (origin[1] + k) * atom.getStagedBits(side) / 8;
    return buffer.getType().isInTensorMemory() ? e.add(e.scalarOf(buffer), byte / 4)
                                               : descriptorsOf(e, buffer).at(origin[0], byte);
  };
  Registers operands = {e.scalarOf(op.getSums()), codes(MmaSide::A, op.getA(), op.getAOrigin()),
                        codes(MmaSide::B, op.getB(), op.getBOrigin()), e.i32(instructionDescriptor(op, k)),
                        k == 0 ? e.scalarOf(op.getKeep()) : e.truth(true)};
  if (atom.getScale())
    operands.append({scalesAt(e, atom, op.getAScales(), op.getAOrigin()[0], op.getAOrigin()[1] + k),
                     scalesAt(e, atom, op.getBScales(), op.getBOrigin()[0], op.getBOrigin()[1] + k)});
  e.ptx(llvm::formatv("tcgen05.mma.cta_group::{0}.kind::{1} [$0], {2}, $2, $3, {3}$4;", tile::blocksPerMma(op),
                      kindOf(atom), op.getA().getType().isInTensorMemory() ? "[$1]" : "$1",
                      atom.getScale() ? "[$5], [$6], " : ""),
        {}, operands, Effects::Memory);
}

LogicalResult emitMma(ThreadEmitter& e, tile::Tcgen05MmaOp op) {
  issue(e, op, [&] {
    for (int64_t k = 0; k < op.getDepthAttr().getInt(); k += op.getAtom().getDepth()) issueMma(e, op, k);
  });
  return success();
}

/// Each block of scales is 32 rows of 16 bytes, which go to 4 columns of all four quarters of the lanes.
LogicalResult emitCopyScales(ThreadEmitter& e, tile::CopyScalesOp op) {
  constexpr int64_t kBlockBytes = 4 * tile::kScaleBlockRows;
  constexpr int64_t kEightRows = 8;  // In the descriptor's units of 16 bytes.
  const Value address = e.add(e.team().tensorMemory, tile::TensorMemory(e.kernel()).columnOf(op));
  e.bind(op, address);
  issue(e, op, [&] {
    for (const int64_t block : llvm::seq(op.getSource().getType().bytes() / kBlockBytes)) {
      const Value start = e.add(e.registersOf(op.getSource())[2], block * kBlockBytes / 16);
      e.ptx("tcgen05.cp.cta_group::" + Twine(tile::blocksPerMma(op)) + ".32x128b.warpx4 [$0], $1;", {},
            {e.add(address, 4 * block), joinDescriptor(e, start, kDescriptorVersion | kEightRows)}, Effects::Memory);
    }
  });
  return success();
}

}  // namespace

void commitIssued(ThreadEmitter& e, Operation* op, Value barrier) {
  asIssuer(e, op, [&] {
    if (tile::blocksPerMma(op) == 1)
      e.ptx("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [$0];", {}, barrier,
            Effects::Memory);
    else
      e.ptx("tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [$0], $1;", {},
            {barrier, e.as(0b11, e.getI16Type())}, Effects::Memory);
  });
}

void addTcgen05Rules(ThreadEmitter& emitter) {
  addTensorMemoryRules(emitter);
  emitter.addRule(emitMma);
  emitter.addRule(emitCopyScales);
}

}  // namespace warpsmith
