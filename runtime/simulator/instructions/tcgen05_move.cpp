// tcgen05.ld, tcgen05.st and tcgen05.cp: moves between tensor memory and registers, and from shared memory.
#include "runtime/simulator/instructions/tcgen05.h"
#include "runtime/simulator/ptx/lexer.h"

namespace warpsmith::sim {
namespace {

constexpr uint32_t kQuarter = TensorMemory::kQuarter;

/// Which cell each register of each thread stands for.
struct FragmentShape {
  std::string_view name;
  uint32_t lanes;
  /// In one repetition.
  uint32_t registers, columns;
  TensorAddress (*cell)(uint32_t thread, uint32_t index);
};

constexpr FragmentShape kShapes[] = {
    {"32x32b", 32, 1, 1, [](uint32_t t, uint32_t i) { return TensorAddress{t, i}; }},
    {"16x32bx2", 16, 1, 1, [](uint32_t t, uint32_t i) { return TensorAddress{t % 16, i}; }},
    {"16x64b", 16, 1, 2, [](uint32_t t, uint32_t i) { return TensorAddress{t / 4 + t % 2 * 8, 2 * i + t / 2 % 2}; }},
    {"16x128b", 16, 2, 4, [](uint32_t t, uint32_t i) { return TensorAddress{t / 4 + i % 2 * 8, i / 2 * 4 + t % 4}; }},
    {"16x256b", 16, 4, 8,
     [](uint32_t t, uint32_t i) { return TensorAddress{t / 4 + i / 2 % 2 * 8, i / 4 * 8 + t % 4 * 2 + i % 2}; }},
};

/// What tcgen05.ld and tcgen05.st have in common.
class Fragment {
 public:
  /// With `packing`, the halves of a register are the low 16 bits of two neighbouring columns.
  Fragment(Decoder& d, std::string_view packing) : packed_(d.take(packing)) {
    d.takeOne({"sync"});
    d.takeOne({"aligned"});
    shape_ = std::ranges::find(kShapes, d.takeOne({"32x32b", "16x32bx2", "16x64b", "16x128b", "16x256b"}),
                               &FragmentShape::name);
    repeats_ = parseDigits(d.takeOne({"x1", "x2", "x4", "x8", "x16", "x32", "x64", "x128"}).substr(1), 10);
    if (registers() > 128) refusePtx("it moves at most 128 registers");
    d.takeType({"b32"});
  }

  void takeAddress(Decoder& d) {
    address_ = d.address(Space::Generic);
    if (shape_->name == "16x32bx2") secondHalf_ = d.immediate() & 0xFFFF;
  }
  uint32_t registers() const { return repeats_ * shape_->registers; }
  bool packed() const { return packed_; }

  /// Calls `move(register's index, thread, column, lane)`, with the columns that `open(corner, lanes, columns)` gives.
  template <class Open, class Move>
  void forEachCell(Warp& warp, Open open, Move move) const {
    const TensorAddress corner = cornerFor(warp);
    const uint32_t step = packed_ ? 2 : 1, width = repeats_ * shape_->columns * step;
    const auto low = open(corner, shape_->lanes, width);
    const auto high = secondHalf_.value_or(0) == 0
                          ? low
                          : open({corner.lane, corner.column + secondHalf_.value_or(0)}, shape_->lanes, width);
    for (uint32_t index = 0; index < registers(); ++index) {
      for (int thread = 0; thread < kLanes; ++thread) {
        const TensorAddress cell = shape_->cell(thread, index);
        move(index, thread, (thread < kLanes / 2 ? low : high) + cell.column * step, corner.lane + cell.lane);
      }
    }
  }

 private:
  TensorAddress cornerFor(Warp& warp) const {
    TensorAddress corner = TensorAddress::of(uniformValue(warp, address_));
    const uint32_t first = warp.index % 4 * kQuarter;
    // DeepGEMM relies on the hardware to ignore the bits that choose the quarter.
    if (!warp.block.machine.rules.enforces(Rule::OwnLanes)) corner.lane = first + corner.lane % kQuarter;
    if (corner.lane < first || corner.lane + shape_->lanes > first + kQuarter) {
      Rules::broken(Rule::OwnLanes, "it reaches lanes ", corner.lane, " to ", corner.lane + shape_->lanes - 1,
                    " of tensor memory, but this warp has lanes ", first, " to ", first + kQuarter - 1);
    }
    if (corner.lane % TensorMemory::kBand != 0) misuse("its first lane, ", corner.lane, ", is not a multiple of 16");
    return corner;
  }

