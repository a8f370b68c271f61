// tile.load, tile.poll and tile.store, as the widest predicated accesses that the layout and the alignment allow.
#include <numeric>

#include "llvm/Support/FormatVariadic.h"
#include "lowering/threads/peers.h"
#include "lowering/threads/rules.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace warpsmith {
namespace {

constexpr int64_t kWidestAccess = 16;

/// Where one instruction reads or writes.
struct Place {
  Value address;
  int64_t displacement = 0;
};

/// Neighbouring elements of one thread that fill whole instructions: one, or three for 6-bit elements.
struct Group {
  SmallVector<int64_t> registers;
  SmallVector<Place, 3> places;
  /// Null when it always holds.
  Value predicate;
};

bool storesStridedRows(tile::KernelOp kernel) {
  constexpr int64_t kRowElements = 8;
  auto visit = [](tile::StoreOp store) {
    const bool isStrided = !store.getStrides().empty() && ShapedType::isDynamic(store.getStrides().back());
    return isStrided && tile::layoutOf(store.getValue()).run(fuse::rankOf(store.getValue()) - 1) >= kRowElements
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return kernel.walk(visit).wasInterrupted();
}

/// That of a top-k, or the weighted histograms of a cutoff.
bool hasRadixSelect(tile::KernelOp kernel) {
  const auto visit = [](Operation* op) {
    auto histogram = dyn_cast<tile::HistogramOp>(op);
    return isa<tile::RadixSelectOp>(op) || (histogram && histogram.getWeights()) ? WalkResult::interrupt()
                                                                                 : WalkResult::advance();
  };
  return kernel.walk(visit).wasInterrupted();
}

/// Cuts a thread's share of a load or a store into instructions.
class AccessPlan {
 public:
  template <class Op>
  AccessPlan(ThreadEmitter& emitter, Op op)
      : emitter_(&emitter),
        tile_(op.getValue()),
        layout_(tile::layoutOf(tile_)),
        bits_(fuse::elementBits(tile_.getType())),
        address_(emitter.scalarOf(op.getAddress())) {
    for (const OpFoldResult stride : getMixedValues(op.getStrides(), op.getDynamicStrides(), op.getContext()))
      strides_.push_back(isa<Value>(stride) ? emitter.scalarOf(cast<Value>(stride))
                                            : emitter.i64(cast<IntegerAttr>(cast<Attribute>(stride)).getInt()));
    const bool isStrided = !strides_.empty() && !getConstantIntValue(strides_.back());
    if (!emitter.kernel().getOps<tile::EnterCallOp>().empty() || (isStrided && hasRadixSelect(emitter.kernel())))
      keepInLoop();
    if (op.getOffsets()) offsets_ = emitter.registersOf(op.getOffsets());
    if (op.getMask()) mask_ = emitter.registersOf(op.getMask());
    if (!strides_.empty()) neighbours_ = std::gcd(layout_.run(last()), fuse::shapeOf(tile_).back());
    bytes_ = unitBytes();
    if (!strides_.empty() && getConstantIntValue(strides_.back()) == unitBytes())
      bytes_ = std::max(bytes_, std::gcd(neighbours_ * bits_ / 8, std::min<int64_t>(op.getAlignment(), kWidestAccess)));
  }

  template <class Op>
  LogicalResult verify(Op op) const {
    if ((isa<tile::PollOp>(op) || !tile::isLocal(op.getAccess())) && bytes_ != kWidestAccess)
      return op->emitOpError() << "needs each thread to hold runs of 16 bytes of " << tile_.getType();
    if (neighbours_ * bits_ % 8 == 0) return success();
    return op->emitOpError() << "needs each thread to hold whole bytes of " << tile_.getType();
  }

  [[nodiscard]] Type element() const { return getElementTypeOrSelf(tile_); }
  [[nodiscard]] int64_t bits() const { return bits_; }
  [[nodiscard]] int64_t wordBits() const { return std::min<int64_t>(bytes_, 4) * 8; }
  [[nodiscard]] int64_t words() const { return bytes_ * 8 / wordBits(); }
  /// PTX has no 8-bit registers.
  [[nodiscard]] Type wordRegister() const { return emitter_->getIntegerType(std::max<int64_t>(wordBits(), 16)); }
  [[nodiscard]] std::string suffix() const {
    return PtxBuilder::vectorSuffix(words()) + ".b" + std::to_string(wordBits());
  }

  SmallVector<Group> groups() {
    const int64_t elements = std::lcm(bits_, bytes_ * 8) / bits_;
    const Registers inside = emitter_->elementPredicates(tile_);
    const Value base = threadAddress();
    SmallVector<Group> groups;
    for (auto [first, offset] : llvm::enumerate(layout_.registerOffsets(std::ssize(strides_)))) {
      if (!offset.empty() && offset.back() % elements != 0) continue;
      Group& group = groups.emplace_back();
      group.predicate = emitter_->both(inside[first], mask_.empty() ? Value() : mask_[first]);
      const Value start = offsets_.empty() ? base : emitter_->add(base, offsets_[first]);
      for (int64_t byte = 0; byte < elements * bits_ / 8; byte += bytes_)
        group.places.push_back(place(start, offset, byte));
      group.registers.push_back(static_cast<int64_t>(first));
      for (tile::Coordinates next = offset; std::ssize(group.registers) < elements;) {
        ++next.back();
        group.registers.push_back(*layout_.registerAt(next));
      }
    }
    return groups;
  }

 private:
  [[nodiscard]] int64_t last() const { return std::ssize(strides_) - 1; }
  /// What the last stride steps over: an element, or a byte of packed ones.
  [[nodiscard]] int64_t unitBytes() const { return std::max<int64_t>(bits_ / 8, 1); }

  /// A collective or a radix select loops over rows with few registers to spare. LLVM would hoist out every multiple of
  /// a dynamic stride, and the thread's address in every rank, for which there is no room beside strided rows.
  void keepInLoop() {
    auto hide = [&](Value& value) {
      value = emitter_->ptx("mov.b64 $0, $1;", emitter_->getI64Type(), value, Effects::Ordered).front();
    };
    if (!strides_.empty() && !getConstantIntValue(strides_.back())) hide(strides_.back());
    if (storesStridedRows(emitter_->kernel())) hide(address_);
  }

  Value threadAddress() {
    Value address = address_;
    for (int64_t dim = 0; dim <= last(); ++dim) {
      Value steps = emitter_->threadOffset(layout_, dim);
      if (dim == last() && bits_ < 8) steps = emitter_->divUnsigned(emitter_->mul(steps, bits_), 8);
      address = emitter_->add(address, emitter_->mul(emitter_->zeroExtend(steps, address.getType()), strides_[dim]));
    }
    return address;
  }

  Place place(Value start, ArrayRef<int64_t> offset, int64_t byte) {
    Place place{start};
    for (int64_t dim = 0; dim <= last(); ++dim) {
      const int64_t steps = dim == last() ? (offset[dim] * bits_ / 8 + byte) / unitBytes() : offset[dim];
      const std::optional<int64_t> stride = getConstantIntValue(strides_[dim]);
      if (stride && llvm::isInt<32>(place.displacement + steps * *stride))
        place.displacement += steps * *stride;
      else
        place.address = emitter_->add(place.address, emitter_->mul(strides_[dim], steps));
    }
    return place;
  }

  ThreadEmitter* emitter_;
  Value tile_;
  tile::Layout layout_;
  int64_t bits_;
  Value address_;
  SmallVector<Value> strides_;
  Registers offsets_, mask_;
  int64_t neighbours_ = 1;
  /// Of one instruction.
  int64_t bytes_ = 1;
};

std::string loadOpcode(const AccessPlan& plan, tile::Access access) {
  if (access == tile::Access::Relaxed) return "ld.relaxed.gpu.global" + plan.suffix();
  if (access == tile::Access::Piecewise) return "ld.global.L2::128B" + plan.suffix();
  if (access != tile::Access::Multicast)
    return (access == tile::Access::Streaming ? "ld.global.L1::no_allocate" : "ld.global") + plan.suffix();
  const std::string sum = "multimem.ld_reduce.relaxed.sys.global.add";
  return sum + (plan.element().isF32()   ? ".v4.f32"
                : plan.element().isF16() ? ".acc::f32.v4.f16x2"
                                         : ".acc::f32.v4.bf16x2");
}

std::string storeOpcode(const AccessPlan& plan, tile::Access access) {
  if (tile::isMulticast(access)) return "multimem.st.relaxed.sys.global.v4.f32";
  if (access == tile::Access::Relaxed) return "st.relaxed.gpu.global" + plan.suffix();
  if (access == tile::Access::Posted) return "st.relaxed.sys.global" + plan.suffix();
  return (access == tile::Access::Streaming ? "st.global.L1::no_allocate" : "st.global") + plan.suffix();
}

/// A posted word travels inverted, and is never 0: that means that it has not come. The one word that this changes is
/// a NaN, or two, before and after.
Value encodePosted(ThreadEmitter& emitter, Value word) { return emitter.maxUnsigned(emitter.bitXor(word, -1), 1); }
Value decodePosted(ThreadEmitter& emitter, Value word) { return emitter.bitXor(word, -1); }

/// Each word is `skipped` where the predicate does not hold.
Registers loadWords(ThreadEmitter& emitter, const AccessPlan& plan, StringRef opcode, Place place, Value predicate,
                    int64_t skipped = 0) {
  const size_t count = plan.words();
  const std::string text =
      llvm::formatv("{0} {1}, [${2}+{3}];", opcode, PtxBuilder::dataOperands(0, count), count, place.displacement);
  const SmallVector<Type> types(count, plan.wordRegister());
  Registers words;
  if (predicate) {
    Registers operands(count, emitter.as(skipped, plan.wordRegister()));
    operands.append({place.address, predicate});
    words = emitter.ptx("@$" + Twine(count + 1) + " " + text, types, operands, Effects::Memory, count);
  } else {
    words = emitter.ptx(text, types, place.address, Effects::Memory);
  }
  for (Value& word : words) word = emitter.convert(word, emitter.getIntegerType(plan.wordBits()));
  return words;
}

void storeWords(ThreadEmitter& emitter, const AccessPlan& plan, Place place, Value predicate, tile::Access access,
                ArrayRef<Value> words) {
  Registers operands = {place.address};
  for (const Value word : words)
    operands.push_back(tile::isPosted(access) ? encodePosted(emitter, word)
                                              : emitter.zeroExtend(word, plan.wordRegister()));
  const std::string guard = predicate ? "@$" + std::to_string(operands.size()) + " " : "";
  if (predicate) operands.push_back(predicate);
  emitter.ptx(llvm::formatv("{0}{1} [$0+{2}], {3};", guard, storeOpcode(plan, access), place.displacement,
                            PtxBuilder::dataOperands(1, words.size())),
              {}, operands, Effects::Memory);
}

bool neverHolds(Value predicate) { return predicate && isZeroInteger(predicate); }

LogicalResult emitLoad(ThreadEmitter& emitter, tile::LoadOp op) {
  AccessPlan plan(emitter, op);
  if (failed(plan.verify(op))) return failure();
  const Type type = emitter.registerType(op.getType());
  Registers result(emitter.registerTypes(op.getType()).size(), emitter.as(0, type));
  // With a stride of 0, several groups read the same place.
  DenseMap<std::tuple<Value, int64_t, Value>, Registers> loaded;
  for (const Group& group : plan.groups()) {
    if (neverHolds(group.predicate)) continue;
    Registers& values = loaded[{group.places.front().address, group.places.front().displacement, group.predicate}];
    if (values.empty()) {
      Registers words;
      for (const Place& place : group.places)
        words.append(loadWords(emitter, plan, loadOpcode(plan, op.getAccess()), place, group.predicate));
      values = emitter.unpack(words, type, group.registers.size(), plan.bits());
    }
    for (auto [index, value] : llvm::zip(group.registers, values)) result[index] = value;
  }
  emitter.bind(op, result);
  return success();
}

/// Every attempt reads every word again, so that all are in flight together however late one of them is.
LogicalResult emitPoll(ThreadEmitter& emitter, tile::PollOp op) {
  AccessPlan plan(emitter, op);
  if (failed(plan.verify(op))) return failure();
  SmallVector<Group> groups = plan.groups();
  llvm::erase_if(groups, [](const Group& group) { return neverHolds(group.predicate); });
  const SmallVector<Type> types(groups.size() * plan.words(), plan.wordRegister());
  const PeerWait::Attempt last = PeerWait(emitter, op).until(types, /*awaited=*/{}, [&]() -> PeerWait::Attempt {
    Registers words;
    for (const Group& group : groups)
      words.append(loadWords(emitter, plan, "ld.relaxed.sys.global" + plan.suffix(), group.places.front(),
                             group.predicate, /*skipped=*/-1));
    // Only each word arrives in one piece, not a whole vector.
    Value least = emitter.i32(-1);
    for (const Value word : words) least = emitter.minUnsigned(least, word);
    return {words, emitter.notEqual(least, 0)};
  });

  const Type type = emitter.registerType(op.getType());
  const Registers words = llvm::map_to_vector(last.values, [&](Value word) { return decodePosted(emitter, word); });
  Registers result(emitter.registerTypes(op.getType()).size(), emitter.as(0, type));
  for (auto [i, group] : llvm::enumerate(groups)) {
    const Registers values =
        emitter.unpack(ArrayRef(words).slice(i * plan.words(), plan.words()), type, group.registers.size());
    for (auto [index, value] : llvm::zip(group.registers, values)) result[index] = value;
  }
  emitter.bind(op, result);
  return success();
}

LogicalResult emitStore(ThreadEmitter& emitter, tile::StoreOp op) {
  AccessPlan plan(emitter, op);
  if (failed(plan.verify(op))) return failure();
  const Registers values = emitter.registersOf(op.getValue());
  const Value writes = isa<ShapedType>(op.getValue().getType()) ? emitter.holdsFirstCopy(tile::layoutOf(op.getValue()))
                                                                : emitter.equal(emitter.team().thread, 0);
  for (const Group& group : plan.groups()) {
    if (neverHolds(group.predicate)) continue;
    const Registers words = emitter.pack(llvm::map_to_vector(group.registers, [&](int64_t i) { return values[i]; }),
                                         plan.wordBits(), plan.bits());
    for (auto [i, place] : llvm::enumerate(group.places))
      storeWords(emitter, plan, place, emitter.both(writes, group.predicate), op.getAccess(),
                 ArrayRef(words).slice(i * plan.words(), plan.words()));
  }
  return success();
}

}  // namespace

void addGlobalMemoryRules(ThreadEmitter& emitter) {
  emitter.addRule(emitLoad);
  emitter.addRule(emitPoll);
  emitter.addRule(emitStore);
}

}  // namespace warpsmith
