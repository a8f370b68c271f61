// ldmatrix, stmatrix and movmatrix: matrices of eight rows of 16 bytes, with a row in each four lanes.
#include <cstring>

#include "runtime/simulator/instructions/lanewise.h"
#include "runtime/simulator/machine/access.h"

namespace warpsmith::sim {
namespace {

constexpr int kRows = 8;
constexpr uint32_t kRowBytes = 16;

Lanes<uint32_t> transposed(const Lanes<uint32_t>& matrix) {
  const auto from = std::bit_cast<std::array<uint16_t, kRows * kRows>>(matrix);
  std::array<uint16_t, kRows * kRows> to;
  for (size_t i = 0; i < to.size(); ++i) to[i] = from[i % kRows * kRows + i / kRows];
  return std::bit_cast<Lanes<uint32_t>>(to);
}

/// Gives each of the 16 packed elements at the start of a row the low bits of a byte.
Lanes<uint32_t> widened(const Lanes<uint32_t>& matrix, int bits) {
  Lanes<uint32_t> result{};
  for (int lane = 0; lane < kLanes; ++lane) {
    __uint128_t row;
    std::memcpy(&row, &matrix[lane - lane % 4], sizeof row);
    for (int i = 0; i < 4; ++i)
      result[lane] |= (static_cast<uint32_t>(row >> (lane % 4 * 4 + i) * bits) & lowBits(bits)) << 8 * i;
  }
  return result;
}

struct MatrixForm {
  size_t count;
  bool transposes;
  Space space;

  explicit MatrixForm(Decoder& d)
      : count(d.takeOne({"x1", "x2", "x4"})[1] - '0'), transposes(d.take("trans")), space(d.takeSpace()) {
    d.takeOne({"sync"});
    d.takeOne({"aligned"});
    if (space != Space::Generic && space != Space::Shared) refusePtx("it works on shared memory");
  }

  /// Lane `8 i + r` gives the address of row `r` of matrix `i`.
  Located rows(Warp& warp, const Address& address, bool write) const {
    if (warp.live != kAllLanes) misuse("it needs all 32 lanes of the warp");
    const Located located = locate(warp, {space, address, kRowBytes, write}, lowBits(kRows * count));
    if (located.global != 0) fail(Result::IllegalAddress, "the address is not in shared memory");
    return located;
  }
};

Operation decodeLoadMatrix(Decoder& d) {
  const MatrixForm form(d);
  int packedBits = 0;
  if (d.takeOne({"m8n8", "m8n16"}) == "m8n8") {
    d.takeType({"b16"});
  } else {
    d.requireSpecificSm(100, 121);
    d.takeOne({"b8x16"});
    packedBits = d.takeOne({"b4x16_p64", "b6x16_p32"})[1] - '0';
    if (form.transposes) refusePtx(".m8n16 cannot be transposed");
  }
  const std::vector<Register> to = d.destinations(form.count, 32);
  return [=, address = d.address(form.space)](Warp& warp, Mask mask) {
    if (!warp.converge(mask)) return;
    const Located rows = form.rows(warp, address, false);
    for (size_t i = 0; i < form.count; ++i) {
      Lanes<uint32_t>& matrix = warp[to[i]];
      for (size_t row = 0; row < kRows; ++row) std::memcpy(&matrix[4 * row], rows.pointers[kRows * i + row], kRowBytes);
      if (form.transposes) matrix = transposed(matrix);
      if (packedBits != 0) matrix = widened(matrix, packedBits);
    }
  };
}

Operation decodeStoreMatrix(Decoder& d) {
  d.requireSm(90);
  d.instruction().kind = Instruction::Kind::Store;
  const MatrixForm form(d);
  d.takeOne({"m8n8"});
  d.takeType({"b16"});
  const Address address = d.address(form.space);
  return [=, from = d.sources(form.count, bitsType(32))](Warp& warp, Mask mask) {
    if (!warp.converge(mask)) return;
    const Located rows = form.rows(warp, address, true);
    for (size_t i = 0; i < form.count; ++i) {
      const Lanes<uint32_t> matrix = form.transposes ? transposed(warp[from[i]]) : warp[from[i]];
      for (size_t row = 0; row < kRows; ++row) std::memcpy(rows.pointers[kRows * i + row], &matrix[4 * row], kRowBytes);
    }
    warp.block.machine.noteProgress();
  };
}

Operation decodeMoveMatrix(Decoder& d) {
  for (const std::string_view modifier : {"sync", "aligned", "m8n8", "trans", "b16"}) d.takeOne({modifier});
  const Register to = d.destination(32);
  return [to, from = d.source(32)](Warp& warp, Mask mask) {
    if (warp.converge(mask)) warp[to] = transposed(warp[from]);
  };
}

}  // namespace

void addMatrixMoves(InstructionSet& set) {
  set.any.insert({{"ldmatrix", decodeLoadMatrix}, {"stmatrix", decodeStoreMatrix}, {"movmatrix", decodeMoveMatrix}});
}

}  // namespace warpsmith::sim
