// How the operands of mma and wgmma lie in a warp's registers.
#pragma once

#include <cstring>

#include "runtime/simulator/instructions/lanewise.h"
#include "runtime/simulator/numerics/dot_product.h"

namespace warpsmith::sim {

/// Every instruction takes this many bytes along k from each row of A and each column of B.
inline constexpr int kDepthBytes = 32;
using Line = std::array<uint8_t, kDepthBytes>;

/// Four neighbouring lanes hold a line: four bytes each in `first`, and then four each in `second`.
inline Line lineOfQuad(Warp& warp, int quad, Register first, Register second) {
  Line line;
  std::memcpy(line.data(), &warp[first][4 * quad], kDepthBytes / 2);
  std::memcpy(line.data() + kDepthBytes / 2, &warp[second][4 * quad], kDepthBytes / 2);
  return line;
}

inline Line rowOfA(Warp& warp, const std::vector<Register>& a, int row) {
  return lineOfQuad(warp, row % 8, a[row / 8], a[2 + row / 8]);
}

/// Calls `visit(row, word)` for the accumulators of one column of 16 rows.
template <class Visit>
void forColumn(Warp& warp, const std::vector<Register>& accumulators, int column, Visit visit) {
  for (int half = 0; half < 2; ++half) {
    Lanes<uint32_t>& words = warp[accumulators[column / 8 * 4 + 2 * half + column % 2]];
    for (int quad = 0; quad < 8; ++quad) visit(8 * half + quad, words[4 * quad + column % 8 / 2]);
  }
}

/// Where each 16 bytes start with 16 packed elements of 4 or 6 `bits`, gives each the byte that `LineFormat` expects.
Line withByteForEachElement(const Line& padded, int bits);

/// Decodes lines of 8-bit or 16-bit elements.
class LineFormat {
 public:
  using Factors = std::array<Factor, RowBlock::kMaxDepth>;

  explicit LineFormat(const Type& type);
  int depth() const { return wide_ ? kDepthBytes / 2 : kDepthBytes; }
  void decode(const Line& line, Factors& factors) const {
    const Factor* table = table_->data();
    if (wide_) {
      for (size_t k = 0; k < kDepthBytes / 2; ++k) factors[k] = table[line[2 * k] | line[2 * k + 1] << 8];
    } else {
      for (size_t k = 0; k < kDepthBytes; ++k) factors[k] = table[line[k]];
    }
  }

 private:
  bool wide_;
  const std::vector<Factor>* table_;
};

/// The M, N and K of a modifier such as `.m16n8k32`.
struct Shape {
  int m, n, k;
};
Shape takeShape(Decoder& decoder);

}  // namespace warpsmith::sim
