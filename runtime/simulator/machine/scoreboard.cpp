#include "runtime/simulator/machine/scoreboard.h"

#include <algorithm>

#include "runtime/simulator/machine/rules.h"

namespace warpsmith::sim {

void Scoreboard::note(const Instruction& instruction, uint32_t load) {
  using Kind = Instruction::Kind;
  Mark result{.load = load};
  for (const Register slot : instruction.reads) {
    const Mark& source = marks_[slot.id()];
    result = {std::max(result.writer, source.writer), 0, std::max(result.fences, source.fences),
              std::max(result.load, source.load), std::max(result.tensorWait, source.tensorWait)};
  }
  if (instruction.kind == Kind::Store || instruction.kind == Kind::TensorCore) {
    loadsDoneAt_ = std::max(loadsDoneAt_, result.load);
  }
  if (instruction.kind == Kind::TensorCore) return;
  // LLVM copies accumulators between wgmmas and ptxas removes the copies, so a move only passes the mark on.
  if (instruction.kind != Kind::Move) {
    if (result.tensorWait > tensorWaits_) {
      Rules::broken(Rule::WaitBeforeUse, "it reads the result of a tcgen05.ld that no tcgen05.wait::ld has followed");
    }
    if (result.writer > retired_) misuse("it reads the accumulator of a wgmma that is still in flight");
    for (const Register slot : instruction.reads) {
      if (Mark& source = marks_[slot.id()]; source.writer != 0) source.fences = fences_;
    }
    for (const Register slot : instruction.writes) {
      const Mark& old = marks_[slot.id()];
      if (std::max(old.writer, old.reader) > retired_)
        misuse("it writes a register of a wgmma that is still in flight");
    }
    result = {.fences = fences_, .load = result.load};
  }
  for (const Register slot : instruction.writes) marks_[slot.id()] = result;
}

void Scoreboard::startTensorLoad(std::span<const Register> results) {
  for (const Register slot : results) marks_[slot.id()] = {.tensorWait = tensorWaits_ + 1};
}

void Scoreboard::startWgmma(std::span<const Register> accumulators, std::span<const Register> fragments,
                            uint32_t group) {
  const auto fenced = [&](Register slot) -> Mark& {
    Mark& mark = marks_[slot.id()];
    if (mark.fences == fences_) misuse("no wgmma.fence has followed the last use of one of its registers");
    return mark;
  };
  for (const Register slot : fragments) {
    if (fenced(slot).writer > retired_) misuse("it reads the accumulator of a wgmma that is still in flight");
    marks_[slot.id()].reader = group;
  }
  for (const Register slot : accumulators) fenced(slot).writer = group;
}

}  // namespace warpsmith::sim
