// tcgen05.mma, dense, with f32 accumulators. The whole product is computed when it is issued.
#include "runtime/simulator/instructions/tcgen05.h"
#include "runtime/simulator/instructions/tcgen05_descriptor.h"
#include "runtime/simulator/numerics/nibbles.h"

namespace warpsmith::sim {
namespace {

constexpr uint32_t kBand = TensorMemory::kBand, kQuarter = TensorMemory::kQuarter;
static_assert(kBand == RowBlock::kRows);

/// A row of A or a column of B. Its scales are in the low bytes.
struct ScaledLine {
  Line bytes;
  uint32_t scales = 0;
};

/// Sixteen rows of a block's part of D, and the lanes that hold them.
struct Band {
  uint32_t lane;
  uint32_t firstRow;
  uint32_t firstColumn;
};

/// The ISA's data path layouts A, B, D and F.
struct DataPath {
  DataPath(const InstructionDescriptor& shape, uint32_t ctaGroup, uint32_t firstLane)
      : rows(shape.m / ctaGroup), columns(rows == 64 && ctaGroup == 2 ? shape.n / 2 : shape.n) {
    const bool halfUsed = shape.m == 64;
    if (firstLane != 0 && !(halfUsed && firstLane == kBand)) misuse("D cannot start at lane ", firstLane);
    for (uint32_t lane = firstLane; lane < TensorMemory::kLanes; lane += halfUsed ? kQuarter : kBand) {
      bands.push_back(halfUsed ? Band{lane, lane / kQuarter * kBand, 0}
                               : Band{lane, lane % rows, lane / rows * columns});
    }
  }

  /// Of D in each block, and in each lane.
  uint32_t rows, columns;
  std::vector<Band> bands;
};

/// The arithmetic of the kinds whose elements take a byte or two.
class ElementArithmetic {
 public:
  using Rows = RowBlock;
  using Decoded = LineFormat::Factors;

  ElementArithmetic(const MmaKind& kind, const InstructionDescriptor& descriptor)
      : formats_{LineFormat(*descriptor.a.type), LineFormat(*descriptor.b.type)},
        depth_(formats_[0].depth()),
        scaled_(kind.scales != 0),
        negates_(descriptor.a.negated != descriptor.b.negated) {}

  void setRow(Rows& rows, int row, const ScaledLine& line) const {
    Decoded factors = decode(formats_[0], line);
    for (size_t k = 0; negates_ && k < depth_; ++k) factors[k].value = -factors[k].value;
    rows.set(row, std::span(factors).first(depth_));
  }
  Decoded column(const ScaledLine& line) const { return decode(formats_[1], line); }
  void multiplyAdd(const Rows& rows, const Decoded& column, RowBlock::Sums& sums) const {
    rows.multiplyAdd(0, std::span(column).first(depth_), kFullPrecision, sums);
  }

 private:
  Decoded decode(const LineFormat& format, const ScaledLine& line) const {
    Decoded factors{};
    format.decode(line.bytes, factors);
    if (!scaled_) return factors;
    const float scale = decodeUe8m0(line.scales);
    for (Factor& factor : factors) factor = factor.times(scale);
    return factors;
  }

  std::array<LineFormat, 2> formats_;
  size_t depth_;
  bool scaled_, negates_;
};

class NibbleArithmetic {
 public:
  using Rows = NibbleBlock;
  using Decoded = NibbleLine;

  NibbleArithmetic(const MmaKind& kind, const InstructionDescriptor& descriptor)
      : scales_(static_cast<int>(kind.scales)),
        powersOfTwo_(descriptor.scalesArePowersOfTwo),
        negates_(descriptor.a.negated != descriptor.b.negated) {}

  void setRow(Rows& rows, int row, const ScaledLine& line) const {
    Decoded decoded = column(line);
    for (Addend& scale : decoded.scales) scale.value = negates_ ? -scale.value : scale.value;
    rows.set(row, decoded);
  }
  Decoded column(const ScaledLine& line) const { return {line.bytes, line.scales, scales_, powersOfTwo_}; }
  static void multiplyAdd(const Rows& rows, const Decoded& column, RowBlock::Sums& sums) {
    rows.multiplyAdd(column, sums);
  }

