#pragma once

#include "dialects/fuse/port.h"
#include "llvm/ADT/DenseSet.h"

namespace warpsmith::fuse {

inline constexpr int64_t kMostRanks = 64;
/// Rows travel between ranks in pieces of this many bytes.
inline constexpr int64_t kExchangeBytes = 16;

/// A kernel that runs on several ranks. It has at most one op of each kind, and this attribute:
///
///     ranks = {world = 8, transport = "auto", mode = "auto", one_shot_tokens = 4, low_latency_tokens = 128}
///
/// Only `world` is required. The last two are the most rows for which the one-shot form and the low-latency mode are
/// chosen.
struct Collective {
  static constexpr StringLiteral kAttribute = "ranks";

  /// Nothing for an ordinary kernel.
  static std::optional<Collective> of(KernelOp kernel);
  static LogicalResult verify(KernelOp kernel);

  [[nodiscard]] bool isSharded(Value value) const { return sharded.contains(value); }
  /// Whether every rank could compute the rows that it gathers, if it had every row of the sum.
  [[nodiscard]] bool canSkipGather() const;

  KernelOp kernel;
  int64_t world = 0;
  StringRef transport = "auto";
  StringRef mode = "auto";
  std::optional<int64_t> oneShotTokens, lowLatencyTokens;
  /// Either may be null.
  ReduceScatterOp reduce;
  AllGatherOp gather;
  DenseSet<Value> sharded;
};

}  // namespace warpsmith::fuse
