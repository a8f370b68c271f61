// What the plan search asks of an MMA instruction. Each has its answers in a file of this folder.
#pragma once

#include "lowering/schedule/matmul/mainloops/mainloop.h"
#include "lowering/schedule/matmul/search.h"

namespace warpsmith::matmul {

class InstructionPlanner {
 public:
  virtual ~InstructionPlanner() = default;

  /// Refuses operands that it cannot multiply, and says what it can. `machine` is how to name the target.
  virtual llvm::Error checkFormats(const Problem& problem, StringRef machine) const = 0;

  /// The type that it needs the weights' codes converted to, if any.
  [[nodiscard]] virtual Type decodedWeights(const Problem& /*problem*/) const { return {}; }

  /// Adds its own defaults to `choices`, or says why it cannot go with them.
  virtual llvm::Error complete(const Problem& /*problem*/, Choices& /*choices*/) const {
    return llvm::Error::success();
  }
  [[nodiscard]] virtual llvm::Expected<const Mainloop*> mainloop(const Problem& problem,
                                                                 const Choices& choices) const = 0;
  /// `scale` is null if the mainloop applies the scales.
  [[nodiscard]] virtual tile::MmaAtom atom(Type a, Type b, Type scale) const = 0;

  /// `pins` will override their choices. For a card without rates they rise in size, and the better of a size comes
  /// first.
  [[nodiscard]] virtual SmallVector<Candidate, 0> candidates(const Problem& problem, const Choices& pins) const = 0;
};

}  // namespace warpsmith::matmul
