// mma.sync with f32 accumulators, plain and block-scaled.
#include "runtime/simulator/instructions/fragments.h"
#include "runtime/simulator/numerics/nibbles.h"

namespace warpsmith::sim {
namespace {

constexpr int kRows = RowBlock::kRows;
constexpr int kColumns = 8;

struct Fragments {
  std::vector<Register> d, a, b, c;

  explicit Fragments(Decoder& decoder)
      : d(decoder.destinations(4, 32)),
        a(decoder.sources(4, bitsType(32))),
        b(decoder.sources(2, bitsType(32))),
        c(decoder.sources(4, bitsType(32))) {}

  /// Runs `update(column, line of B, sums)` on each column. D is written last, since it may be any of the others.
  template <class Update>
  void forEachColumn(Warp& warp, Update update) const {
    std::array<RowBlock::Sums, kColumns> sums;
    for (int column = 0; column < kColumns; ++column) {
      forColumn(warp, c, column, [&](int row, uint32_t word) { sums[column][row] = std::bit_cast<float>(word); });
      update(column, lineOfQuad(warp, column, b[0], b[1]), sums[column]);
    }
    for (int column = 0; column < kColumns; ++column) {
      forColumn(warp, d, column, [&](int row, uint32_t& word) { word = std::bit_cast<uint32_t>(sums[column][row]); });
    }
  }
};

/// The scale bytes of A or B, and the selectors that say where they are.
class Scales {
 public:
  Scales(Decoder& d, int count, bool ofRows)
      : count_(count), ofRows_(ofRows), data_(d.source(32)), selectors_(d.sources(2, bitsType(16))) {}

  /// The first byte is that of the first block along k.
  uint32_t of(Warp& warp, int line) const {
    const int quad = 4 * (line % 8);
    const uint16_t byte = warp[selectors_[0]][quad], thread = warp[selectors_[1]][quad];
    if (byte >= 4 || byte % count_ != 0 || thread >= (ofRows_ ? 2 : 4)) {
      misuse("the scale selector {", byte, ", ", thread, "} of ", ofRows_ ? "A" : "B", " is not valid");
    }
    return warp[data_][quad + (ofRows_ ? 2 * thread + line / 8 : thread)] >> 8 * byte;
  }

