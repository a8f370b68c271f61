#include "runtime/simulator/instructions/memory_operands.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace warpsmith::sim {
namespace {

/// Calls `run<T>()` with an integer type of the size and sign of `type`.
template <class Run>
void withElement(const Type& type, Run run) {
  if (type.bits > 8) return withInteger(type, run);
  return type.isSigned() ? run.template operator()<int8_t>() : run.template operator()<uint8_t>();
}

}  // namespace

void Ordering::before(Warp& warp) const {
  if (!releases) return;
  warp.block.machine.weak.release(agentOf(warp), scope);
  if (scope != Scope::Block) warp.block.unreleasedMBarriers.clear();
}

void Ordering::after(Warp& warp) const {
  if (acquires) warp.block.machine.weak.acquire(warp.block.grid.rank, scope);
}

Ordering takeOrdering(Decoder& d, Space space, Ordering fallback) {
  Ordering ordering = fallback;
  const std::string_view kind = d.takeAny({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc"});
  if (!kind.empty()) {
    const bool both = kind == "acq_rel" || kind == "sc";
    ordering = {kind != "weak", both || kind == "acquire", both || kind == "release", fallback.scope};
  }
  // A cluster has no level of its own in the store buffers, so its scope reaches the whole GPU.
  const std::string_view scope = d.takeAny({"cta", "cluster", "gpu", "gl", "sys"});
  if (scope == "cluster") d.requireSm(90);
  if (!scope.empty()) ordering.scope = scope == "cta" ? Scope::Block : scope == "sys" ? Scope::System : Scope::Gpu;
  if (ordering.strong && windowOf(space) == 0) d.kernel().synchronises = true;
  return ordering;
}

void takeCacheHints(Decoder& d) {
  if (d.take("L2::cache_hint")) d.source(64);
  d.takeAny({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  d.takeAny({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last", "L1::no_allocate"});
  d.takeAny({"L2::evict_normal", "L2::evict_first", "L2::evict_last"});
  d.takeAny({"L2::64B", "L2::128B", "L2::256B"});
}

MemoryValue::MemoryValue(Decoder& d) : type_(&d.takeType()), length_(d.takeVectorLength()) {
  if (type_->bits < 8 || bytes() > kMostBytes) refusePtx("no access has ", length_, " of .", type_->name);
  if (bytes() > 16) d.requireSm(100);
}

void MemoryValue::takeSources(Decoder& d) { registers_ = d.sources(length_, *type_, Decoder::Fit::AtLeast); }

void MemoryValue::takeDestinations(Decoder& d) {
  registers_ = d.destinations(length_, type_->bits, Decoder::Fit::AtLeast);
}

void MemoryValue::toRegisters(Warp& warp, const Lanes<uint8_t*>& from, Mask mask) const {
  withElement(*type_, [&]<class T>() {
    for (size_t i = 0; i < registers_.size(); ++i) {
      const auto load = [&]<class Word>(Lanes<Word>& to) {
        for (const int lane : LanesOf(mask)) {
          T value;
          std::memcpy(&value, from[lane] + i * sizeof(T), sizeof(T));
          to[lane] = static_cast<Word>(value);  // NOLINT(bugprone-signed-char-misuse): signed loads extend the sign
        }
      };
      registers_[i].wide ? load(warp.lanes<uint64_t>(registers_[i])) : load(warp[registers_[i]]);
    }
  });
}

void MemoryValue::toMemory(Warp& warp, const Lanes<uint8_t*>& to, Mask mask) const {
  withElement(*type_, [&]<class T>() {
    for (size_t i = 0; i < registers_.size(); ++i) {
      const auto store = [&]<class Word>(const Lanes<Word>& from) {
        for (const int lane : LanesOf(mask)) {
          const auto value = static_cast<T>(from[lane]);
          std::memcpy(to[lane] + i * sizeof(T), &value, sizeof(T));
        }
      };
      registers_[i].wide ? store(warp.lanes<uint64_t>(registers_[i])) : store(warp[registers_[i]]);
    }
  });
}

Reduction::Reduction(Decoder& d, const Type& type) : type_(&type) {
  const Decoder::Names names = {"and", "or", "xor", "exch", "add", "inc", "dec", "min", "max"};
  kind_ = static_cast<Kind>(std::ranges::find(names, d.takeOne(names)) - names.begin());
  d.take("noftz");
  const bool arithmetic = kind_ == Kind::Add || kind_ == Kind::Min || kind_ == Kind::Max;
  if (type.elementBits() < 16 || (type.isFloat() && !arithmetic)) refusePtx("it cannot combine .", type.name);
}

double Reduction::combine(double a, double b) const {
  if (kind_ != Kind::Add) return kind_ == Kind::Min ? std::fmin(a, b) : std::fmax(a, b);
  return type_->format == nullptr ? a + b : addToOdd(a, b);
}

uint64_t Reduction::combineBits(uint64_t a, uint64_t b) const {
  if (const FloatFormat* format = type_->format) return format->encode(combine(format->decode(a), format->decode(b)));
  if (type_->isFloat()) return std::bit_cast<uint64_t>(combine(std::bit_cast<double>(a), std::bit_cast<double>(b)));
  const bool less =
      type_->isSigned() ? static_cast<int64_t>(extend(a, *type_)) < static_cast<int64_t>(extend(b, *type_)) : a < b;
  switch (kind_) {
    case Kind::And: return a & b;
    case Kind::Or: return a | b;
    case Kind::Xor: return a ^ b;
    case Kind::Add: return a + b;
    case Kind::Increment: return a >= b ? 0 : a + 1;
    case Kind::Decrement: return a == 0 || a > b ? b : a - 1;
    case Kind::Min: return less ? a : b;
    case Kind::Max: return less ? b : a;
    case Kind::Exchange: break;
  }
  return b;
}

void Reduction::apply(uint8_t* target, const uint8_t* operand, uint32_t bytes, bool global) const {
  const auto flushed = [&](uint64_t bits) {
    return global && type_->format == &kF32 && (bits & 0x7F800000) == 0 ? bits & kF32.signBit() : bits;
  };
  const uint32_t step = type_->elementBits() / 8;
  for (uint32_t offset = 0; offset + step <= bytes; offset += step) {
    uint64_t a = 0, b = 0;
    std::memcpy(&a, target + offset, step);
    std::memcpy(&b, operand + offset, step);
    const uint64_t result = flushed(combineBits(flushed(a), flushed(b)));
    std::memcpy(target + offset, &result, step);
  }
}

}  // namespace warpsmith::sim
