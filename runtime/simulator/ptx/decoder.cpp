#include "runtime/simulator/ptx/decoder.h"

#include <algorithm>

#include "runtime/simulator/machine/address_space.h"
#include "runtime/simulator/ptx/kernel_builder.h"

namespace warpsmith::sim {
namespace {

uint64_t literalBits(const Term& term, const Type& type) {
  if (type.kind == Type::Kind::Predicate) return term.value != 0 ? 1 : 0;
  if (term.kind == Term::Kind::Integer) {
    if (type.isFloat()) refusePtx("an integer stands where .", type.name, " is needed");
    return term.value;
  }
  if (type.bits < 32 || type.elements != 1) refusePtx("a float literal stands where .", type.name, " is needed");
  if (term.kind == Term::Kind::Double) {
    return type.bits == 64 ? term.value : kF32.encode(std::bit_cast<double>(term.value));
  }
  return type.bits == 32 ? term.value : std::bit_cast<uint64_t>(double{kF32.decode(term.value)});
}

void checkWidth(std::string_view name, int has, int needs, Decoder::Fit fit) {
  if (has == needs || (fit == Decoder::Fit::AtLeast && has > needs && needs > 1)) return;
  refusePtx(name, " has ", has, " bits where ", needs, " are needed");
}

}  // namespace

const Type& bitsType(int bits) {
  const Type* type = findType(bits == 1 ? "pred" : text("b", bits));
  if (type == nullptr) refusePtx("there is no register of ", bits, " bits");
  return *type;
}

Decoder::Decoder(KernelBuilder& builder, const Statement& statement, Instruction& instruction)
    : builder_(builder), statement_(statement), instruction_(instruction) {
  std::string_view rest = statement.opcode;
  for (size_t dot = 0; (dot = rest.rfind('.')) != std::string_view::npos; rest = rest.substr(0, dot)) {
    modifiers_.push_back(rest.substr(dot + 1));
  }
  std::ranges::reverse(modifiers_);
  name_ = rest;
  if (statement.guard) instruction.guard = readPredicate(*statement.guard);
}

void Decoder::finish() const {
  if (!modifiers_.empty()) refusePtx("the simulator does not support .", modifiers_.front(), " here");
  if (hasOperand()) refusePtx("too many operands");
}

Kernel& Decoder::kernel() { return builder_.kernel(); }

void Decoder::requireSm(int sm) {
  if (target().sm < sm) refusePtx("needs sm_", sm, " or later, but the target is ", target().name);
}

void Decoder::requireSpecificSm(int first, int last) {
  if (target().specific && target().sm >= first && target().sm <= last) return;
  refusePtx("needs sm_", first, "a", first == last ? "" : text(" to sm_", last, "a"), ", but the target is ",
            target().name);
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

std::string_view Decoder::takeAny(Names modifiers) {
  const auto found = std::ranges::find_first_of(modifiers_, modifiers);
  if (found == modifiers_.end()) return {};
  const std::string_view modifier = *found;
  modifiers_.erase(found);
  return modifier;
}

std::string_view Decoder::takeOne(Names modifiers) {
  if (const std::string_view found = takeAny(modifiers); !found.empty()) return found;
  std::string choices;
  for (const std::string_view modifier : modifiers) choices += text(" .", modifier);
  refusePtx("the simulator needs one of", choices);
}

std::string_view Decoder::takePrefixed(std::string_view prefix) {
  for (const std::string_view modifier : modifiers_) {
    if (!modifier.starts_with(prefix)) continue;
    take(modifier);
    return modifier.substr(prefix.size());
  }
  return {};
}

const Type* Decoder::peekType() const {
  for (const std::string_view modifier : modifiers_) {
    if (const Type* type = findType(modifier)) return type;
  }
  return nullptr;
}

const Type& Decoder::takeType() {
  const Type* type = peekType();
  if (type == nullptr) refusePtx("a type that the simulator supports is missing");
  take(type->name);
  return *type;
}

const Type& Decoder::takeType(Names allowed) {
  const Type& type = takeType();
  if (std::ranges::find(allowed, type.name) == allowed.end()) {
    refusePtx("the simulator does not support .", type.name, " here");
  }
  return type;
}

Space Decoder::takeSpace() {
  const std::string_view space =
      takeAny({"global", "const", "shared", "shared::cta", "shared::cluster", "local", "param", "param::entry"});
  if (space.empty()) return Space::Generic;
  if (space == "global") return Space::Global;
  if (space == "const") return Space::Constant;
  if (space == "local") return Space::Local;
  if (space.starts_with("param")) return Space::Parameter;
  if (space != "shared::cluster") return Space::Shared;
  requireSm(90);
  return Space::ClusterShared;
}

int Decoder::takeVectorLength() {
  const std::string_view vector = takeAny({"v2", "v4", "v8"});
  return vector.empty() ? 1 : vector[1] - '0';
}

std::optional<Rounding> Decoder::takeRounding() {
  if (take("rn")) return Rounding::NearestEven;
  if (take("rz")) return Rounding::TowardZero;
  if (take("rm")) return Rounding::Down;
  if (take("rp")) return Rounding::Up;
  return std::nullopt;
}

const Operand& Decoder::peek(size_t ahead) const {
  if (next_ + ahead >= statement_.operands.size()) refusePtx("too few operands");
  return statement_.operands[next_ + ahead];
}

void Decoder::skip() { nextOperand(peek().kind); }

const Operand& Decoder::nextOperand(Operand::Kind kind) {
  const Operand& operand = peek();
  ++next_;
  if (operand.kind != kind) refusePtx("operand ", next_, " has the wrong form");
  return operand;
}

const std::vector<Term>& Decoder::nextVector(size_t count) {
  const bool bare = peek().kind == Operand::Kind::Scalar;
  const std::vector<Term>& terms = nextOperand(bare ? Operand::Kind::Scalar : Operand::Kind::Vector).terms;
  if (terms.size() != count) refusePtx("operand ", next_, " has ", terms.size(), " elements, expected ", count);
  return terms;
}

Register Decoder::read(const Term& term, const Type& type, Fit fit) {
  const bool wide = type.bits == 64;
  if (term.negated) refusePtx("`!` is not allowed here");
  if (term.kind != Term::Kind::Name) return builder_.constant(literalBits(term, type), wide);
  if (const auto declared = builder_.findRegister(term.name)) {
    if (term.value != 0) refusePtx("an offset is not allowed on ", term.name, " here");
    checkWidth(term.name, declared->bits, type.bits, fit);
    return instruction_.reads.emplace_back(declared->slot);
  }
  if (Variable* variable = builder_.findVariable(term.name)) return builder_.addressOf(*variable, term.value, wide);
  if (const auto special = builder_.specialRegister(term.name, wide)) return *special;
  refusePtx(term.name, " is not declared");
}

Register Decoder::write(const Term& term, int bits, Fit fit) {
  if (term.name == "_") return builder_.newRegister(bits == 64);
  const auto declared = term.kind == Term::Kind::Name ? builder_.findRegister(term.name) : std::nullopt;
  if (!declared || term.negated || term.value != 0) refusePtx("operand ", next_, " is not a declared register");
  checkWidth(term.name, declared->bits, bits, fit);
  return instruction_.writes.emplace_back(declared->slot);
}

Predicate Decoder::readPredicate(Term term) {
  const bool negated = std::exchange(term.negated, false);
  return {read(term, bitsType(1), Fit::Exact), negated};
}

Address Decoder::readAddress(const Term& term, Space space) {
  if (term.kind != Term::Kind::Name) return {builder_.constant(0, true), term.value};
  if (const auto declared = builder_.findRegister(term.name)) {
    checkWidth(term.name, declared->bits, 32, Fit::AtLeast);
    return {instruction_.reads.emplace_back(declared->slot), term.value};
  }
  Variable* variable = builder_.findVariable(term.name);
  if (variable == nullptr) refusePtx(term.name, " is not declared");
  if (space == Space::Generic) return {builder_.addressOf(*variable, windowOf(variable->space), true), term.value};
  if (windowOf(space) != windowOf(variable->space)) refusePtx(term.name, " is in another state space");
  return {builder_.addressOf(*variable, 0, true), term.value};
}

Register Decoder::source(const Type& type, Fit fit) { return read(nextVector(1)[0], type, fit); }
Register Decoder::source(int bits) { return source(bitsType(bits)); }
Register Decoder::destination(int bits, Fit fit) { return write(nextVector(1)[0], bits, fit); }

std::pair<Register, Register> Decoder::destinationAndPredicate(int bits) {
  if (peek().kind != Operand::Kind::Pair) return {destination(bits), builder_.newRegister(false)};
  const std::vector<Term>& terms = nextOperand(Operand::Kind::Pair).terms;
  return {write(terms[0], bits, Fit::Exact), write(terms[1], 1, Fit::Exact)};
}

std::vector<Register> Decoder::sources(size_t count, const Type& type, Fit fit) {
  std::vector<Register> registers;
  for (const Term& term : nextVector(count)) registers.push_back(read(term, type, fit));
  return registers;
}

std::vector<Register> Decoder::destinations(size_t count, int bits, Fit fit) {
  std::vector<Register> registers;
  for (const Term& term : nextVector(count)) registers.push_back(write(term, bits, fit));
  return registers;
}

bool Decoder::nextIsPredicate() const {
  if (!hasOperand() || peek().kind != Operand::Kind::Scalar || peek().terms[0].kind != Term::Kind::Name) return false;
  const auto declared = builder_.findRegister(peek().terms[0].name);
  return declared && declared->bits == 1;
}

Predicate Decoder::predicate() { return readPredicate(nextOperand(Operand::Kind::Scalar).terms[0]); }

uint64_t Decoder::immediate() {
  const Term& term = nextOperand(Operand::Kind::Scalar).terms[0];
  if (term.kind != Term::Kind::Integer) refusePtx("operand ", next_, " must be an integer constant");
  return term.value;
}

Address Decoder::address(Space space) {
  const std::vector<Term>& terms = nextOperand(Operand::Kind::Address).terms;
  if (terms.size() != 1) refusePtx("operand ", next_, " takes no coordinates");
  return readAddress(terms[0], space);
}

std::pair<Address, std::vector<Register>> Decoder::tensorAddress(size_t rank) {
  const std::vector<Term>& terms = nextOperand(Operand::Kind::Address).terms;
  if (terms.size() != rank + 1) refusePtx("operand ", next_, " needs ", rank, " coordinates");
  std::vector<Register> coordinates;
  for (size_t i = 1; i <= rank; ++i) coordinates.push_back(read(terms[i], bitsType(32), Fit::Exact));
  return {readAddress(terms[0], Space::Generic), std::move(coordinates)};
}

void Decoder::branchTarget() {
  instruction_.kind = Instruction::Kind::Branch;
  builder_.branchTo(nextOperand(Operand::Kind::Scalar).terms[0].name);
}

Register Decoder::constant(uint64_t value, int bits) { return builder_.constant(value, bits == 64); }

}  // namespace warpsmith::sim
