// The start of each rank's workspace, where the ops of peer_ops.td keep their state. All of it starts as zeros.
#pragma once

#include <cstdint>

namespace warpsmith::tile::peer_state {

/// An i32: a `Fault`, and from bit 8 on the number of the rank that it concerns plus one, where that is known.
inline constexpr int64_t kStatus = 0;
enum class Fault : uint8_t { None, Timeout, Mismatch, Overlap };
inline constexpr int64_t kFaultBits = 8;

/// An i64 whose low bits count the blocks that have left the current call, and whose others count finished calls.
inline constexpr int64_t kFinished = 128;
inline constexpr int64_t kBlockBits = 16;
/// An i64 that counts the calls that have begun.
inline constexpr int64_t kBegun = 256;

/// An i64 for each block, phase and rank, in that order: the call that has reached the barrier, above its signature.
inline constexpr int64_t kFlags = 1024;
inline constexpr int64_t kSignatureBits = 24;
inline constexpr int64_t kMostBlocks = 2048;

constexpr int64_t bytes(int64_t world) { return kFlags + kMostBlocks * 2 * world * 8; }

}  // namespace warpsmith::tile::peer_state
