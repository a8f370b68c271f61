// Subcommands, flags, help and exit statuses, shared by `warpsmith` and `warpsmith-run`.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace warpsmith {

struct Flag {
  /// As typed, such as "--arch" or "-o".
  std::string name;
  /// What help calls its value, such as "FILE". Empty for a switch.
  std::string value;
  std::string help;
  bool required = false;
};

struct CommandArguments {
  static constexpr uint64_t kNoMost = UINT64_MAX;

  std::vector<std::string> operands;
  std::map<std::string, std::string, std::less<>> flags;

  bool has(std::string_view flag) const { return flags.contains(flag); }
  /// Empty when the flag was not given.
  std::string get(std::string_view flag) const;
  /// `otherwise` when the flag was not given.
  absl::StatusOr<uint64_t> number(std::string_view flag, uint64_t otherwise, uint64_t least = 0,
                                  uint64_t most = kNoMost) const;
};

struct Command {
  std::string name;
  std::string summary;
  /// Such as "BUNDLE". One in brackets may be left out, and a last one that ends in "..." takes any number of words.
  std::vector<std::string> operands;
  std::vector<Flag> flags;
  /// An error's message is printed, unless it is empty, and the exit status is 1, or 2 for a `usageError`.
  std::function<absl::Status(const CommandArguments&)> run;
};

absl::Status usageError(std::string_view message);

struct Program {
  std::string name;
  std::string summary;
  std::vector<Command> commands;
};

/// Handles --help and --version, runs the chosen command, and returns the exit status.
int runProgram(const Program& program, int argc, char** argv);

}  // namespace warpsmith