 private:
  int scales_;
  bool powersOfTwo_, negates_;
};

struct MmaOperands {
  MmaKind kind;
  Address d;
  /// A descriptor, or with `aInTensorMemory` an address.
  Address a;
  bool aInTensorMemory = false;
  Register b, instruction;
  Address scalesOfA, scalesOfB;
  /// A bit for each lane of each block. May be empty.
  std::vector<Register> disabledLanes;
  Predicate adds;
};

/// One thread's issue of the instruction.
class Multiply {
 public:
  Multiply(const MmaOperands& operands, Warp& warp, int thread)
      : operands_(operands),
        kind_(operands.kind),
        warp_(warp),
        thread_(thread),
        blocks_(blocksOfGroup(warp, kind_.ctaGroup)),
        descriptor_(warp[operands.instruction][thread], kind_),
        d_(addressOf(operands.d)),
        path_(descriptor_, kind_.ctaGroup, d_.lane),
        effect_(warp.order.issueOnTensorCore(Effect::Kind::Mma, thread,
                                             d_.column << 20 | descriptor_.m << 10 | descriptor_.n)) {}

  template <class Arithmetic>
  void run() const {
    const Arithmetic arithmetic(kind_, descriptor_);
    std::vector<ScaledLine> b;
    for (Block* block : blocks_) {
      readShared(*block, warp_.get(operands_.b, thread_), descriptor_.b, descriptor_.n / kind_.ctaGroup, b);
    }
    std::vector<typename Arithmetic::Decoded> columns(b.size());
    typename Arithmetic::Rows rows;
    const bool adds = holds(warp_.test(operands_.adds), thread_);
    for (Block* block : blocks_) {
      const std::vector<ScaledLine> a = readA(*block);
      readScales(*block, operands_.scalesOfB, descriptor_.b, path_.columns, b);
      std::ranges::transform(b, columns.begin(), [&](const ScaledLine& line) { return arithmetic.column(line); });
      for (const Band& band : path_.bands) {
        for (int row = 0; row < RowBlock::kRows; ++row) arithmetic.setRow(rows, row, a[band.firstRow + row]);
        TensorMemory::Column* d =
            block->tensorMemory.write({band.lane, d_.column}, kBand, path_.columns, warp_.order, effect_);
        const Mask enabled = enabledRows(*block, band);
        for (uint32_t column = 0; column < path_.columns; ++column) {
          uint32_t* cells = &d[column][band.lane];
          RowBlock::Sums sums{};
          if (adds) std::memcpy(&sums, cells, sizeof sums);
          arithmetic.multiplyAdd(rows, columns[band.firstColumn + column], sums);
          for (int row = 0; row < RowBlock::kRows; ++row) {
            cells[row] = (enabled & kLaneBits[row]) != 0 ? std::bit_cast<uint32_t>(sums[row]) : cells[row];
          }
        }
      }
    }
  }

 private:
  TensorAddress addressOf(const Address& operand) const { return TensorAddress::of(warp_.get(operand, thread_)); }

  Mask enabledRows(const Block& block, const Band& band) const {
    if (operands_.disabledLanes.empty()) return kAllLanes;
    const Register word = operands_.disabledLanes[block.rank % kind_.ctaGroup * 4 + band.lane / kQuarter];
    return ~warp_[word][thread_] >> band.lane % kQuarter;
  }

  /// Appends `count` lines.
  void readShared(Block& block, uint64_t descriptor, const InstructionDescriptor::Operand& operand, uint32_t count,
                  std::vector<ScaledLine>& lines) const {
    const SharedMatrix matrix = matrixOfDescriptor(descriptor);
    const int bits = kind_.hasNibbles() ? 8 : operand.type->format->bits();
    const auto fetch = [&](SharedSpan chunk, bool first) -> const uint8_t* {
      return first ? readOperand(warp_, effect_, block, chunk) : block.shared.at(chunk);
    };
    for (uint32_t i = 0; i < count; ++i) {
      lines.push_back({operand.mnMajor ? matrix.mnMajorLine(i, bits / 8, fetch)
                                       : withByteForEachElement(matrix.kMajorLine(i, fetch), bits)});
    }
  }

  std::vector<ScaledLine> readA(Block& block) const {
    std::vector<ScaledLine> rows;
    if (operands_.aInTensorMemory) {
      rows = readTensorMemory(block);
    } else {
      readShared(block, warp_.get(operands_.a, thread_), descriptor_.a, path_.rows, rows);
    }
    readScales(block, operands_.scalesOfA, descriptor_.a, path_.rows, rows);
    return rows;
  }