  bool packed_;
  const FragmentShape* shape_;
  uint32_t repeats_;
  Address address_;
  /// Of .16x32bx2: how many columns further on the upper 16 threads are.
  std::optional<uint32_t> secondHalf_;
};

/// The row of the source that goes to a lane.
using RowOfLane = uint32_t (*)(uint32_t lane);

RowOfLane takeCopyMulticast(Decoder& d, std::string_view shape) {
  if (shape == "32x128b") {
    d.takeOne({"warpx4"});
    return [](uint32_t lane) { return lane % kQuarter; };
  }
  if (shape != "64x128b") return [](uint32_t lane) { return lane; };
  if (d.takeOne({"warpx2::02_13", "warpx2::01_23"}) == "warpx2::02_13") return [](uint32_t lane) { return lane % 64; };
  return [](uint32_t lane) { return lane / 64 * kQuarter + lane % kQuarter; };
}

}  // namespace

Operation decodeTensorLoad(Decoder& d) {
  Fragment fragment(d, "pack::16b");
  const std::vector<Register> to = d.destinations(fragment.registers(), 32);
  fragment.takeAddress(d);
  d.instruction().kind = Instruction::Kind::TensorCore;
  return [=](Warp& warp, Mask mask) {
    if (!convergeWholeWarp(warp, mask)) return;
    const Effect effect = warp.order.issue(Effect::Kind::Load);
    const auto open = [&](TensorAddress corner, uint32_t lanes, uint32_t columns) {
      return warp.block.tensorMemory.read(corner, lanes, columns, warp.order, effect);
    };
    fragment.forEachCell(warp, open, [&](uint32_t index, int thread, const TensorMemory::Column* from, uint32_t lane) {
      warp[to[index]][thread] = fragment.packed() ? (from[0][lane] & 0xFFFF) | from[1][lane] << 16 : from[0][lane];
    });
    warp.scoreboard.startTensorLoad(to);
    if (!warp.block.machine.rules.enforces(Rule::WaitBeforeUse)) warp.scoreboard.retireTensorLoads();
  };
}

Operation decodeTensorStore(Decoder& d) {
  Fragment fragment(d, "unpack::16b");
  fragment.takeAddress(d);
  d.instruction().kind = Instruction::Kind::Store;
  return [=, from = d.sources(fragment.registers(), bitsType(32))](Warp& warp, Mask mask) {
    if (!convergeWholeWarp(warp, mask)) return;
    const Effect effect = warp.order.issue(Effect::Kind::Store);
    const auto open = [&](TensorAddress corner, uint32_t lanes, uint32_t columns) {
      return warp.block.tensorMemory.write(corner, lanes, columns, warp.order, effect);
    };
    fragment.forEachCell(warp, open, [&](uint32_t index, int thread, TensorMemory::Column* to, uint32_t lane) {
      const uint32_t word = warp[from[index]][thread];
      to[0][lane] = fragment.packed() ? word & 0xFFFF : word;
      if (fragment.packed()) to[1][lane] = word >> 16;
    });
  };
}

Operation decodeTensorCopy(Decoder& d) {
  const uint32_t ctaGroup = takeCtaGroup(d);
  const std::string_view shape = d.takeOne({"128x256b", "128x128b", "64x128b", "32x128b"});
  const RowOfLane rowOfLane = takeCopyMulticast(d, shape);
  const uint32_t chunks = shape == "128x256b" ? 2 : 1;
  const int bits = d.take("b8x16") ? d.takeOne({"b6x16_p32", "b4x16_p64"})[1] - '0' : 8;
  const Address address = d.address(Space::Generic);
  return [=, descriptor = d.source(64)](Warp& warp, Mask mask) {
    for (const int thread : LanesOf(mask)) {
      const SharedMatrix matrix = matrixOfDescriptor(warp.get(descriptor, thread));
      const Effect effect = warp.order.issueOnTensorCore(Effect::Kind::Copy, thread);
      for (Block* block : blocksOfGroup(warp, ctaGroup)) {
        TensorMemory::Column* to = block->tensorMemory.write(TensorAddress::of(warp.get(address, thread)),
                                                             TensorMemory::kLanes, 4 * chunks, warp.order, effect);
        for (uint32_t lane = 0; lane < TensorMemory::kLanes; ++lane) {
          Line line{};
          for (size_t i = 0; i < chunks; ++i) {
            const SharedSpan chunk = matrix.chunkOfLine(rowOfLane(lane), i);
            std::copy_n(readOperand(warp, effect, *block, chunk), chunk.bytes, &line[i * chunk.bytes]);
          }
          line = withByteForEachElement(line, bits);
          for (size_t i = 0; i < 4 * chunks; ++i) std::memcpy(&to[i][lane], &line[4 * i], 4);
        }
      }
    }
  };
}

}  // namespace warpsmith::sim
