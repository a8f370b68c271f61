// Turns a function of scalars into an instruction whose loop over the lanes the host compiler can vectorise.
#pragma once

#include <type_traits>

#include "runtime/simulator/instructions/instruction_set.h"
#include "runtime/simulator/machine/warp.h"

namespace warpsmith::sim {

template <class T>
using Storage = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <class T>
T fromStorage(Storage<T> bits) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<T>(bits);
  } else {
    return static_cast<T>(bits);
  }
}

template <class T>
Storage<T> toStorage(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<Storage<T>>(value);
  } else {
    return static_cast<Storage<T>>(value);
  }
}

template <class Function, class Result, class... Arguments, size_t... kIndex>
Operation bindLanewise(Function function, Result (Function::*)(Arguments...) const, Register to,
                       std::array<Register, sizeof...(Arguments)> from, std::index_sequence<kIndex...>) {
  return [=](Warp& warp, Mask mask) {
    Lanes<Storage<Result>> results;
    for (int lane = 0; lane < kLanes; ++lane) {
      results[lane] =
          toStorage(function(fromStorage<Arguments>(warp.lanes<Storage<Arguments>>(from[kIndex])[lane])...));
    }
    warp.write(to, results, mask);
  };
}

/// `function` runs on inactive lanes too, so it must be defined for every input. Its parameter and result types must
/// have 64 bits exactly where the registers do.
template <class Function, class... Registers>
Operation lanewise(Function function, Register to, Registers... from) {
  return bindLanewise(function, &Function::operator(), to, {from...}, std::index_sequence_for<Registers...>());
}

/// Takes the destination and `kCount` sources, which all have one type.
template <size_t kCount, class Function>
Operation uniform(Decoder& decoder, const Type& type, Function function) {
  const Register to = decoder.destination(type.bits);
  std::array<Register, kCount> from;
  for (Register& source : from) source = decoder.source(type);
  return bindLanewise(function, &Function::operator(), to, from, std::make_index_sequence<kCount>());
}

/// Calls `make<T>()` with the unsigned type in which registers of `type` are kept.
template <class Make>
Operation withStorage(const Type& type, Make make) {
  return type.bits == 64 ? make.template operator()<uint64_t>() : make.template operator()<uint32_t>();
}

/// Calls `make<T>()` with the C++ integer type of `type`.
template <class Make>
auto withInteger(const Type& type, Make make) {
  if (type.bits == 16)
    return type.isSigned() ? make.template operator()<int16_t>() : make.template operator()<uint16_t>();
  if (type.bits == 32)
    return type.isSigned() ? make.template operator()<int32_t>() : make.template operator()<uint32_t>();
  return type.isSigned() ? make.template operator()<int64_t>() : make.template operator()<uint64_t>();
}

/// The low bits of `bits` as an integer of `type`, extended to 64 bits.
inline uint64_t extend(uint64_t bits, const Type& type) {
  const int spare = 64 - type.elementBits();
  return type.isSigned() ? static_cast<int64_t>(bits << spare) >> spare : bits << spare >> spare;
}

}  // namespace warpsmith::sim
