#include "runtime/simulator/instructions/fragments.h"

#include <cmath>
#include <map>
#include <mutex>

#include "runtime/simulator/ptx/lexer.h"

namespace warpsmith::sim {
namespace {

// A 6-bit element lies in the low bits of its byte, and a 4-bit one in bits 5 to 2. The other bits must be zero.
std::vector<Factor> makeTable(const FloatFormat& format) {
  const int shift = format.bits() == 4 ? 2 : 0;
  std::vector<Factor> table(format.bits() == 16 ? 1 << 16 : 1 << 8, Factor::of(NAN, 0));
  for (uint32_t code = 0; code < 1U << format.bits(); ++code) {
    table[code << shift] = Factor::of(format.decode(code), format.minExponent());
  }
  return table;
}

const std::vector<Factor>& tableOf(const FloatFormat& format) {
  static std::mutex mutex;
  static auto& tables = *new std::map<const FloatFormat*, std::vector<Factor>>;
  const std::scoped_lock lock(mutex);
  std::vector<Factor>& table = tables[&format];
  if (table.empty()) table = makeTable(format);
  return table;
}

}  // namespace

Line withByteForEachElement(const Line& padded, int bits) {
  if (bits >= 8) return padded;
  Line line;
  for (size_t k = 0; k < line.size(); ++k) {
    const size_t bit = k / 16 * 128 + k % 16 * bits;
    const uint32_t code = (padded[bit / 8] | padded[bit / 8 + 1] << 8) >> bit % 8 & lowBits(bits);
    line[k] = bits == 4 ? code << 2 : code;
  }
  return line;
}

LineFormat::LineFormat(const Type& type) : wide_(type.bits == 16), table_(&tableOf(*type.format)) {}

Shape takeShape(Decoder& d) {
  for (const int m : {16, 64}) {
    const std::string_view rest = d.takePrefixed(text("m", m, "n"));
    const size_t k = rest.find('k');
    if (k == std::string_view::npos || rest.size() > 7) continue;
    return {m, static_cast<int>(parseDigits(rest.substr(0, k), 10)),
            static_cast<int>(parseDigits(rest.substr(k + 1), 10))};
  }
  refusePtx("a shape that the simulator supports is missing");
}

}  // namespace warpsmith::sim
