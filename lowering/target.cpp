// The target table: the one place that names the MMA instructions and the architectures.
#include "lowering/target.h"

#include <array>

namespace warpsmith {

void addMmaSyncRules(ThreadEmitter& emitter);
void addTcgen05Rules(ThreadEmitter& emitter);
void addWarpMmaRules(ThreadEmitter& emitter);
void addWgmmaRules(ThreadEmitter& emitter);

namespace matmul {
const InstructionPlanner& mmaSyncPlanner();
const InstructionPlanner& tcgen05Planner();
const InstructionPlanner& warpMmaPlanner();
const InstructionPlanner& wgmmaPlanner();
}  // namespace matmul

namespace {

constexpr auto kInstructions = std::to_array<MmaInstruction>({
    {"wgmma", addWgmmaRules, matmul::wgmmaPlanner},
    {"tcgen05", addTcgen05Rules, matmul::tcgen05Planner},
    {"warp_mma", addWarpMmaRules, matmul::warpMmaPlanner},
    {"mma_sync", addMmaSyncRules, matmul::mmaSyncPlanner},
});

constexpr std::array<StringRef, 1> kAmpereAtoms = {"mma_sync"};
constexpr std::array<StringRef, 1> kHopperAtoms = {"wgmma"};
constexpr std::array<StringRef, 1> kSm100Atoms = {"tcgen05"};
constexpr std::array<StringRef, 2> kSm120Atoms = {"warp_mma", "mma_sync"};

constexpr std::array kCpAsync = {CopyEngine::CpAsync};
constexpr std::array kTma = {CopyEngine::CpAsync, CopyEngine::Tma};
constexpr std::array kTmaMulticast = {CopyEngine::CpAsync, CopyEngine::Tma, CopyEngine::TmaMulticast};

constexpr Card kA100 = {108};
constexpr Card kA10 = {72};
constexpr Card kOrin = {16};
constexpr Card kL40S = {142};
constexpr Card kB200 = {148};
constexpr Card kRtx5090 = {170};
constexpr Card kDgxSpark = {48};

}  // namespace

ArrayRef<MmaInstruction> MmaInstruction::all() { return kInstructions; }

ArrayRef<Target> Target::all() {
  static const auto kTargets = std::to_array<Target>({
      {"sm_80", 80, 166912, kAmpereAtoms, kCpAsync, kA100},
      {"sm_86", 86, 101376, kAmpereAtoms, kCpAsync, kA10},
      {"sm_87", 87, 166912, kAmpereAtoms, kCpAsync, kOrin},
      {"sm_89", 89, 101376, kAmpereAtoms, kCpAsync, kL40S},
      {"sm_90a", 90, 232448, kHopperAtoms, kTmaMulticast, h200()},
      {"sm_100a", 100, 232448, kSm100Atoms, kTmaMulticast, kB200},
      {"sm_100f", 100, 232448, kSm100Atoms, kTmaMulticast, kB200},
      {"sm_103a", 103, 232448, kSm100Atoms, kTmaMulticast, kB200},
      {"sm_120a", 120, 101376, kSm120Atoms, kTma, kRtx5090},
      {"sm_120f", 120, 101376, kSm120Atoms, kTma, kRtx5090},
      {"sm_121a", 121, 101376, kSm120Atoms, kTma, kDgxSpark},
  });
  return kTargets;
}

int64_t Target::portableSharedBytes() const {
  int64_t bytes = sharedBytes;
  for (const Target& later : all())
    if (later.sm > sm && runsOnLaterFamilies()) bytes = std::min(bytes, later.sharedBytes);
  return bytes;
}

std::optional<Target> Target::find(StringRef name) {
  for (const Target& target : all())
    if (target.name == name) return target;
  return std::nullopt;
}

}  // namespace warpsmith
