#include "lowering/card.h"

#include <array>
#include <cmath>

namespace warpsmith {

ArrayRef<Rates::Field> Rates::fields() {
  static constexpr auto kFields = std::to_array<Field>({
      {"launch", &Rates::launch},
      {"cluster_launch", &Rates::clusterLaunch},
      {"producer_start", &Rates::producerStart},
      {"stage_byte_start", &Rates::stageByteStart},
      {"fp8_multiplies", &Rates::fp8Multiplies},
      {"shared_read", &Rates::sharedRead},
      {"shared_fill", &Rates::sharedFill},
      {"promotion", &Rates::promotion},
      {"short_promotion", &Rates::shortPromotion},
      {"scaling", &Rates::scaling},
      {"swapped_scale", &Rates::swappedScale},
      {"arithmetic", &Rates::arithmetic},
      {"sum_latency", &Rates::sumLatency},
      {"stage", &Rates::stage},
      {"fill", &Rates::fill},
      {"pair_stage", &Rates::pairStage},
      {"l2_bytes", &Rates::l2Bytes},
      {"shared_l2_bytes", &Rates::sharedL2Bytes},
      {"zero_row", &Rates::zeroRow},
      {"dram_bytes", &Rates::dramBytes},
      {"write_share", &Rates::writeShare},
      {"store", &Rates::store},
      {"register_store", &Rates::registerStore},
      {"dsmem", &Rates::dsmem},
      {"tile", &Rates::tile},
      {"reduction", &Rates::reduction},
      {"latency", &Rates::latency},
      {"unit_overlap", &Rates::unitOverlap},
      {"memory_overlap", &Rates::memoryOverlap},
      {"stream_overlap", &Rates::streamOverlap},
      {"idle_relief", &Rates::idleRelief},
      {"dequantise", &Rates::dequantise},
      {"decode_instruction", &Rates::decodeInstruction},
      {"decode_word", &Rates::decodeWord},
      {"decode_sixteen_bit", &Rates::decodeSixteenBit},
      {"decode_fp8", &Rates::decodeFp8},
      {"decode_third_warpgroup", &Rates::decodeThirdWarpgroup},
      {"decode_in_parts", &Rates::decodeInParts},
      {"decode_stage", &Rates::decodeStage},
      {"decode_stage_wait", &Rates::decodeStageWait},
      {"dsmem_by_thread", &Rates::dsmemByThread},
  });
  return kFields;
}

Card Card::withSms(int64_t count) const {
  // Clusters of four blocks leave about the same share of any card idle.
  return {count, std::max<int64_t>(smsInLargeClusters * count / sms, 1), rates, fewerSms};
}

std::optional<Card> Card::with(DictionaryAttr changes) const {
  const auto count = changes.getAs<IntegerAttr>("sms");
  if (!rates || !count || !count.getValue().sgt(0) || count.getValue().sgt(kMostSms)) return std::nullopt;
  Rates own = *rates;
  for (const auto [name, value] : Rates::fields()) {
    if (const auto given = changes.getAs<FloatAttr>(name)) own.*value = given.getValueAsDouble();
    if (!std::isnormal(own.*value) || own.*value < 0) return std::nullopt;
  }
  Card card = withSms(count.getValue().getSExtValue());
  card.rates = own;
  return own.isValid() ? std::optional(card) : std::nullopt;
}

const Card& h200() {
  static constexpr auto kFewerSms = std::to_array<int64_t>({112, 78});
  // From `warpsmith refit`; docs/matmul.md says on what.
  static constexpr Rates kRates = {
      .launch = 3150,
      .clusterLaunch = 20,
      .producerStart = 296,
      .stageByteStart = 0.0278,
      .fp8Multiplies = 5100,
      .sharedRead = 0.606,
      .sharedFill = 0.889,
      .promotion = 1.32,
      .shortPromotion = 1.49,
      .scaling = 1.78,
      .swappedScale = 4.8,
      .arithmetic = 1.9,
      .sumLatency = 93.1,
      .stage = 54.6,
      .fill = 399,
      .pairStage = 27.4,
      .l2Bytes = 69,
      .sharedL2Bytes = 60.1,
      .zeroRow = 4.79,
      .dramBytes = 19.1,
      .writeShare = 0.82,
      .store = 0.0819,
      .registerStore = 0.209,
      .dsmem = 0.601,
      .tile = 46,
      .reduction = 658,
      .latency = 1160,
      .unitOverlap = 39.4,
      .memoryOverlap = 2.62,
      .streamOverlap = 3,
      .idleRelief = 0.175,
      .dequantise = 4.22,
      .decodeInstruction = 0.613,
      .decodeWord = 16.6,
      .decodeSixteenBit = 0.775,
      .decodeFp8 = 0.661,
      .decodeThirdWarpgroup = 0.894,
      .decodeInParts = 1.34,
      .decodeStage = 124,
      .decodeStageWait = 278,
      .dsmemByThread = 0.33,
  };
  static constexpr Card kCard = {132, 120, kRates, kFewerSms};
  return kCard;
}

}  // namespace warpsmith