 private:
  int count_;
  bool ofRows_;
  Register data_;
  std::vector<Register> selectors_;
};

/// How a generation of tensor cores adds, and in how many steps along k.
std::pair<Precision, int> arithmeticOf(const Target& target, bool bytes) {
  if (target.sm >= 90) return {kFullPrecision, 1};
  return {bytes ? kFp8Precision : Precision{24, 23}, 2};
}

Operation decodeElementwiseScaled(Decoder& d, const Type& typeA, const Type& typeB, bool scaled) {
  const Fragments fragments(d);
  std::optional<Scales> scalesA, scalesB;
  if (scaled) {
    scalesA.emplace(d, 1, true);
    scalesB.emplace(d, 1, false);
  }
  const auto arithmetic = arithmeticOf(d.target(), typeA.bits != 16);
  return [=, formatA = LineFormat(typeA), formatB = LineFormat(typeB)](Warp& warp, Mask mask) {
    if (!warp.converge(mask)) return;
    LineFormat::Factors factors;
    const auto decode = [&](const LineFormat& format, const Line& line, const std::optional<Scales>& scales,
                            int index) {
      format.decode(line, factors);
      if (!scales) return;
      const float scale = decodeUe8m0(scales->of(warp, index));
      for (Factor& factor : factors) factor = factor.times(scale);
    };
    RowBlock rows;
    for (int row = 0; row < kRows; ++row) {
      decode(formatA, rowOfA(warp, fragments.a, row), scalesA, row);
      rows.set(row, std::span(factors).first(formatA.depth()));
    }
    fragments.forEachColumn(warp, [&](int column, const Line& line, RowBlock::Sums& sums) {
      decode(formatB, line, scalesB, column);
      const int step = formatB.depth() / arithmetic.second;
      for (int k = 0; k < formatB.depth(); k += step)
        rows.multiplyAdd(k, {&factors[k], static_cast<size_t>(step)}, arithmetic.first, sums);
    });
  };
}

// Hopper's mma has no FP8. ptxas widens the low and the high two bytes of each register to f16, multiplies them in two
// steps from zero, and adds C last.
Operation decodeThroughHalves(Decoder& d, const Type& typeA, const Type& typeB) {
  constexpr size_t kStep = kDepthBytes / 2;
  return [fragments = Fragments(d), &typeA, &typeB](Warp& warp, Mask mask) {
    if (!warp.converge(mask)) return;
    const auto widen = [](const Type& type, const Line& line) {
      LineFormat::Factors factors;
      for (size_t k = 0; k < line.size(); ++k) {
        factors[k % 4 / 2 * kStep + k / 4 * 2 + k % 2] = Factor::of(type.format->decode(line[k]), kF16.minExponent());
      }
      return factors;
    };
    RowBlock rows;
    for (int row = 0; row < kRows; ++row) rows.set(row, widen(typeA, rowOfA(warp, fragments.a, row)));
    fragments.forEachColumn(warp, [&](int, const Line& line, RowBlock::Sums& sums) {
      const LineFormat::Factors column = widen(typeB, line);
      RowBlock::Sums products{};
      for (const size_t k : {size_t{0}, kStep}) rows.multiplyAdd(k, {&column[k], kStep}, kFullPrecision, products);
      for (int row = 0; row < kRows; ++row) sums[row] = kF32.decode(kF32.encode(sums[row] + products[row]));
    });
  };
}

Operation decodeNibbles(Decoder& d, bool mayUseUe4m3) {
  const std::string_view vector = d.takeAny({"scale_vec::2X", "scale_vec::4X"});
  if (mayUseUe4m3 && vector.empty()) refusePtx("it needs .scale_vec::2X or .scale_vec::4X");
  const bool powersOfTwo = !mayUseUe4m3 || vector == "scale_vec::2X";
  if (!mayUseUe4m3 && vector == "scale_vec::4X") refusePtx(".kind::mxf4 has only .scale_vec::2X");
  d.takeOne({powersOfTwo ? "ue8m0" : "ue4m3"});
  const int count = powersOfTwo ? 2 : 4;
  const Fragments fragments(d);
  const Scales scalesA(d, count, true);
  const Scales scalesB(d, count, false);
  return [=](Warp& warp, Mask mask) {
    if (!warp.converge(mask)) return;
    NibbleBlock rows;
    for (int row = 0; row < kRows; ++row)
      rows.set(row, {rowOfA(warp, fragments.a, row), scalesA.of(warp, row), count, powersOfTwo});
    fragments.forEachColumn(warp, [&](int column, const Line& line, RowBlock::Sums& sums) {
      rows.multiplyAdd({line, scalesB.of(warp, column), count, powersOfTwo}, sums);
    });
  };
}

const Type& takeElementType(Decoder& d, std::string_view kind) {
  if (kind.empty()) return d.takeType({"f16", "bf16", "e4m3", "e5m2"});
  return kind.ends_with("f8f6f4") ? d.takeType({"e4m3", "e5m2", "e3m2", "e2m3", "e2m1"}) : d.takeType({"e2m1"});
}

Operation decodeMma(Decoder& d) {
  for (const std::string_view modifier : {"sync", "aligned", "row", "col"}) d.takeOne({modifier});
  const std::string_view kind = d.takeAny({"kind::f8f6f4", "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"});
  const bool scaled = kind.starts_with("kind::mx");
  const bool nibbles = kind.starts_with("kind::mxf4");
  if (!kind.empty()) d.requireSpecificSm(120, 121);
  if (scaled) d.takeOne({"block_scale"});
  d.takeType({"f32"});
  const Type& typeA = takeElementType(d, kind);
  const Type& typeB = takeElementType(d, kind);
  d.takeType({"f32"});
  if ((typeA.bits == 16 || typeB.bits == 16) && &typeA != &typeB) refusePtx("A and B must have the same type");
  if (typeA.bits != 16) d.requireSm(89);
  const int depth = nibbles ? 64 : typeA.bits == 16 ? 16 : 32;
  const Shape shape = takeShape(d);
  if (shape.m != kRows || shape.n != kColumns || shape.k != depth)
    refusePtx("the simulator has only .m16n8k", depth, " for these types");
  if (nibbles) return decodeNibbles(d, kind == "kind::mxf4nvf4");
  if (typeA.bits != 16 && d.target().sm == 90) return decodeThroughHalves(d, typeA, typeB);
  if (scaled) {
    d.take("scale_vec::1X");
    d.takeOne({"ue8m0"});
  }
  return decodeElementwiseScaled(d, typeA, typeB, scaled);
}

}  // namespace

void addMma(InstructionSet& set) { set.any["mma"] = decodeMma; }

}  // namespace warpsmith::sim
