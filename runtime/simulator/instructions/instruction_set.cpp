#include "runtime/simulator/instructions/instruction_set.h"

namespace warpsmith::sim {

Operation decodeOperation(Decoder& decoder) {
  static const InstructionSet instructions = [] {
    InstructionSet set;
    for (const auto add : {addAsyncCopies, addAtomics, addBarriers, addBitOperations, addComparisons, addControl,
                           addConversions, addFloatArithmetic, addIntegerArithmetic, addLoadsAndStores, addMatrixMoves,
                           addMBarriers, addMma, addMoves, addTcgen05, addWarpExchanges, addWgmma}) {
      add(set);
    }
    return set;
  }();
  const Type* type = decoder.peekType();
  const bool floating = type != nullptr && type->isFloat() && instructions.floating.contains(decoder.name());
  const auto& table = floating ? instructions.floating : instructions.any;
  const auto found = table.find(decoder.name());
  if (found == table.end()) refusePtx("the simulator does not know this instruction");
  return found->second(decoder);
}

Operation noOperation() {
  return [](Warp&, Mask) {};
}

}  // namespace warpsmith::sim
