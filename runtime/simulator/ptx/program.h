// A decoded PTX module: what the parser makes and the machine runs.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/driver/driver.h"
#include "runtime/simulator/lanes.h"

namespace warpsmith::sim {

class Warp;

enum class Space { Generic, Global, Constant, Shared, ClusterShared, Local, Parameter };

/// A slot of a warp's register file. Constants and special registers have slots too, so all operands look alike.
struct Register {
  uint32_t index = 0;
  /// 64 bits a lane. Every other slot has 32, and the bits above a narrower register's own mean nothing.
  bool wide = false;

  uint32_t id() const { return index * 2 + (wide ? 1 : 0); }
};

struct Predicate {
  Register source;
  bool negated = false;
};

struct Address {
  Register base;
  uint64_t offset = 0;
};

/// Runs an instruction on some lanes of a warp.
using Operation = std::function<void(Warp&, Mask)>;

struct Instruction {
  enum class Kind { Plain, Move, Store, TensorCore, Branch, Exit };

  Operation run;
  Kind kind = Kind::Plain;
  std::optional<Predicate> guard;
  /// A branch has one target, or a table of them and a register that chooses.
  std::vector<uint32_t> targets;
  std::optional<Register> selector;
  std::vector<Register> reads;
  std::vector<Register> writes;
  uint32_t line = 0;
  std::string_view text;
};

struct Target {
  /// 90 for sm_90a.
  int sm = 0;
  /// Whether the name ends in `a` or `f`, which brings the instructions of one architecture or family.
  bool specific = false;
  std::string_view name;

  uint32_t sharedBytesPerBlock() const;
  uint32_t threadsPerSm() const;
};

/// A register whose value is fixed when a warp starts.
struct Preset {
  Register to;
  std::function<uint64_t(const Warp&, int lane)> value;
};

struct Kernel {
  struct Parameter {
    uint32_t offset;
    uint32_t bytes;
  };

  std::string_view name;
  Target target;
  std::vector<Instruction> code;
  std::vector<Parameter> parameters;
  std::vector<Preset> presets;
  std::vector<std::pair<Register, uint64_t>> constants;
  uint32_t narrowRegisters = 0;
  uint32_t wideRegisters = 0;

  uint32_t parameterBytes = 0;
  uint32_t localBytes = 0;
  uint32_t staticSharedBytes = 0;
  uint32_t dynamicSharedAlignment = 1;

  uint64_t maxThreads = 1024;
  std::optional<cu::Dim3> requiredBlock;
  std::optional<cu::Dim3> requiredCluster;
  std::optional<uint32_t> minBlocks;
  std::optional<uint32_t> maxRegisters;

  /// Whether it has asynchronous accesses to shared memory, whose hazards then have to be tracked.
  bool usesAsyncShared = false;
  /// Whether it has tcgen05 instructions, and their `.cta_group` if any of them names one.
  bool usesTensorMemory = false;
  uint32_t ctaGroup = 0;
  /// Whether it reaches global memory by bulk copies or multicast addresses too.
  bool mixesGlobalProxies = false;
  /// Whether it orders or signals through global memory, so that the order of its stores can matter.
  bool synchronises = false;

  /// ptxas drops the instruction unless a directive fixes the registers at launch.
  bool honoursSetmaxnreg() const { return minBlocks || maxRegisters; }
  /// "kernel k, PTX line 7 `trap`".
  std::string locate(uint32_t pc) const;
};

struct GlobalVariable {
  std::string name;
  std::vector<uint8_t> storage;
  uint8_t* data;
  uint64_t bytes;
  bool writable;
};

struct Module {
  /// The string views of the kernels point into it.
  std::string source;
  std::list<Kernel> kernels;
  std::list<GlobalVariable> variables;
};

/// Throws a Fault that names the line of whatever it does not understand.
std::shared_ptr<const Module> parseModule(std::string source);

}  // namespace warpsmith::sim
