// What each GPU architecture has, as data. target.cpp is the table.
#pragma once

#include <optional>

#include "llvm/ADT/StringExtras.h"
#include "lowering/card.h"

namespace warpsmith {

class ThreadEmitter;
namespace matmul {
class InstructionPlanner;
}  // namespace matmul

/// The code that a family of tensor-core instructions brings with it.
struct MmaInstruction {
  static ArrayRef<MmaInstruction> all();

  /// The mnemonic of its atom in the tile dialect.
  StringRef atom;
  void (*addThreadRules)(ThreadEmitter&);
  const matmul::InstructionPlanner& (*planner)();
};

/// A way to fill shared memory in the background.
enum class CopyEngine : uint8_t { CpAsync, Tma, TmaMulticast };

/// A GPU architecture that we compile for.
struct Target {
  /// As ptxas spells it, such as "sm_90a".
  StringRef name;
  /// The compute capability times ten.
  int sm = 0;
  /// The most shared memory that one block can have.
  int64_t sharedBytes = 0;
  /// Of `MmaInstruction::all`. A matmul takes the first that can multiply its operands.
  ArrayRef<StringRef> atoms;
  ArrayRef<CopyEngine> copyEngines;
  Card card;

  static ArrayRef<Target> all();
  static std::optional<Target> find(StringRef name);

  [[nodiscard]] bool hasAtom(StringRef atom) const { return llvm::is_contained(atoms, atom); }
  [[nodiscard]] bool has(CopyEngine engine) const { return llvm::is_contained(copyEngines, engine); }
  /// Unlike that of a target with an `a` or an `f`, its PTX does.
  [[nodiscard]] bool runsOnLaterFamilies() const { return llvm::isDigit(name.back()); }
  /// What a block can count on. Some later cards have less.
  [[nodiscard]] int64_t portableSharedBytes() const;
  [[nodiscard]] bool hasFp8Conversions() const { return sm >= 89; }
  [[nodiscard]] bool hasFp4AndFp6Conversions() const { return sm >= 100; }
  /// And with them elect.sync, setmaxnreg and mbarrier.try_wait.
  [[nodiscard]] bool hasClusters() const { return sm >= 90; }
  [[nodiscard]] bool hasDependentLaunch() const { return sm >= 90; }
  /// A tensor map may start before its tensor. Blackwell's TMA may touch more of a map than its boxes.
  [[nodiscard]] bool hasRaggedTensorMaps() const { return sm == 90; }
  [[nodiscard]] bool hasMultimem() const { return sm >= 90; }
};

}  // namespace warpsmith
