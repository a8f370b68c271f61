// One statement, as the instruction that decodes it sees it. Whatever the instruction does not take is refused.
#pragma once

#include <initializer_list>

#include "runtime/simulator/fault.h"
#include "runtime/simulator/ptx/syntax.h"
#include "runtime/simulator/ptx/type.h"

namespace warpsmith::sim {

class KernelBuilder;

class Decoder {
 public:
  using Names = std::initializer_list<std::string_view>;
  /// Loads, stores and conversions take registers that are wider than their type.
  enum class Fit { Exact, AtLeast };

  Decoder(KernelBuilder& builder, const Statement& statement, Instruction& instruction);
  /// Refuses modifiers and operands that are left over.
  void finish() const;

  std::string_view name() const { return name_; }
  Instruction& instruction() { return instruction_; }
  Kernel& kernel();
  const Target& target() { return kernel().target; }
  void requireSm(int sm);
  /// For instructions that only `sm_NNa` targets from `first` to `last` have.
  void requireSpecificSm(int first, int last);

  bool take(std::string_view modifier);
  /// The one that is present, or empty.
  std::string_view takeAny(Names modifiers);
  std::string_view takeOne(Names modifiers);
  /// What follows `prefix` in the first modifier that starts with it, or empty.
  std::string_view takePrefixed(std::string_view prefix);
  const Type& takeType();
  const Type& takeType(Names allowed);
  /// The first type among the modifiers, without taking it.
  const Type* peekType() const;
  Space takeSpace();
  /// 1 without .v2, .v4 or .v8.
  int takeVectorLength();
  std::optional<Rounding> takeRounding();

  // Operands are taken from left to right.

  size_t operandCount() const { return statement_.operands.size(); }
  bool hasOperand() const { return next_ < statement_.operands.size(); }
  const Operand& peek(size_t ahead = 0) const;
  void skip();
  Register source(const Type& type, Fit fit = Fit::Exact);
  Register source(int bits);
  Register destination(int bits, Fit fit = Fit::Exact);
  /// `d` or `d|p`. Writes to an absent predicate are lost.
  std::pair<Register, Register> destinationAndPredicate(int bits);
  /// A vector of `count`, which may do without its braces if it has one element.
  std::vector<Register> sources(size_t count, const Type& type, Fit fit = Fit::Exact);
  std::vector<Register> destinations(size_t count, int bits, Fit fit = Fit::Exact);
  /// For a place that takes a predicate or a number.
  bool nextIsPredicate() const;
  Predicate predicate();
  uint64_t immediate();
  Address address(Space space);
  /// `[map, {coordinates}]`.
  std::pair<Address, std::vector<Register>> tensorAddress(size_t rank);
  void branchTarget();

  Register constant(uint64_t value, int bits = 32);

 private:
  const Operand& nextOperand(Operand::Kind kind);
  const std::vector<Term>& nextVector(size_t count);
  Register read(const Term& term, const Type& type, Fit fit);
  Register write(const Term& term, int bits, Fit fit);
  Predicate readPredicate(Term term);
  Address readAddress(const Term& term, Space space);

  KernelBuilder& builder_;
  const Statement& statement_;
  Instruction& instruction_;
  std::string_view name_;
  std::vector<std::string_view> modifiers_;
  size_t next_ = 0;
};

/// The untyped type of that width, or the predicate type for one bit.
const Type& bitsType(int bits);

}  // namespace warpsmith::sim
