#include "runtime/simulator/ptx/program.h"

#include "runtime/simulator/fault.h"

namespace warpsmith::sim {

uint32_t Target::sharedBytesPerBlock() const {
  if (sm == 80 || sm == 87) return 163 * 1024;
  return (sm >= 90 && sm < 120 ? 227 : 99) * 1024;
}

uint32_t Target::threadsPerSm() const { return sm == 80 || (sm >= 90 && sm < 110) ? 2048 : 1536; }

std::string Kernel::locate(uint32_t pc) const {
  constexpr size_t kLongest = 120;
  const Instruction& instruction = code[pc];
  return text("kernel ", name, ", PTX line ", instruction.line, " `", instruction.text.substr(0, kLongest), "`");
}

}  // namespace warpsmith::sim