  /// A row of A is in the lane of its row of D, or in both.
  std::vector<ScaledLine> readTensorMemory(Block& block) const {
    constexpr uint32_t kWords = kDepthBytes / 4;
    const TensorAddress a = addressOf(operands_.a);
    if (a.lane != d_.lane) misuse("A starts at lane ", a.lane, " of tensor memory, but D at lane ", d_.lane);
    if (descriptor_.a.mnMajor) misuse("A cannot be transposed in tensor memory");
    std::vector<ScaledLine> rows(path_.rows);
    for (const Band& band : path_.bands) {
      const TensorMemory::Column* from =
          block.tensorMemory.read({band.lane, a.column}, kBand, kWords, warp_.order, effect_);
      for (uint32_t row = 0; row < kBand; ++row) {
        Line line;
        for (size_t i = 0; i < kWords; ++i) std::memcpy(&line[4 * i], &from[i][band.lane + row], 4);
        Line& kept = rows[band.firstRow + row].bytes;
        if (band.firstColumn != 0 && line != kept)
          misuse("the two copies of row ", band.firstRow + row, " of A differ");
        kept = line;
      }
    }
    return rows;
  }

  /// The lines are in parts of `partSize`, which divide the quarters of tensor memory among them. Line i of a part has
  /// its scales in column i / 32, and in lane i % 32 of each of those quarters.
  void readScales(Block& block, const Address& address, const InstructionDescriptor::Operand& operand,
                  uint32_t partSize, std::vector<ScaledLine>& lines) const {
    if (kind_.scales == 0) return;
    // CUTLASS leaves the number of the scale byte in the top two bits.
    const TensorAddress corner = TensorAddress::of(warp_.get(address, thread_) & lowBits(30));
    const TensorMemory::Column* from = block.tensorMemory.read(
        corner, TensorMemory::kLanes, roundUp(partSize, kQuarter) / kQuarter, warp_.order, effect_);
    const uint32_t lanesOfPart = TensorMemory::kLanes * partSize / lines.size();
    for (uint32_t line = 0; line < lines.size(); ++line) {
      const uint32_t index = line % partSize, first = line / partSize * lanesOfPart + index % kQuarter;
      const auto scalesIn = [&](uint32_t lane) {
        return from[index / kQuarter][lane] >> 8 * operand.scaleByte & lowBits(8 * kind_.scales);
      };
      lines[line].scales = scalesIn(first);
      for (uint32_t lane = first + kQuarter; lane < first + lanesOfPart; lane += kQuarter) {
        if (scalesIn(lane) == lines[line].scales) continue;
        misuse("lanes ", first, " and ", lane, " of column ", corner.column + index / kQuarter,
               " hold different scales, but each quarter of tensor memory needs a copy");
      }
    }
  }

  const MmaOperands& operands_;
  const MmaKind& kind_;
  Warp& warp_;
  int thread_;
  std::vector<Block*> blocks_;
  InstructionDescriptor descriptor_;
  TensorAddress d_;
  DataPath path_;
  Effect effect_;
};

MmaKind takeKind(Decoder& d) {
  const Decoder::Names names = {"kind::f16", "kind::f8f6f4", "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"};
  MmaKind kind{static_cast<MmaKind::Family>(std::ranges::find(names, d.takeOne(names)) - names.begin()),
               takeCtaGroup(d)};
  if (kind.family < MmaKind::MxF8F6F4) return kind;
  d.takeOne({"block_scale"});
  if (kind.family == MmaKind::MxF4NvF4) {
    const std::string_view size = d.takeOne({"scale_vec::2X", "block32", "scale_vec::4X", "block16"});
    kind.scales = size == "scale_vec::4X" || size == "block16" ? 4 : 2;
  } else {
    kind.scales = kind.hasNibbles() ? 2 : 1;
    d.takeAny({kind.hasNibbles() ? "scale_vec::2X" : "scale_vec::1X", "block32"});
  }
  return kind;
}

}  // namespace

Operation decodeTensorMma(Decoder& d) {
  MmaOperands operands{takeKind(d), d.address(Space::Generic)};
  // The collector only permits reuse, so it changes no result.
  d.takeAny({"collector::a::discard", "collector::a::fill", "collector::a::use", "collector::a::lastuse"});
  operands.aInTensorMemory = d.peek().kind == Operand::Kind::Address;
  operands.a = operands.aInTensorMemory ? d.address(Space::Generic) : Address{d.source(64)};
  operands.b = d.source(64);
  operands.instruction = d.source(32);
  if (operands.kind.scales != 0) {
    operands.scalesOfA = d.address(Space::Generic);
    operands.scalesOfB = d.address(Space::Generic);
  } else if (d.peek().kind == Operand::Kind::Vector) {
    operands.disabledLanes = d.sources(size_t{4} * operands.kind.ctaGroup, bitsType(32));
  }
  operands.adds = d.predicate();
  return [operands](Warp& warp, Mask mask) {
    for (const int thread : LanesOf(mask)) {
      const Multiply multiply(operands, warp, thread);
      operands.kind.hasNibbles() ? multiply.run<NibbleArithmetic>() : multiply.run<ElementArithmetic>();
    }
  };
}

}  // namespace warpsmith::sim
