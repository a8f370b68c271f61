#include "lowering/ptx_builder.h"

#include "llvm/ADT/StringExtras.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"

namespace warpsmith {
namespace {

constexpr int64_t kAllLanes = -1;
constexpr int64_t kLastLane = 31;

StringRef constraintOf(Type type) {
  if (auto pointer = dyn_cast<LLVM::LLVMPointerType>(type))
    return pointer.getAddressSpace() == PtxBuilder::kSharedSpace ? "r" : "l";
  if (type.isF32()) return "f";
  switch (type.getIntOrFloatBitWidth()) {
    case 1: return "b";
    case 16: return "h";
    case 64: return "l";
    default: return "r";
  }
}

Value shuffle(PtxBuilder& builder, Value value, Value lane, NVVM::ShflKind kind) {
  const Type i32 = builder.getI32Type();
  const Type bits = builder.getIntegerType(fuse::elementBits(value.getType()));
  const Value word = builder.zeroExtend(builder.bitcast(value, bits), i32);
  const Value moved =
      NVVM::ShflOp::create(builder, i32, builder.i32(kAllLanes), word, lane, builder.i32(kLastLane), kind, UnitAttr());
  return builder.bitcast(builder.convert(moved, bits), value.getType());
}

template <class X, class Y, class Z>
Value gridRegister(PtxBuilder& builder, int64_t axis) {
  const Type i32 = builder.getI32Type();
  if (axis == 0) return X::create(builder, i32);
  return axis == 1 ? Value(Y::create(builder, i32)) : Value(Z::create(builder, i32));
}

/// The word that `field` was cut from, if it was cut at bit `position`.
Value wordHolding(Value field, int64_t position) {
  if (auto cast = field.getDefiningOp<arith::BitcastOp>()) field = cast.getIn();
  auto cut = field.getDefiningOp<arith::TruncIOp>();
  if (!cut || position == 0) return cut ? cut.getIn() : Value();
  auto shift = cut.getIn().getDefiningOp<arith::ShRUIOp>();
  return shift && getConstantIntValue(shift.getRhs()) == position ? shift.getLhs() : Value();
}

struct HalfOfWord {
  Value word;
  int64_t index;
};

std::optional<HalfOfWord> halfOfWord(Value field) {
  if (!isa<FloatType>(field.getType()) || fuse::elementBits(field.getType()) != 16) return std::nullopt;
  for (const int64_t index : {1, 0})
    if (const Value word = wordHolding(field, 16 * index); word && word.getType().isInteger(32))
      return HalfOfWord{word, index};
  return std::nullopt;
}

/// Two fields as one of twice the width. Halves that were cut from one word give that word back.
Value join(PtxBuilder& builder, Value low, Value high) {
  const int64_t bits = fuse::elementBits(low.getType());
  const Type wide = builder.getIntegerType(2 * bits);
  const Value word = wordHolding(low, 0);
  if (word && word.getType() == wide && word == wordHolding(high, bits)) return word;
  // LLVM would spend a mask and a shift on halves of two words.
  if (const auto first = halfOfWord(low), second = halfOfWord(high); first && second)
    return builder.compute(
        "prmt.b32", wide,
        {first->word, second->word, builder.i32(0x5410 + first->index * 0x22 + second->index * 0x2200)});
  auto widen = [&](Value half) {
    return builder.zeroExtend(builder.bitcast(half, builder.getIntegerType(bits)), wide);
  };
  return builder.bitOr(widen(low), builder.shiftLeft(widen(high), bits));
}

}  // namespace

void PtxBuilder::registerDialects(DialectRegistry& registry) {
  registry.insert<arith::ArithDialect, math::MathDialect, scf::SCFDialect, LLVM::LLVMDialect, NVVM::NVVMDialect>();
}

SmallVector<Value> PtxBuilder::ptx(const Twine& text, TypeRange results, ValueRange operands, Effects effects,
                                   size_t tied) {
  SmallVector<std::string> constraints;
  SmallVector<Value> inputs(operands.drop_front(tied));
  for (const Type type : results) constraints.push_back(("=" + constraintOf(type)).str());
  for (const Value input : inputs) constraints.push_back(constraintOf(input.getType()).str());
  for (size_t i = 0; i < tied; ++i) {
    constraints.push_back(std::to_string(i));
    inputs.push_back(operands[i]);
  }
  if (effects == Effects::Memory) constraints.emplace_back("~{memory}");

  Type type = results.empty() ? Type() : results.front();
  if (results.size() > 1) type = LLVM::LLVMStructType::getLiteral(getContext(), llvm::to_vector(results));
  auto op =
      LLVM::InlineAsmOp::create(*this, type, inputs, text.str(), llvm::join(constraints, ","), effects != Effects::None,
                                /*is_align_stack=*/false, LLVM::tailcallkind::TailCallKind::None, nullptr, nullptr);
  if (results.size() <= 1) return op->getResults();
  return llvm::map_to_vector(llvm::seq<int64_t>(std::ssize(results)), [&](int64_t i) -> Value {
    return LLVM::ExtractValueOp::create(*this, op.getRes(), ArrayRef(i));
  });
}

Value PtxBuilder::compute(const Twine& opcode, Type result, ValueRange operands) {
  return ptx(opcode + " " + operandList(0, operands.size() + 1) + ";", result, operands, Effects::None).front();
}

std::string PtxBuilder::operandList(size_t first, size_t count) {
  return llvm::join(llvm::map_range(llvm::seq(first, first + count), [](size_t i) { return "$" + std::to_string(i); }),
                    ", ");
}

std::string PtxBuilder::dataOperands(size_t first, size_t count) {
  const std::string list = operandList(first, count);
  return count > 1 ? "{" + list + "}" : list;
}

Value PtxBuilder::threadIndex() { return NVVM::ThreadIdXOp::create(*this, getI32Type()); }

Value PtxBuilder::blockIndex(int64_t axis) {
  return gridRegister<NVVM::BlockIdXOp, NVVM::BlockIdYOp, NVVM::BlockIdZOp>(*this, axis);
}

Value PtxBuilder::blockCount(int64_t axis) {
  return gridRegister<NVVM::GridDimXOp, NVVM::GridDimYOp, NVVM::GridDimZOp>(*this, axis);
}

Value PtxBuilder::shuffleXor(Value value, int64_t laneMask) {
  return shuffle(*this, value, i32(laneMask), NVVM::ShflKind::bfly);
}

Value PtxBuilder::shuffleFrom(Value value, Value lane) { return shuffle(*this, value, lane, NVVM::ShflKind::idx); }

Value PtxBuilder::warpReduce(StringRef operation, Value value) {
  // When ptxas 13.0 turns a short uniform branch into predicated code, it can give a REDUX another branch's predicate.
  // A pmevent keeps the branch, and at the start of a block it holds nothing back.
  if (Block* block = getInsertionBlock();
      isa_and_present<scf::IfOp>(block->getParentOp()) && keptBranches_.insert(block).second) {
    const InsertionGuard guard(*this);
    setInsertionPointToStart(block);
    ptx("pmevent 0;", {}, {}, Effects::Ordered);
  }
  return ptx("redux.sync." + operation + " $0, $1, 0xffffffff;", getI32Type(), value, Effects::Ordered).front();
}

void PtxBuilder::warpBarrier() { NVVM::SyncWarpOp::create(*this, i32(kAllLanes)); }

void PtxBuilder::barrier(Value id, int64_t threads) {
  NVVM::BarrierOp::create(*this, Type(), id, i32(threads), nullptr, Value());
}

Value PtxBuilder::sharedMemory(int64_t offset) {
  return advance(
      LLVM::AddressOfOp::create(*this, LLVM::LLVMPointerType::get(getContext(), kSharedSpace), kSharedSymbol), offset);
}

Value PtxBuilder::advance(Value pointer, fuse::Operand bytes) {
  const Value offset = as(bytes, getI32Type());
  if (matchPattern(offset, m_Zero())) return pointer;
  return LLVM::GEPOp::create(*this, pointer.getType(), getI8Type(), pointer, ValueRange(offset));
}

Value PtxBuilder::load(Type type, Value pointer, int64_t alignment) {
  return LLVM::LoadOp::create(*this, type, pointer, alignment);
}

void PtxBuilder::store(Value value, Value pointer, int64_t alignment) {
  LLVM::StoreOp::create(*this, value, pointer, alignment);
}

SmallVector<Value> PtxBuilder::pack(ValueRange values, int64_t wordBits, int64_t valueBits) {
  const int64_t heldBits = fuse::elementBits(values.front().getType());
  const Type word = getIntegerType(wordBits);
  if (valueBits == 0) valueBits = heldBits;
  SmallVector<Value> words(values);
  if (valueBits == heldBits && valueBits <= wordBits) {
    // Pair by pair, the reverse of `unpack`.
    for (int64_t bits = valueBits; bits < wordBits; bits *= 2) {
      if (words.size() % 2 != 0) words.push_back(as(0, words.front().getType()));
      for (size_t i = 0; i < words.size() / 2; ++i) words[i] = join(*this, words[2 * i], words[2 * i + 1]);
      words.truncate(words.size() / 2);
    }
    return llvm::map_to_vector(words, [&](Value value) { return bitcast(value, word); });
  }
  words.assign(llvm::divideCeil(values.size() * valueBits, wordBits), as(0, word));
  for (int64_t bit = 0; bit < std::ssize(values) * valueBits;) {
    Value piece = bitcast(values[bit / valueBits], getIntegerType(heldBits));
    piece = shiftRightUnsigned(piece, bit % valueBits);
    piece = heldBits > wordBits ? convert(piece, word) : zeroExtend(piece, word);
    words[bit / wordBits] = bitOr(words[bit / wordBits], shiftLeft(piece, bit % wordBits));
    bit += std::min(valueBits - bit % valueBits, wordBits - bit % wordBits);
  }
  return words;
}

SmallVector<Value> PtxBuilder::unpack(ValueRange words, Type type, size_t count, int64_t valueBits) {
  const int64_t heldBits = fuse::elementBits(type);
  const int64_t wordBits = fuse::elementBits(words.front().getType());
  const Type held = getIntegerType(heldBits);
  if (valueBits == 0) valueBits = heldBits;
  SmallVector<Value> values(words);
  if (valueBits == heldBits && valueBits <= wordBits) {
    // Not folded, so that `join` finds the halves as they were cut.
    for (int64_t bits = wordBits / 2; bits >= valueBits; bits /= 2)
      for (const Value whole : std::exchange(values, {})) {
        const Value high = arith::ShRUIOp::create(*this, whole, as(bits, whole.getType()));
        for (const Value half : {whole, high})
          values.push_back(arith::TruncIOp::create(*this, getIntegerType(bits), half));
      }
    values.truncate(count);
  } else {
    values.assign(count, as(0, held));
    for (int64_t bit = 0; bit < std::ssize(values) * valueBits;) {
      Value piece = shiftRightUnsigned(words[bit / wordBits], bit % wordBits);
      piece = wordBits > heldBits ? convert(piece, held) : zeroExtend(piece, held);
      values[bit / valueBits] = bitOr(values[bit / valueBits], shiftLeft(piece, bit % valueBits));
      bit += std::min(valueBits - bit % valueBits, wordBits - bit % wordBits);
    }
    if (valueBits < heldBits)
      for (Value& value : values) value = bitAnd(value, llvm::maxUIntN(valueBits));
  }
  return llvm::map_to_vector(values, [&](Value value) { return bitcast(value, type); });
}

}  // namespace warpsmith
