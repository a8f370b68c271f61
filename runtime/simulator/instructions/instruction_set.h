// Maps each opcode to the function that decodes it. One file of this folder holds one family of instructions.
#pragma once

#include <unordered_map>

#include "runtime/simulator/ptx/decoder.h"

namespace warpsmith::sim {

using Decode = Operation (*)(Decoder&);

struct InstructionSet {
  std::unordered_map<std::string_view, Decode> any;
  /// Preferred when the first type of the instruction is a float.
  std::unordered_map<std::string_view, Decode> floating;
};

/// Null for branches and exits, which the warp handles itself.
Operation decodeOperation(Decoder& decoder);

/// For hints, and for instructions that only change timing.
Operation noOperation();

void addAsyncCopies(InstructionSet& set);
void addAtomics(InstructionSet& set);
void addBarriers(InstructionSet& set);
void addBitOperations(InstructionSet& set);
void addComparisons(InstructionSet& set);
void addControl(InstructionSet& set);
void addConversions(InstructionSet& set);
void addFloatArithmetic(InstructionSet& set);
void addIntegerArithmetic(InstructionSet& set);
void addLoadsAndStores(InstructionSet& set);
void addMatrixMoves(InstructionSet& set);
void addMBarriers(InstructionSet& set);
void addMma(InstructionSet& set);
void addMoves(InstructionSet& set);
void addTcgen05(InstructionSet& set);
void addWarpExchanges(InstructionSet& set);
void addWgmma(InstructionSet& set);

}  // namespace warpsmith::sim
