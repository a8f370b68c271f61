// Instructions that pass values between the lanes of a warp.
#include "runtime/simulator/instructions/warp_exchange.h"

#include "runtime/simulator/instructions/lanewise.h"
#include "runtime/simulator/machine/address_space.h"

namespace warpsmith::sim {
namespace {

/// Takes the member mask, and runs `exchange(warp, group)` for each group of lanes that is complete.
template <class Exchange>
Operation amongMembers(Decoder& d, Exchange exchange) {
  d.takeOne({"sync"});
  return [=, members = d.source(32)](Warp& warp, Mask mask) {
    Mask ready = lanesWithAllMembers(warp, members, mask, mask);
    warp.stall(mask & ~ready);
    while (ready != 0) {
      const Mask group = warp[members][firstLane(ready)] & ready;
      ready &= ~group;
      exchange(warp, group);
    }
  };
}

Operation decodeShuffle(Decoder& d) {
  const char mode = d.takeOne({"up", "down", "bfly", "idx"})[0];
  d.takeType({"b32"});
  const bool tellsRange = d.peek().kind == Operand::Kind::Pair;
  const auto to = d.destinationAndPredicate(32);
  const Register value = d.source(32), selector = d.source(32), control = d.source(32);
  return amongMembers(d, [=](Warp& warp, Mask group) {
    Lanes<uint32_t> results;
    Mask inRange = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
      const int b = static_cast<int>(warp[selector][lane] & 31);
      const int segment = static_cast<int>(warp[control][lane] >> 8 & 31);
      const int bound = (lane & segment) | (static_cast<int>(warp[control][lane] & 31) & ~segment);
      int from = mode == 'b'   ? lane ^ b
                 : mode == 'i' ? (lane & segment) | (b & ~segment)
                 : mode == 'u' ? lane - b
                               : lane + b;
      if (mode == 'u' ? from >= bound : from <= bound) {
        inRange |= bitOf(lane);
      } else {
        from = lane;
      }
      results[lane] = holds(group, from) ? warp[value][from] : kPoison * 0x01010101U;
    }
    warp.write(to.first, results, group);
    if (tellsRange) warp.writePredicate(to.second, inRange, group);
  });
}

Operation decodeVote(Decoder& d) {
  const std::string_view mode = d.takeOne({"all", "any", "uni", "ballot"});
  const Register to = d.destination(d.takeType({mode == "ballot" ? "b32" : "pred"}).bits);
  return amongMembers(d, [=, voter = d.predicate()](Warp& warp, Mask group) {
    const Mask votes = warp.test(voter) & group;
    const bool carried = mode == "any" ? votes != 0 : votes == group || (mode == "uni" && votes == 0);
    warp.fill(to, mode == "ballot" ? votes : static_cast<uint32_t>(carried), group);
  });
}

Operation decodeMatch(Decoder& d) {
  const bool all = d.takeOne({"any", "all"}) == "all";
  const Type& type = d.takeType({"b32", "b64"});
  const auto to = d.destinationAndPredicate(32);
  return amongMembers(d, [=, value = d.source(type)](Warp& warp, Mask group) {
    Lanes<uint32_t> equal{};
    for (const int lane : LanesOf(group)) {
      for (const int other : LanesOf(group))
        equal[lane] |= warp.get(value, lane) == warp.get(value, other) ? bitOf(other) : 0;
    }
    if (!all) return warp.write(to.first, equal, group);
    const bool same = equal[firstLane(group)] == group;
    warp.fill(to.first, same ? group : 0, group);
    warp.fill(to.second, same ? 1 : 0, group);
  });
}

template <class Combine>
Operation reduceWith(Decoder& d, Combine combine) {
  const Register to = d.destination(32);
  return amongMembers(d, [=, value = d.source(32)](Warp& warp, Mask group) {
    uint32_t total = warp[value][firstLane(group)];
    for (const int lane : LanesOf(group & (group - 1))) total = combine(total, warp[value][lane]);
    warp.fill(to, total, group);
  });
}

Operation decodeReduce(Decoder& d) {
  const std::string_view kind = d.takeOne({"add", "min", "max", "and", "or", "xor"});
  const uint32_t bias = d.takeType({"b32", "u32", "s32"}).isSigned() ? 0x80000000 : 0;
  if (kind == "add") return reduceWith(d, std::plus());
  if (kind == "and") return reduceWith(d, std::bit_and());
  if (kind == "or") return reduceWith(d, std::bit_or());
  if (kind == "xor") return reduceWith(d, std::bit_xor());
  return reduceWith(
      d, [=, min = kind == "min"](uint32_t a, uint32_t b) { return ((a ^ bias) < (b ^ bias)) == min ? a : b; });
}

Operation decodeElect(Decoder& d) {
  d.requireSm(90);
  return amongMembers(d, [to = d.destinationAndPredicate(32)](Warp& warp, Mask group) {
    warp.fill(to.first, firstLane(group), group);
    warp.writePredicate(to.second, bitOf(firstLane(group)), group);
  });
}

Operation decodeActiveMask(Decoder& d) {
  return [to = d.destination(d.takeType({"b32"}).bits)](Warp& warp, Mask mask) { warp.fill(to, mask, mask); };
}

}  // namespace

Mask lanesWithAllMembers(Warp& warp, Register members, Mask lanes, Mask present) {
  const Lanes<uint32_t>& masks = warp[members];
  const Mask absent = warp.live & ~present;
  Mask ready = 0, included = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    ready |= (masks[lane] & absent) == 0 ? kLaneBits[lane] : 0;
    included |= masks[lane] & kLaneBits[lane];
  }
  if ((lanes & ~included) != 0) misuse("lane ", firstLane(lanes & ~included), " is not in its own member mask");
  return ready & lanes;
}

void addWarpExchanges(InstructionSet& set) {
  set.any.insert({{"shfl", decodeShuffle},
                  {"vote", decodeVote},
                  {"match", decodeMatch},
                  {"redux", decodeReduce},
                  {"elect", decodeElect},
                  {"activemask", decodeActiveMask}});
}

}  // namespace warpsmith::sim
