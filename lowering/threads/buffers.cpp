// tile.read and tile.write. Fragments of the tensor cores move as whole matrices; anything else
// element by element, with alignments that let LLVM join neighbours.
//
// An element's place is that of its thread combined with that of its register. A layout's digits never carry into each
// other, so the two add, except in the bits that a swizzle scrambles, where they are XORed.
#include <numeric>

#include "llvm/Support/FormatVariadic.h"
#include "lowering/threads/pipeline.h"

namespace warpsmith {
namespace {

using tile::Axis;
using tile::Coordinates;
using tile::Factor;

constexpr int64_t kChunkBytes = 16;
constexpr int64_t kMatrixRows = 8;

/// The address bits that a swizzle XORs with those three places higher.
int64_t scrambledBits(tile::BufferType type) { return type.getSwizzle() == 0 ? 0 : type.getSwizzle() - kChunkBytes; }

bool startsWith(const tile::Layout& layout, ArrayRef<Factor> factors) {
  const tile::Layout start(factors);
  return layout.factors().take_front(start.factors().size()) == start.factors();
}

/// Whether each group of `count` matrices lies as the first does, which is a parallelogram if there are four.
bool fallsIntoGroups(ArrayRef<Coordinates> corners, size_t count) {
  if (corners.size() % count != 0) return false;
  for (size_t i = 0; i < corners.size(); ++i)
    for (const int64_t dim : {0, 1}) {
      int64_t expected = corners[i - i % count][dim];
      for (size_t bit = 1; bit < count; bit *= 2)
        if ((i & bit) != 0) expected += corners[bit][dim] - corners[0][dim];
      if (corners[i][dim] != expected) return false;
    }
  return true;
}

std::string matrixInstruction(StringRef name, int64_t count, bool transposed) {
  return llvm::formatv("{0}.sync.aligned.m8n8.x{1}{2}.shared.b16 ", name, count, transposed ? ".trans" : "");
}

LogicalResult emitRead(ThreadEmitter& e, tile::ReadOp op) {
  const tile::BufferType type = op.getBuffer().getType();
  Value base = e.scalarOf(op.getBuffer());
  if (op.getShift()) base = e.advance(base, e.mul(e.scalarOf(op.getShift()), type.elementBytes()));
  BufferAccess access(e, type, base, tile::layoutOf(op), op.getRepeat());
  if (op.getDown()) access.moveDown(e.scalarOf(op.getDown()));
  e.bind(op, access.read(matrixOffsets(op, op.getOrigin()), /*isBaseAligned=*/!op.getShift()));
  return success();
}

/// Each thread packs its neighbouring codes, and stores up to 16 bytes at a time.
void writeCodes(ThreadEmitter& e, tile::WriteOp op, BufferAccess& access) {
  const tile::Layout layout = tile::layoutOf(op.getValue());
  const int64_t bits = fuse::elementBits(op.getValue().getType());
  const int64_t elementBits = 8 * op.getBuffer().getType().elementBytes();
  const int64_t words = std::gcd(layout.run(1) * bits / 32, kChunkBytes / 4);
  const int64_t together = std::lcm(bits, 32 * words) / bits;
  const std::string text =
      words == 1 ? "st.shared.b32 [$0], $1;"
                 : llvm::formatv("st.shared.v{0}.b32 [$0], {{{1}};", words, PtxBuilder::operandList(1, words)).str();
  const Registers values = e.registersOf(op.getValue());
  const Value first = e.divUnsigned(e.mul(e.threadOffset(layout, 1), bits), elementBits);
  const bool isPadded = fuse::shapeOf(op.getValue()).back() * bits != op.getBuffer().getType().columns() * elementBits;
  const auto padded = [&](Value word) {
    const int64_t inChunk = kChunkBytes * bits / 32;
    return isPadded ? e.add(e.mul(e.divUnsigned(word, inChunk), kChunkBytes / 4), e.remUnsigned(word, inChunk)) : word;
  };
  for (auto [offset, isElement] : llvm::zip(layout.registerOffsets(2), e.elementPredicates(op.getValue()))) {
    if (offset[1] % together != 0) continue;
    Registers codes;
    for (int64_t i = 0; i < together; ++i) codes.push_back(values[*layout.registerAt({offset[0], offset[1] + i})]);
    const Registers packed = e.pack(codes, 32, bits);
    const Coordinates at = {op.getOrigin()[0] + offset[0], offset[1]};
    emitIf(e, isElement, [&] {
      for (int64_t word = 0; word < std::ssize(packed); word += words) {
        Registers operands = {access.pointerTo(at[0], padded(e.add(first, (at[1] * bits + 32 * word) / elementBits)))};
        llvm::append_range(operands, ArrayRef(packed).slice(word, words));
        e.ptx(text, {}, operands, Effects::Memory);
      }
    });
  }
}

LogicalResult emitWrite(ThreadEmitter& e, tile::WriteOp op) {
  const Value value = op.getValue();
  const tile::Layout layout = tile::layoutOf(value);
  BufferAccess access(e, op.getBuffer().getType(), e.scalarOf(op.getBuffer()), layout);
  if (op.getDown()) access.moveDown(e.scalarOf(op.getDown()));
  emitIf(e, isa<ShapedType>(value.getType()) ? e.holdsFirstCopy(layout) : e.equal(e.team().thread, 0), [&] {
    if (fuse::isNarrowFloat(value.getType()) && !access.takesMatrices(matrixOffsets(value, op.getOrigin())))
      return writeCodes(e, op, access);
    access.write(matrixOffsets(value, op.getOrigin()), e.registersOf(value), e.elementPredicates(value));
  });
  return success();
}

}  // namespace

SmallVector<Coordinates> matrixOffsets(Value tile, ArrayRef<int64_t> origin) {
  return llvm::map_to_vector(tile::layoutOf(tile).registerOffsets(2), [&](const Coordinates& offset) {
    return Coordinates{offset[0] + origin[0], offset[1] + origin[1]};
  });
}

BufferAccess::BufferAccess(ThreadEmitter& emitter, tile::BufferType type, Value base, const tile::Layout& layout,
                           ArrayRef<int64_t> repeat)
    : emitter_(&emitter), type_(type), base_(base), layout_(layout), repeat_(repeat) {}

Value BufferAccess::threadOffset(int64_t dim, bool warpsOnly) {
  ThreadEmitter& e = *emitter_;
  const Value first = dim == 0 && down_ ? down_ : e.i32(0);
  if (layout_.largestThreadOffset(dim) < repeat_[dim]) return first;
  const Value thread = warpsOnly ? e.bitAnd(e.team().thread, -tile::kLanes) : Value();
  const Value offset = e.divUnsigned(e.threadOffset(layout_, dim, thread), repeat_[dim]);
  const int64_t size = type_.getContents().getDimSize(dim);
  return e.add(layout_.largestThreadOffset(dim) / repeat_[dim] < size ? offset : e.remUnsigned(offset, size), first);
}

Value placeInScaleBlocks(ThreadEmitter& e, tile::BufferType type, Value row, Value column) {
  const Value inBlock = e.remUnsigned(row, tile::kScaleBlockRows);
  const Value word = e.add(e.mul(e.remUnsigned(inBlock, tile::kLanes), 4), e.divUnsigned(inBlock, tile::kLanes));
  return e.mul(e.add(e.add(e.mul(column, type.scaleRows()), e.sub(row, inBlock)), word), type.elementBytes());
}

Value BufferAccess::place(Value row, Value column) {
  ThreadEmitter& e = *emitter_;
  if (type_.getArrangement() == tile::Arrangement::ScaleBlocks) return placeInScaleBlocks(e, type_, row, column);
  const Value byte = e.mul(column, type_.elementBytes());
  const Value rowStart = e.mul(row, type_.panelBytes());
  if (type_.getSwizzle() == 0) return e.add(rowStart, byte);
  const Value plain = e.add(rowStart, e.remUnsigned(byte, type_.panelBytes()));
  const Value panel = e.mul(e.divUnsigned(byte, type_.panelBytes()), type_.rows() * type_.panelBytes());
  return e.add(panel, e.bitXor(plain, e.bitAnd(e.shiftRightUnsigned(plain, 3), scrambledBits(type_))));
}

Value BufferAccess::address(Value threadPlace, ArrayRef<int64_t> offset) {
  ThreadEmitter& e = *emitter_;
  const Value own = place(e.i32(offset[0] / repeat_[0]), e.i32(offset[1] / repeat_[1]));
  const Value scrambled = e.bitXor(threadPlace, e.bitAnd(own, scrambledBits(type_)));
  return e.advance(e.advance(base_, scrambled), e.bitAnd(own, ~scrambledBits(type_)));
}

Value BufferAccess::pointerTo(int64_t row, Value column) {
  return emitter_->advance(base_, place(emitter_->add(threadOffset(0, false), row), column));
}

int64_t BufferAccess::alignment(ArrayRef<int64_t> offset) {
  if (type_.getArrangement() == tile::Arrangement::ScaleBlocks) {
    const bool staysInChunk = !down_ && layout_.largestThreadOffset(0) < tile::kLanes;
    return std::gcd(kChunkBytes, (staysInChunk ? offset[0] / tile::kLanes : 1) * type_.elementBytes());
  }
  const std::array<int64_t, 2> strides = {type_.panelBytes(), type_.elementBytes()};
  int64_t bytes = std::gcd(kChunkBytes, offset[0] / repeat_[0] * strides[0] + offset[1] / repeat_[1] * strides[1]);
  if (down_) bytes = std::gcd(bytes, strides[0]);
  for (const tile::Digit& digit : layout_.threadDigits())
    if (digit.dim != Factor::kCopy && digit.dimStride * digit.size > repeat_[digit.dim])
      bytes = std::gcd(bytes, std::max<int64_t>(digit.dimStride / repeat_[digit.dim], 1) * strides.at(digit.dim));
  return bytes;
}

bool BufferAccess::takesMatrices(ArrayRef<Coordinates> offsets) {
  return emitter_->target().hasClusters() && type_.elementBytes() == 1 && findMatrices(offsets).count > 0;
}

BufferAccess::Matrices BufferAccess::findMatrices(ArrayRef<Coordinates> offsets) {
  ThreadEmitter& e = *emitter_;
  const int64_t inWord = 4 / type_.elementBytes();
  if (type_.panelBytes() % kChunkBytes != 0 || (type_.getSwizzle() == 0 && inWord != 2) || inWord < 1 ||
      repeat_[0] * repeat_[1] != 1)
    return {};
  auto holdsMatrices = [&](int64_t along) {
    return startsWith(layout_,
                      {{Axis::Register, inWord, along}, {Axis::Lane, 4, along}, {Axis::Lane, kMatrixRows, 1 - along}});
  };
  Matrices matrices{.count = 4, .transposed = inWord == 2 && holdsMatrices(0)};
  if (!matrices.transposed && !holdsMatrices(1)) return {};

  SmallVector<Coordinates> corners;
  for (size_t i = 0; i < offsets.size(); i += inWord) corners.push_back(offsets[i]);
  while (!fallsIntoGroups(corners, matrices.count)) matrices.count /= 2;
  // Lane l points at row l % 8 of matrix l / 8.
  std::array<Value, 2> at = {e.add(threadOffset(0, true), e.remUnsigned(e.lane(), kMatrixRows)), threadOffset(1, true)};
  for (int64_t bit = 1; bit < matrices.count; bit *= 2)
    for (const int64_t dim : {0, 1})
      at.at(dim) = e.add(at.at(dim), e.mul(e.remUnsigned(e.divUnsigned(e.lane(), kMatrixRows * bit), 2),
                                           corners[bit][dim] - corners[0][dim]));
  matrices.lanePlace = place(at[0], at[1]);
  return matrices;
}

Registers BufferAccess::read(ArrayRef<Coordinates> offsets, bool isBaseAligned) {
  ThreadEmitter& e = *emitter_;
  const Type type = e.registerType(type_.getContents());
  Registers values;
  if (const Matrices matrices = type_.getSwizzle() != 0 ? findMatrices(offsets) : Matrices(); matrices.count > 0) {
    const size_t count = matrices.count;
    const size_t elements = count * 4 / type_.elementBytes();
    const std::string text = matrixInstruction("ldmatrix", matrices.count, matrices.transposed) + "{" +
                             PtxBuilder::operandList(0, count) + "}, [$" + std::to_string(count) + "];";
    for (size_t i = 0; i < offsets.size(); i += elements)
      values.append(e.unpack(e.ptx(text, SmallVector<Type>(count, e.getI32Type()),
                                   address(matrices.lanePlace, offsets[i]), Effects::Memory),
                             type, elements));
    return values;
  }
  const Value own = place(threadOffset(0, false), threadOffset(1, false));
  DenseMap<std::pair<int64_t, int64_t>, Value> loaded;
  for (const Coordinates& offset : offsets) {
    Value& value = loaded[{offset[0] / repeat_[0], offset[1] / repeat_[1]}];
    if (!value) value = e.load(type, address(own, offset), isBaseAligned ? alignment(offset) : type_.elementBytes());
    values.push_back(value);
  }
  return values;
}

void BufferAccess::write(ArrayRef<Coordinates> offsets, ArrayRef<Value> values, ArrayRef<Value> predicates) {
  ThreadEmitter& e = *emitter_;
  // stmatrix came with clusters.
  const bool whole = e.target().hasClusters() && llvm::none_of(predicates, [](Value predicate) { return predicate; });
  if (const Matrices matrices = whole ? findMatrices(offsets) : Matrices(); matrices.count > 0) {
    const size_t elements = matrices.count * 4 / type_.elementBytes();
    const std::string text = matrixInstruction("stmatrix", matrices.count, matrices.transposed) + "[$0], {" +
                             PtxBuilder::operandList(1, matrices.count) + "};";
    for (size_t i = 0; i < offsets.size(); i += elements) {
      Registers operands = {address(matrices.lanePlace, offsets[i])};
      operands.append(e.pack(values.slice(i, elements), 32));
      e.ptx(text, {}, operands, Effects::Memory);
    }
    return;
  }
  const Value own = place(threadOffset(0, false), threadOffset(1, false));
  for (size_t i = 0; i < offsets.size(); ++i)
    emitIf(e, whole ? Value() : predicates[i],
           [&] { e.store(values[i], address(own, offsets[i]), alignment(offsets[i])); });
}

void addBufferRules(ThreadEmitter& emitter) {
  emitter.addRule(emitRead);
  emitter.addRule(emitWrite);
}

}  // namespace warpsmith
