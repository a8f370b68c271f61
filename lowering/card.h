// The card that plans are chosen for. A launch uses all the multiprocessors that it finds.
#pragma once

#include <optional>

#include "dialects/mlir.h"

namespace warpsmith {

/// The constants of the matmul schedule's cost model, which `warpsmith refit` fits to timings. Times are in clocks, and
/// rates are those of one multiprocessor in a clock.
struct Rates {
  struct Field {
    StringRef name;
    double Rates::* value;
  };
  static ArrayRef<Field> fields();

  static constexpr double kClocksAMicrosecond = 1755;

  [[nodiscard]] bool isValid() const {
    return std::min({unitOverlap, memoryOverlap, streamOverlap}) >= 1 && idleRelief < 1;
  }

  /// Of a whole launch; and what each block of a cluster and each producer but the first, and each byte of a stage add
  /// to it.
  double launch, clusterLaunch, producerStart, stageByteStart;
  double fp8Multiplies;
  /// For a row of 128 bytes of shared memory: as an MMA reads it, and as it is filled.
  double sharedRead, sharedFill;
  /// What a clock of promotion takes from the tensor cores: in sums of 128 k, in shorter ones, and of multiplying
  /// scales.
  double promotion, shortPromotion, scaling;
  /// The instructions for each scale of a swapped tile. Any other takes 3.
  double swappedScale;
  /// For one warpgroup on its own: each clock of such work, each wait for sums, and each stage.
  double arithmetic, sumLatency, stage;
  /// For a producer to fill a stage, and for a pair of blocks to agree on one.
  double fill, pairStage;
  /// Bytes from L2: to one multiprocessor alone, and to each when all ask.
  double l2Bytes, sharedL2Bytes;
  /// For a row of 128 bytes that TMA fills with zeros.
  double zeroRow;
  /// Bytes from memory, and what a byte of output counts among them.
  double dramBytes, writeShare;
  /// For each output: through TMA, from registers, and through a DSMEM reduction. Then for each tile, and each
  /// reduction.
  double store, registerStore, dsmem, tile, reduction;
  /// From the request for a stage to its arrival.
  double latency;
  /// The exponents of the norms in which times overlap: those of a multiprocessor's units; and those with memory's, in
  /// a launch of one wave and of several.
  double unitOverlap, memoryOverlap, streamOverlap;
  /// The share of a wave's time that comes back as a higher clock, were all multiprocessors idle.
  double idleRelief;
  /// To dequantise 128 weights in registers.
  double dequantise;
  /// Of a warp that decodes 8 weights a thread, in a dense product: for each instruction, and besides.
  double decodeInstruction, decodeWord;
  /// What each clock of their wgmma adds to that: in 16 bits, and in FP8. Then the factors on it if a
  /// third warpgroup hides latency, and if registers hold only some of a tile's sums at a time.
  double decodeSixteenBit, decodeFp8, decodeThirdWarpgroup, decodeInParts;
  /// What each stage of decoded weights costs the multiprocessor, and one warpgroup on its own.
  double decodeStage, decodeStageWait;
  /// For each sum that a block sends in a DSMEM reduction by thread.
  double dsmemByThread;
};

struct Card {
  /// A kernel with `card = {arch = "sm_90a", sms = 78, dram_bytes = 25.0}` is planned for that card on that target.
  static constexpr StringLiteral kAttribute = "card";
  static constexpr int64_t kMostSms = 1024;
  static constexpr StringLiteral kValidRates =
      "rates are above 0, those named overlap at least 1, and idle_relief is below 1";

  [[nodiscard]] Card withSms(int64_t count) const;
  /// With what such an attribute says. Nothing if that is no card.
  [[nodiscard]] std::optional<Card> with(DictionaryAttr changes) const;

  int64_t sms = 0;
  /// Clusters of four or more blocks leave some idle.
  int64_t smsInLargeClusters = sms;
  /// None if the card has not been timed.
  std::optional<Rates> rates;
  /// Fewer multiprocessors that its architecture comes with, or that a server leaves it. They get plans of their own.
  ArrayRef<int64_t> fewerSms;
};

const Card& h200();

}  // namespace warpsmith
