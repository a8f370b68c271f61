// Atomics, and the multimem instructions that work on every member of a multicast address.
#include <cstring>

#include "runtime/simulator/instructions/memory_operands.h"

namespace warpsmith::sim {
namespace {

/// atom and red.
Operation decodeAtomic(Decoder& d) {
  const Space space = d.takeSpace();
  const Ordering ordering = takeOrdering(d, space, {.strong = true});
  const bool returns = d.name() == "atom";
  MemoryValue old(d);
  MemoryValue operand = old, replacement = old;
  const std::optional<Reduction> reduction =
      returns && d.take("cas") ? std::optional<Reduction>() : Reduction(d, old.type());
  if (returns) old.takeDestinations(d);
  const Access access{space, d.address(space), old.bytes(), true};
  operand.takeSources(d);
  if (!reduction) replacement.takeSources(d);
  takeCacheHints(d);
  return [=](Warp& warp, Mask mask) {
    const Located located = locate(warp, access, mask);
    Machine& machine = warp.block.machine;
    ordering.before(warp);
    Staging operands, replacements, before;
    operand.toMemory(warp, operands.pointers, mask);
    replacement.toMemory(warp, replacements.pointers, mask);
    for (const int lane : LanesOf(mask)) {
      uint8_t* target = located.pointers[lane];
      if (holds(located.global, lane))
        machine.weak.settle(warp.block.grid.rank, reinterpret_cast<uintptr_t>(target), access.bytes);
      std::memcpy(before.pointers[lane], target, access.bytes);
      if (reduction) {
        reduction->apply(target, operands.pointers[lane], access.bytes, holds(located.global, lane));
      } else if (std::memcmp(target, operands.pointers[lane], access.bytes) == 0) {
        std::memcpy(target, replacements.pointers[lane], access.bytes);
      }
      std::memcmp(before.pointers[lane], target, access.bytes) == 0 ? warp.notePoll() : machine.noteProgress();
    }
    old.toRegisters(warp, before.pointers, mask);
    ordering.after(warp);
  };
}

std::vector<uint64_t> membersAt(Warp& warp, const Address& address, uint32_t bytes, int lane) {
  const uint64_t multicast = warp.get(address, lane);
  requireAligned(multicast, bytes);
  return warp.block.machine.memory.membersOf(multicast, bytes);
}

/// Sums 16-bit floats in f32 and rounds once.
void sumInFloats(const Reduction& reduction, const FloatFormat& format, std::span<const MemoryValue::Buffer> parts,
                 uint8_t* result, uint32_t bytes) {
  for (uint32_t offset = 0; offset < bytes; offset += 2) {
    const auto element = [&](const MemoryValue::Buffer& part) {
      return format.decode(part[offset] | part[offset + 1] << 8);
    };
    float total = element(parts[0]);
    for (const auto& part : parts.subspan(1)) total = static_cast<float>(reduction.combine(total, element(part)));
    const auto code = static_cast<uint16_t>(format.encode(total));
    std::memcpy(result + offset, &code, sizeof code);
  }
}

Operation decodeMulticastLoad(Decoder& d, const Ordering& ordering, MemoryValue value) {
  const Reduction reduction(d, value.type());
  const bool inFloats = value.type().isFloat() && value.type().elementBits() == 16 && d.take("acc::f32");
  value.takeDestinations(d);
  return [=, address = d.address(Space::Global)](Warp& warp, Mask mask) {
    Machine& machine = warp.block.machine;
    const uint32_t bytes = value.bytes();
    Staging results;
    std::vector<MemoryValue::Buffer> parts;
    for (const int lane : LanesOf(mask)) {
      parts.clear();
      for (const uint64_t member : membersAt(warp, address, bytes, lane)) {
        machine.proxies.check(warp.block, Proxy::Multicast, member, bytes);
        machine.weak.load(agentOf(warp), member, parts.emplace_back().data(), bytes, ordering.strong);
      }
      // The switch promises no order.
      machine.random.shuffle(parts);
      if (inFloats) {
        sumInFloats(reduction, *value.type().format, parts, results.pointers[lane], bytes);
        continue;
      }
      results.buffers[lane] = parts[0];
      for (size_t i = 1; i < parts.size(); ++i) reduction.apply(results.pointers[lane], parts[i].data(), bytes, false);
    }
    value.toRegisters(warp, results.pointers, mask);
    if (ordering.strong) warp.notePoll();
    ordering.after(warp);
  };
}

Operation decodeMultimem(Decoder& d) {
  d.requireSm(90);
  d.take("global");
  d.kernel().synchronises = d.kernel().mixesGlobalProxies = true;
  const std::string_view kind = d.takeOne({"ld_reduce", "st", "red"});
  const Ordering ordering = takeOrdering(d, Space::Global, {.strong = kind == "red", .scope = Scope::System});
  MemoryValue value(d);
  if (value.bytes() < 4 || value.bytes() > 16) refusePtx("it moves 4 to 16 bytes");
  if (kind == "ld_reduce") return decodeMulticastLoad(d, ordering, value);

  const std::optional<Reduction> reduction = kind == "st" ? std::optional<Reduction>() : Reduction(d, value.type());
  const Address address = d.address(Space::Global);
  value.takeSources(d);
  return [=](Warp& warp, Mask mask) {
    Machine& machine = warp.block.machine;
    const uint32_t bytes = value.bytes();
    ordering.before(warp);
    Staging operands;
    value.toMemory(warp, operands.pointers, mask);
    for (const int lane : LanesOf(mask)) {
      for (const uint64_t member : membersAt(warp, address, bytes, lane)) {
        machine.proxies.noteStore(warp.block, Proxy::Multicast, member, bytes);
        if (reduction) {
          reduction->apply(locateForCopy(warp.block, member, bytes, true), operands.pointers[lane], bytes, true);
        } else {
          machine.weak.store(agentOf(warp), member, operands.pointers[lane], bytes, value.type().bytes(),
                             ordering.strong);
        }
      }
    }
    machine.noteProgress();
  };
}

}  // namespace

void addAtomics(InstructionSet& set) {
  set.any.insert({{"atom", decodeAtomic}, {"red", decodeAtomic}, {"multimem", decodeMultimem}});
}

}  // namespace warpsmith::sim
