// wgmma. Each warp computes its 16 rows when it issues the instruction. The results stay unreadable, and the operands
// in shared memory unwritable, until the warpgroup has waited.
#include <algorithm>

#include "runtime/simulator/instructions/shared_matrix.h"
#include "runtime/simulator/machine/machine.h"

namespace warpsmith::sim {
namespace {

constexpr size_t kMostChunksInFlight = 1 << 22;

bool converge(Warp& warp, Mask mask) {
  if (warp.live != kAllLanes || warp.index / kWarpsInGroup >= warp.block.warps.size() / kWarpsInGroup) {
    misuse("it needs a whole warpgroup of 128 threads");
  }
  return warp.converge(mask);
}

/// A matrix in shared memory, which stays unwritable until the wgmma has been waited for.
class SharedOperand {
 public:
  SharedOperand(Warp& warp, Register descriptor, bool transposed)
      : warp_(warp), matrix_(matrixOf(warp.lanes<uint64_t>(descriptor))), transposed_(transposed) {}

  Line line(uint32_t index) const {
    const auto fetch = [this](SharedSpan chunk, bool hold) {
      if (hold) {
        warp_.block.shared.beginAsyncRead(chunk, warp_.index);
        warp_.block.wgmmaReads[warp_.index / kWarpsInGroup].push_back({warp_.wgmmaCommitted + 1, chunk});
      }
      return warp_.block.shared.at(chunk);
    };
    return transposed_ ? matrix_.mnMajorLine(index, 2, fetch) : matrix_.kMajorLine(index, fetch);
  }

 private:
  static SharedMatrix matrixOf(const Lanes<uint64_t>& descriptors) {
    const uint64_t bits = descriptors[0];
    if (std::ranges::count(descriptors, bits) != kLanes) misuse("the lanes disagree on a matrix descriptor");
    return {bits, bits >> 62 == 0 ? SharedMatrix::kChunk : 256U >> (bits >> 62)};
  }

  Warp& warp_;
  SharedMatrix matrix_;
  bool transposed_;
};

struct Multiply {
  LineFormat formatA, formatB;
  int columns;
  Precision precision;
  std::vector<Register> d;
  /// Four registers, or one descriptor.
  std::vector<Register> a;
  Register b;
  Predicate adds;
  bool negates = false, transposesA = false, transposesB = false;

  void readRows(Warp& warp, RowBlock& rows) const {
    std::optional<SharedOperand> matrix;
    if (a.size() == 1) matrix.emplace(warp, a[0], transposesA);
    LineFormat::Factors factors;
    for (int row = 0; row < RowBlock::kRows; ++row) {
      formatA.decode(matrix ? matrix->line(warp.index % kWarpsInGroup * RowBlock::kRows + row) : rowOfA(warp, a, row),
                     factors);
      for (int k = 0; negates && k < formatA.depth(); ++k) factors[k].value = -factors[k].value;
      rows.set(row, std::span(factors).first(formatA.depth()));
    }
  }

  void operator()(Warp& warp, Mask mask) const {
    if (!converge(warp, mask)) return;
    if (warp.block.wgmmaReads[warp.index / kWarpsInGroup].size() > kMostChunksInFlight)
      misuse("too many wgmmas have not been waited for");
    RowBlock rows;
    readRows(warp, rows);
    const SharedOperand matrix(warp, b, transposesB);
    const Mask adding = warp.test(adds);
    if (adding != 0 && adding != kAllLanes) misuse("the lanes disagree on whether to add to the accumulator");
    LineFormat::Factors factors;
    for (int column = 0; column < columns; ++column) {
      formatB.decode(matrix.line(column), factors);
      RowBlock::Sums sums;
      forColumn(warp, d, column, [&](int row, uint32_t word) { sums[row] = std::bit_cast<float>(word & adding); });
      rows.multiplyAdd(0, {factors.data(), static_cast<size_t>(formatB.depth())}, precision, sums);
      forColumn(warp, d, column, [&](int row, uint32_t& word) { word = std::bit_cast<uint32_t>(sums[row]); });
    }
    warp.scoreboard.startWgmma(d, a.size() == 1 ? std::span<const Register>() : a, warp.wgmmaCommitted + 1);
  }
};

bool takeNegation(Decoder& d) {
  const auto scale = static_cast<int64_t>(d.immediate());
  if (scale != 1 && scale != -1) refusePtx("a scale must be 1 or -1");
  return scale < 0;
}

Operation decodeMultiply(Decoder& d) {
  d.takeType({"f32"});
  const Type& typeA = d.takeType({"f16", "bf16", "e4m3", "e5m2"});
  const bool halves = typeA.bits == 16;
  const Type& typeB = halves ? d.takeType({typeA.name}) : d.takeType({"e4m3", "e5m2"});
  const Shape shape = takeShape(d);
  if (shape.m != 64 || shape.n < 8 || shape.n > 256 || shape.n % 8 != 0 || shape.k != (halves ? 16 : 32)) {
    refusePtx("these types do not have that shape");
  }
  Multiply multiply{LineFormat(typeA), LineFormat(typeB), shape.n, halves ? kFullPrecision : kFp8Precision};
  multiply.d = d.destinations(shape.n / 2, 32);
  const bool inRegisters = d.peek().kind == Operand::Kind::Vector;
  multiply.a = inRegisters ? d.sources(4, bitsType(32)) : d.sources(1, bitsType(64));
  multiply.b = d.source(64);
  multiply.adds = d.predicate();
  multiply.negates = takeNegation(d);
  multiply.negates ^= takeNegation(d);
  multiply.transposesA = halves && !inRegisters && d.immediate() != 0;
  multiply.transposesB = halves && d.immediate() != 0;
  d.instruction().kind = Instruction::Kind::TensorCore;
  d.kernel().usesAsyncShared = true;
  return multiply;
}

// A group is an operation of the whole warpgroup, so it cannot complete before all four warps have committed it.
void waitFor(Warp& warp, uint32_t group) {
  Block& block = warp.block;
  const uint32_t warpgroup = warp.index / kWarpsInGroup;
  for (uint32_t i = 0; i < kWarpsInGroup; ++i) {
    if (block.warps[warpgroup * kWarpsInGroup + i].wgmmaCommitted < group) return warp.stall(kAllLanes);
  }
  std::erase_if(block.wgmmaReads[warpgroup], [&](const WgmmaRead& read) {
    if (read.group <= group) block.shared.endAsyncRead(read.span);
    return read.group <= group;
  });
  warp.scoreboard.retireWgmmas(group);
}

Operation decodeWgmma(Decoder& d) {
  d.requireSpecificSm(90, 90);
  d.takeOne({"sync"});
  d.takeOne({"aligned"});
  const std::string_view kind = d.takeOne({"mma_async", "fence", "commit_group", "wait_group"});
  if (kind == "mma_async") return decodeMultiply(d);
  if (kind == "fence") {
    return [](Warp& warp, Mask mask) {
      if (converge(warp, mask)) warp.scoreboard.fenceWgmma();
    };
  }
  if (kind == "commit_group") return [](Warp& warp, Mask mask) { warp.wgmmaCommitted += converge(warp, mask) ? 1 : 0; };
  return [newest = d.immediate()](Warp& warp, Mask mask) {
    if (converge(warp, mask) && warp.wgmmaCommitted > newest) waitFor(warp, warp.wgmmaCommitted - newest);
  };
}

}  // namespace

void addWgmma(InstructionSet& set) { set.any["wgmma"] = decodeWgmma; }

}  // namespace warpsmith::sim
