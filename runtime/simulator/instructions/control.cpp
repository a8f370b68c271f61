// Branches, exits, and the control of sleep, registers and dependent launches.
#include "runtime/simulator/instructions/instruction_set.h"
#include "runtime/simulator/machine/machine.h"

namespace warpsmith::sim {
namespace {

Operation decodeBranch(Decoder& d) {
  d.take("uni");
  if (d.name() == "brx") {
    d.takeOne({"idx"});
    d.instruction().selector = d.source(32);
  }
  d.branchTarget();
  return nullptr;
}

Operation decodeExit(Decoder& d) {
  d.take("uni");
  d.instruction().kind = Instruction::Kind::Exit;
  return nullptr;
}

Operation decodeTrap(Decoder& /*decoder*/) {
  return [](Warp&, Mask mask) { misuse("lane ", firstLane(mask), " trapped"); };
}

/// The ISA allows a sleep of no time.
Operation decodeSleep(Decoder& d) {
  d.source(d.takeType({"u32"}));
  return [](Warp& warp, Mask) { warp.notePoll(); };
}

/// Only a profiler sees it.
Operation decodePerformanceEvent(Decoder& d) {
  d.immediate();
  return [](Warp&, Mask) {};
}

Operation decodeGridDependency(Decoder& d) {
  d.requireSm(90);
  if (d.takeOne({"wait", "launch_dependents"}) == "wait") {
    return [](Warp& warp, Mask mask) { warp.stall(warp.block.grid.first ? 0 : mask); };
  }
  return [](Warp& warp, Mask mask) { warp.block.triggered |= mask != 0; };
}

Operation decodeSetRegisterLimit(Decoder& d) {
  d.requireSpecificSm(90, 121);
  const bool raises = d.takeOne({"inc", "dec"}) == "inc";
  d.takeOne({"sync"});
  d.takeOne({"aligned"});
  d.takeType({"u32"});
  const uint64_t count = d.immediate();
  if (count < 24 || count > 256 || count % 8 != 0) refusePtx(count, " is not a multiple of 8 from 24 to 256");
  if (!d.kernel().honoursSetmaxnreg()) return [](Warp& warp, Mask mask) { warp.converge(mask); };
  return [=](Warp& warp, Mask mask) {
    if (!warp.converge(mask)) return;
    if (raises) return warp.stall(warp.block.registers.acquire(warp.index, count) ? 0 : mask);
    warp.block.registers.release(warp.index, count);
    warp.block.machine.noteProgress();
  };
}

}  // namespace

void addControl(InstructionSet& set) {
  set.any.insert({{"bra", decodeBranch},
                  {"brx", decodeBranch},
                  {"ret", decodeExit},
                  {"exit", decodeExit},
                  {"trap", decodeTrap},
                  {"nanosleep", decodeSleep},
                  {"pmevent", decodePerformanceEvent},
                  {"griddepcontrol", decodeGridDependency},
                  {"setmaxnreg", decodeSetRegisterLimit}});
}

}  // namespace warpsmith::sim
