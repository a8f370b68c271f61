#include "runtime/simulator/fault.h"

#include <charconv>

namespace warpsmith::sim {

std::string hex(uint64_t value) {
  char digits[16];
  return "0x" + std::string(digits, std::to_chars(digits, digits + sizeof digits, value, 16).ptr);
}

}  // namespace warpsmith::sim
