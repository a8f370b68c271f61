// What the memory instructions share: ordering, cache hints, and values in registers.
#pragma once

#include "runtime/simulator/instructions/lanewise.h"
#include "runtime/simulator/machine/access.h"

namespace warpsmith::sim {

struct Ordering {
  bool strong = false;
  bool acquires = false;
  bool releases = false;
  Scope scope = Scope::Gpu;

  void before(Warp& warp) const;
  void after(Warp& warp) const;
};

/// `fallback` holds what the instruction means without modifiers.
Ordering takeOrdering(Decoder& decoder, Space space, Ordering fallback = {});

/// Takes the cache modifiers, and the cache policy if that is the next operand. None changes a result.
void takeCacheHints(Decoder& decoder);

/// One register or a vector of them, laid out in memory.
class MemoryValue {
 public:
  static constexpr uint32_t kMostBytes = 32;
  using Buffer = std::array<uint8_t, kMostBytes>;

  /// Takes the type and the vector length, but no operand.
  explicit MemoryValue(Decoder& decoder);
  void takeSources(Decoder& decoder);
  void takeDestinations(Decoder& decoder);

  const Type& type() const { return *type_; }
  uint32_t bytes() const { return length_ * type_->bytes(); }
  void toRegisters(Warp& warp, const Lanes<uint8_t*>& from, Mask mask) const;
  void toMemory(Warp& warp, const Lanes<uint8_t*>& to, Mask mask) const;

 private:
  const Type* type_;
  uint32_t length_;
  std::vector<Register> registers_;
};

/// Room for one value in each lane.
struct Staging {
  Staging() {
    for (int lane = 0; lane < kLanes; ++lane) pointers[lane] = buffers[lane].data();
  }
  Staging(const Staging&) = delete;

  Lanes<MemoryValue::Buffer> buffers;
  Lanes<uint8_t*> pointers;
};

/// The arithmetic of atom, red and their relatives.
class Reduction {
 public:
  /// Takes the operation from the modifiers.
  Reduction(Decoder& decoder, const Type& type);

  /// Combines `bytes` of elements at `operand` into those at `target`. In global memory, f32 is flushed.
  void apply(uint8_t* target, const uint8_t* operand, uint32_t bytes, bool global) const;
  /// For one float element.
  double combine(double a, double b) const;

 private:
  enum class Kind { And, Or, Xor, Exchange, Add, Increment, Decrement, Min, Max };

  uint64_t combineBits(uint64_t a, uint64_t b) const;

  const Type* type_;
  Kind kind_;
};

}  // namespace warpsmith::sim
