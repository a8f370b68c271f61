// The ops of pipelines that stay within the registers of a thread or a warp.
#include "lowering/threads/pipeline.h"

namespace warpsmith {
namespace {

LogicalResult emitPin(ThreadEmitter& e, tile::PinOp op) {
  e.bind(op, pin(e, e.registersOf(op.getSource())));
  return success();
}

LogicalResult emitPinThread(ThreadEmitter& e, tile::PinThreadOp /*op*/) {
  Team team = e.team();
  team.thread = e.bitAnd(pin(e, team.thread).front(), llvm::maxUIntN(llvm::Log2_64_Ceil(team.warps * tile::kLanes)));
  e.setTeam(team);
  return success();
}

/// Permutes each run of as many registers as `order` has.
Registers inOrder(ArrayRef<Value> held, ArrayRef<int64_t> order) {
  return llvm::map_to_vector(llvm::seq(held.size()),
                             [&](size_t i) { return held[i - i % order.size() + order[i % order.size()]]; });
}

LogicalResult emitReinterpret(ThreadEmitter& e, tile::ReinterpretOp op) {
  e.bind(op, inOrder(e.registersOf(op.getSources()), op.getOrder()));
  return success();
}

LogicalResult emitUnpack(ThreadEmitter& e, tile::UnpackOp op) {
  const Registers cut = e.unpack(e.registersOf(op.getWords()), e.registerType(op.getType()),
                                 e.registerTypes(op.getType()).size(), fuse::elementBits(op.getType()));
  e.bind(op, op.getAcrossHalves() ? inOrder(cut, tile::kAcrossHalves) : cut);
  return success();
}

/// Hopper converts e4m3 only to f16. The upper half of an f32 holds any such value exactly, a NaN too.
LogicalResult emitWiden(ThreadEmitter& e, tile::WidenOp op) {
  const Registers codes = e.pack(e.registersOf(op.getCodes()), 16);
  const Registers factors = e.pack(e.registersOf(op.getFactors()), 32);
  Registers words;
  for (auto [pair, factor] : llvm::zip(codes, factors)) {
    const Registers halves = e.unpack(e.compute("cvt.rn.f16x2.e4m3x2", e.getI32Type(), pair), e.getI16Type(), 2);
    auto wide = [&](Value half) { return e.bitcast(e.compute("cvt.f32.f16", e.getF32Type(), half), e.getI32Type()); };
    const Value upper = e.compute("prmt.b32", e.getI32Type(), {wide(halves[0]), wide(halves[1]), e.i32(0x7632)});
    words.push_back(e.compute("mul.rn.bf16x2", e.getI32Type(), {upper, factor}));
  }
  e.bind(op, e.unpack(words, e.getBF16Type(), 2 * words.size()));
  return success();
}

LogicalResult emitExtreme(ThreadEmitter& e, tile::ExtremeOp op) {
  const Value none = e.as(fuse::identityOf(op.getCombiner(), e.getI32Type()), e.getI32Type());
  Value own = none;
  for (auto [value, isElement] : llvm::zip(e.registersOf(op.getSource()), e.elementPredicates(op.getSource())))
    own = e.combine(op.getCombiner(), own, isElement ? e.select(isElement, value, none) : value);
  const tile::Layout layout = tile::layoutOf(op.getSource());
  const int64_t warps = layout.count(tile::Axis::Warp);
  const bool eachWarpHasAll = warps == layout.count(tile::Axis::Warp, tile::Factor::kCopy);
  const tile::Layout threads(
      {{tile::Axis::Lane, tile::kLanes, 0}, {tile::Axis::Warp, warps, eachWarpHasAll ? tile::Factor::kCopy : 0}});
  const auto combine = [&](Value a, Value b) { return e.combine(op.getCombiner(), a, b); };
  e.bind(op, combineAcrossThreads(e, op, threads, 0, {own}, combine,
                                  (fuse::stringifyCombiner(op.getCombiner()) + ".s32").str()));
  return success();
}

}  // namespace

Registers pin(PtxBuilder& builder, ValueRange registers) {
  return builder.ptx("", registers.getTypes(), registers, Effects::Ordered, registers.size());
}

// A performance event has that effect, and no other that anything but a profiler sees.
void fenceScheduling(PtxBuilder& builder) { builder.ptx("pmevent 0;", {}, {}, Effects::Memory); }

void addRegisterRules(ThreadEmitter& emitter) {
  emitter.addRule(emitPin);
  emitter.addRule(emitPinThread);
  emitter.addRule(emitReinterpret);
  emitter.addRule(emitUnpack);
  emitter.addRule(emitWiden);
  emitter.addRule(emitExtreme);
}

}  // namespace warpsmith
