// Gives a kernel's names their meaning: scopes, registers, variables and labels.
#pragma once

#include <map>
#include <span>
#include <unordered_map>

#include "runtime/simulator/ptx/syntax.h"

namespace warpsmith::sim {

class KernelBuilder {
 public:
  struct DeclaredRegister {
    Register slot;
    int bits;
  };

  KernelBuilder(Kernel& kernel, std::span<const Variable> moduleVariables);

  void openScope();
  void closeScope();
  bool inBody() const { return current_ != 0; }

  void declare(Variable variable);
  /// With a count, declares `name0` to `name{count - 1}`.
  void declareRegisters(std::string_view name, std::optional<uint64_t> count, int bits);
  /// With a table, the label names a list of branch targets.
  void declareLabel(std::string_view name, std::vector<std::string_view> table);
  void add(const Statement& statement);
  /// Ties the branches to their labels. Keeps `line` at the branch in hand, for errors.
  void finish(uint32_t& line);

  Kernel& kernel() { return kernel_; }
  std::optional<DeclaredRegister> findRegister(std::string_view name);
  Variable* findVariable(std::string_view name);
  Register newRegister(bool wide);
  Register constant(uint64_t value, bool wide);
  Register addressOf(Variable& variable, uint64_t offset, bool wide);
  /// Empty if `name` is not a special register with a fixed value.
  std::optional<Register> specialRegister(std::string_view name, bool wide);
  /// Makes the instruction being added a branch.
  void branchTo(std::string_view label);

 private:
  struct Label {
    uint32_t pc;
    std::vector<std::string_view> table;
  };
  struct RegisterFamily {
    uint64_t count;
    int bits;
  };
  struct Scope {
    size_t parent;
    size_t depth;
    std::unordered_map<std::string_view, DeclaredRegister> registers;
    std::map<std::string_view, RegisterFamily> families;
    std::map<std::string_view, Variable> variables;
    std::map<std::string_view, Label> labels;
  };
  struct Branch {
    size_t pc;
    size_t scope;
    std::string_view label;
  };

  const Label& findLabel(size_t scope, std::string_view name) const;

  Kernel& kernel_;
  /// Scope 0 holds the module's variables and the parameters.
  std::vector<Scope> scopes_;
  size_t current_ = 0;
  std::vector<Branch> branches_;
  std::map<std::pair<uint64_t, bool>, Register> constants_;
  std::map<std::pair<std::string_view, bool>, Register> specials_;
};

}  // namespace warpsmith::sim
