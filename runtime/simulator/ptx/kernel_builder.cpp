#include "runtime/simulator/ptx/kernel_builder.h"

#include "runtime/simulator/instructions/instruction_set.h"
#include "runtime/simulator/machine/special_registers.h"
#include "runtime/simulator/ptx/decoder.h"
#include "runtime/simulator/ptx/lexer.h"

namespace warpsmith::sim {
namespace {

constexpr size_t kDeepestScope = 64;
constexpr uint64_t kMostParameterBytes = 32764;
constexpr uint64_t kMostLocalBytes = 64 * 1024;
constexpr uint64_t kMostStaticSharedBytes = 48 * 1024;

uint32_t place(const Variable& variable, uint32_t& used, uint64_t limit) {
  const uint64_t offset = roundUp(used, variable.alignment);
  if (offset + variable.bytes > limit) refusePtx(variable.name, " does not fit in the ", limit, " bytes of its space");
  used = offset + variable.bytes;
  return offset;
}

}  // namespace

KernelBuilder::KernelBuilder(Kernel& kernel, std::span<const Variable> moduleVariables) : kernel_(kernel), scopes_(1) {
  for (const Variable& variable : moduleVariables) scopes_[0].variables.insert_or_assign(variable.name, variable);
}

void KernelBuilder::openScope() {
  const size_t depth = scopes_[current_].depth + 1;
  if (depth > kDeepestScope) refusePtx("scopes are nested more than ", kDeepestScope, " deep");
  scopes_.push_back({current_, depth});
  current_ = scopes_.size() - 1;
}

void KernelBuilder::closeScope() { current_ = scopes_[current_].parent; }

void KernelBuilder::declare(Variable variable) {
  if (variable.space == Space::Parameter) {
    const uint32_t offset = place(variable, kernel_.parameterBytes, kMostParameterBytes);
    kernel_.parameters.push_back({offset, static_cast<uint32_t>(variable.bytes)});
    variable.address = offset;
  } else if (variable.space == Space::Local) {
    variable.address = place(variable, kernel_.localBytes, kMostLocalBytes);
  }
  scopes_[current_].variables.insert_or_assign(variable.name, variable);
}

void KernelBuilder::declareRegisters(std::string_view name, std::optional<uint64_t> count, int bits) {
  Scope& scope = scopes_[current_];
  const bool fresh = count ? scope.families.emplace(name, RegisterFamily{*count, bits}).second
                           : scope.registers.emplace(name, DeclaredRegister{newRegister(bits == 64), bits}).second;
  if (!fresh) refusePtx("register ", name, " is declared twice");
}

void KernelBuilder::declareLabel(std::string_view name, std::vector<std::string_view> table) {
  const auto pc = static_cast<uint32_t>(kernel_.code.size());
  if (!scopes_[current_].labels.emplace(name, Label{pc, std::move(table)}).second) {
    refusePtx("label ", name, " is defined twice");
  }
}

void KernelBuilder::add(const Statement& statement) {
  Instruction instruction{.line = statement.line, .text = statement.text};
  try {
    Decoder decoder(*this, statement, instruction);
    instruction.run = decodeOperation(decoder);
    decoder.finish();
  } catch (const Fault& fault) {
    fail(fault.result, statement.opcode, ": ", fault.message);
  }
  kernel_.code.push_back(std::move(instruction));
}

const KernelBuilder::Label& KernelBuilder::findLabel(size_t scope, std::string_view name) const {
  for (; scope != 0; scope = scopes_[scope].parent) {
    if (const auto found = scopes_[scope].labels.find(name); found != scopes_[scope].labels.end()) return found->second;
  }
  refusePtx("label ", name, " is not defined");
}

void KernelBuilder::finish(uint32_t& line) {
  kernel_.code.push_back({.kind = Instruction::Kind::Exit, .line = line, .text = "}"});
  for (const Branch& branch : branches_) {
    Instruction& instruction = kernel_.code[branch.pc];
    line = instruction.line;
    const Label& label = findLabel(branch.scope, branch.label);
    if (label.table.empty() == instruction.selector.has_value()) refusePtx(branch.label, " is the wrong kind of label");
    if (label.table.empty()) instruction.targets = {label.pc};
    for (const std::string_view name : label.table) instruction.targets.push_back(findLabel(branch.scope, name).pc);
  }
}

std::optional<KernelBuilder::DeclaredRegister> KernelBuilder::findRegister(std::string_view name) {
  const size_t stem = name.find_last_not_of("0123456789") + 1;
  for (size_t index = current_; index != 0; index = scopes_[index].parent) {
    Scope& scope = scopes_[index];
    if (const auto found = scope.registers.find(name); found != scope.registers.end()) return found->second;
    const auto family = scope.families.find(name.substr(0, stem));
    if (family != scope.families.end() && stem < name.size() &&
        parseDigits(name.substr(stem), 10) < family->second.count) {
      return scope.registers[name] = {newRegister(family->second.bits == 64), family->second.bits};
    }
  }
  return std::nullopt;
}

Variable* KernelBuilder::findVariable(std::string_view name) {
  for (size_t index = current_;; index = scopes_[index].parent) {
    auto& variables = scopes_[index].variables;
    if (const auto found = variables.find(name); found != variables.end()) return &found->second;
    if (index == 0) return nullptr;
  }
}

Register KernelBuilder::newRegister(bool wide) {
  return {(wide ? kernel_.wideRegisters : kernel_.narrowRegisters)++, wide};
}

Register KernelBuilder::constant(uint64_t value, bool wide) {
  const auto [entry, fresh] = constants_.try_emplace({wide ? value : value & lowBits(32), wide});
  if (fresh) {
    entry->second = newRegister(wide);
    kernel_.constants.emplace_back(entry->second, value);
  }
  return entry->second;
}

Register KernelBuilder::addressOf(Variable& variable, uint64_t offset, bool wide) {
  if (variable.space != Space::Shared) return constant(*variable.address + offset, wide);
  const bool dynamic = variable.bytes == 0;
  if (dynamic) {
    kernel_.dynamicSharedAlignment = std::max<uint32_t>(kernel_.dynamicSharedAlignment, variable.alignment);
  } else if (!variable.address) {
    variable.address = place(variable, kernel_.staticSharedBytes, kMostStaticSharedBytes);
  }
  const Register slot = newRegister(wide);
  kernel_.presets.push_back({slot, sharedVariableAddress(dynamic, variable.address.value_or(0) + offset)});
  return slot;
}

std::optional<Register> KernelBuilder::specialRegister(std::string_view name, bool wide) {
  if (const auto found = specials_.find({name, wide}); found != specials_.end()) return found->second;
  auto value = specialRegisterValue(name, kernel_.target);
  if (!value) return std::nullopt;
  const Register slot = specials_[{name, wide}] = newRegister(wide);
  kernel_.presets.push_back({slot, std::move(value)});
  return slot;
}

void KernelBuilder::branchTo(std::string_view label) { branches_.push_back({kernel_.code.size(), current_, label}); }

}  // namespace warpsmith::sim
