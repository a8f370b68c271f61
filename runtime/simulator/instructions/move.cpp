// Moves, packing, clocks, and conversions between address spaces.
#include "runtime/simulator/instructions/lanewise.h"
#include "runtime/simulator/machine/machine.h"

namespace warpsmith::sim {
namespace {

int partBits(const Type& type, size_t parts) {
  if (type.kind != Type::Kind::Bits || (parts != 2 && parts != 4)) refusePtx("it packs 2 or 4 parts of a .b type");
  return type.bits / static_cast<int>(parts);
}

Operation pack(Decoder& d, const Type& type) {
  const size_t count = d.peek(1).terms.size();
  const int bits = partBits(type, count);
  const Register to = d.destination(type.bits);
  const std::vector<Register> parts = d.sources(count, bitsType(bits));
  return withStorage(type, [&]<class T>() -> Operation {
    return [=](Warp& warp, Mask mask) {
      Lanes<T> packed{};
      for (size_t i = 0; i < count; ++i) {
        const Lanes<uint32_t>& part = warp[parts[i]];
        for (int lane = 0; lane < kLanes; ++lane)
          packed[lane] |= (part[lane] & static_cast<T>(lowBits(bits))) << i * bits;
      }
      warp.write(to, packed, mask);
    };
  });
}

Operation unpack(Decoder& d, const Type& type) {
  const size_t count = d.peek().terms.size();
  const int bits = partBits(type, count);
  const std::vector<Register> parts = d.destinations(count, bits);
  const Register from = d.source(type);
  return withStorage(type, [&]<class T>() -> Operation {
    return [=](Warp& warp, Mask mask) {
      const Lanes<T> packed = warp.lanes<T>(from);
      for (size_t i = 0; i < count; ++i) {
        Lanes<uint32_t> part;
        for (int lane = 0; lane < kLanes; ++lane) part[lane] = static_cast<uint32_t>(packed[lane] >> i * bits);
        warp.write(parts[i], part, mask);
      }
    };
  });
}

/// Every clock counts nanoseconds.
Operation readClock(Decoder& d, const Type& type, int shift) {
  const Register to = d.destination(type.bits);
  d.skip();
  return [=](Warp& warp, Mask mask) {
    warp.notePoll();
    warp.fill(to, warp.block.machine.nanoseconds() >> shift, mask);
  };
}

Operation decodeMove(Decoder& d) {
  const Type& type = d.takeType({"pred", "b16", "b32", "b64", "u16", "u32", "u64", "s16", "s32", "s64", "f32", "f64"});
  d.instruction().kind = Instruction::Kind::Move;
  if (d.peek(0).terms.size() > 1) return unpack(d, type);
  if (d.peek(1).terms.size() > 1) return pack(d, type);
  const std::string_view source = d.peek(1).terms[0].name;
  for (const std::string_view clock : {"%globaltimer", "%globaltimer_lo", "%globaltimer_hi", "%clock", "%clock64"}) {
    if (source == clock) return readClock(d, type, clock.ends_with("_hi") ? 32 : 0);
  }
  return withStorage(type, [&]<class T>() { return uniform<1>(d, type, [](T a) { return a; }); });
}

Operation decodeConvertAddress(Decoder& d) {
  const bool toGeneric = !d.take("to");
  const uint64_t window = windowOf(d.takeSpace());
  return uniform<1>(d, d.takeType({"u64"}),
                    [offset = toGeneric ? window : 0 - window](uint64_t a) { return a + offset; });
}

Operation decodeIsSpace(Decoder& d) {
  const uint64_t window = windowOf(d.takeSpace());
  const Register to = d.destination(1);
  return lanewise([=](uint64_t address) { return windowOf(spaceOf(address)) == window; }, to, d.source(64));
}

constexpr uint64_t kRankField = uint64_t{0xFF} << kSharedRankShift;

Operation decodeMapAddress(Decoder& d) {
  d.requireSm(90);
  d.take("shared::cluster");
  const Type& type = d.takeType({"u32", "u64"});
  const Register to = d.destination(type.bits);
  const Register address = d.source(type);
  return [=, rank = d.source(32)](Warp& warp, Mask mask) {
    for (const int lane : LanesOf(mask)) {
      // A rank outside the cluster faults only if the address is used.
      const uint64_t field = uint64_t{std::min(warp[rank][lane], 0xFFU)} << kSharedRankShift;
      warp.set(to, lane, (warp.get(address, lane) & ~kRankField) | field);
    }
  };
}

Operation decodeRankOfAddress(Decoder& d) {
  d.requireSm(90);
  d.take("shared::cluster");
  const Type& type = d.takeType({"u32", "u64"});
  const Register to = d.destination(32);
  return withStorage(type, [&]<class T>() {
    return lanewise([](T a) { return static_cast<uint32_t>((a & kRankField) >> kSharedRankShift); }, to,
                    d.source(type));
  });
}

}  // namespace

void addMoves(InstructionSet& set) {
  set.any.insert({{"mov", decodeMove},
                  {"cvta", decodeConvertAddress},
                  {"isspacep", decodeIsSpace},
                  {"mapa", decodeMapAddress},
                  {"getctarank", decodeRankOfAddress}});
}

}  // namespace warpsmith::sim
