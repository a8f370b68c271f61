#include "runtime/commands/command_line.h"

#include <algorithm>
#include <iostream>
#include <span>

#include "absl/strings/str_format.h"
#include "runtime/core/printable.h"
#include "runtime/core/status.h"

namespace warpsmith {
namespace {

constexpr auto kUsageError = absl::StatusCode::kOutOfRange;

using Words = std::span<const std::string>;

bool asksForHelp(const std::string& word) { return word == "--help" || word == "-h"; }

std::string spelling(const Flag& flag) { return flag.value.empty() ? flag.name : flag.name + " " + flag.value; }

std::string usageLine(const Program& program, const Command& command) {
  std::string line = absl::StrCat("usage: ", program.name, " ", command.name);
  for (const std::string& operand : command.operands) absl::StrAppend(&line, " ", operand);
  for (const Flag& flag : command.flags) line += flag.required ? " " + spelling(flag) : " [" + spelling(flag) + "]";
  return line + "\n";
}

std::string commandHelp(const Program& program, const Command& command) {
  std::string help = absl::StrCat(usageLine(program, command), "\n", command.summary, "\n");
  if (!command.flags.empty()) help += "\n";
  for (const Flag& flag : command.flags) absl::StrAppendFormat(&help, "  %-26s %s\n", spelling(flag), flag.help);
  return help;
}

std::string programHelp(const Program& program) {
  std::string help = absl::StrCat("usage: ", program.name, " COMMAND ...\n\n", program.summary, "\n\n");
  for (const Command& command : program.commands) {
    absl::StrAppendFormat(&help, "  %-10s %s\n", command.name, command.summary.substr(0, command.summary.find('\n')));
  }
  return absl::StrCat(help, "\n`", program.name, " COMMAND --help` lists a command's flags.\n");
}

/// Takes one flag and its value from the front of `words`.
absl::Status takeFlag(const Command& command, Words& words, CommandArguments& arguments) {
  const std::string& word = words.front();
  words = words.subspan(1);
  const size_t equals = word.find('=');
  const std::string name = word.substr(0, equals);
  const auto flag = std::ranges::find(command.flags, name, &Flag::name);
  if (flag == command.flags.end()) return usageError("unknown flag " + name);

  std::string value;
  if (equals != std::string::npos) {
    if (flag->value.empty()) return usageError(name + " takes no value");
    value = word.substr(equals + 1);
  } else if (!flag->value.empty() && !words.empty() && !words.front().starts_with("--")) {
    value = words.front();
    words = words.subspan(1);
  }
  if (value.empty() && !flag->value.empty()) return usageError(name + " needs a value: " + spelling(*flag));
  return arguments.flags.emplace(name, value).second ? absl::OkStatus() : usageError(name + " is given twice");
}

absl::StatusOr<CommandArguments> parse(const Command& command, Words words) {
  CommandArguments arguments;
  bool flagsEnded = false;
  while (!words.empty()) {
    const std::string& word = words.front();
    if (!flagsEnded && word.starts_with('-') && word != "-" && word != "--") {
      WARPSMITH_TRY(takeFlag(command, words, arguments));
      continue;
    }
    if (flagsEnded || word != "--") arguments.operands.push_back(word);
    flagsEnded |= word == "--";
    words = words.subspan(1);
  }
  const size_t given = arguments.operands.size();
  const bool takesMore = !command.operands.empty() && command.operands.back().ends_with("...");
  if (given > command.operands.size() && !takesMore)
    return usageError("unexpected " + arguments.operands[command.operands.size()]);
  if (given < command.operands.size() && !command.operands[given].starts_with('[')) {
    return usageError(command.operands[given] + " is missing");
  }
  for (const Flag& flag : command.flags) {
    if (flag.required && !arguments.has(flag.name)) return usageError(spelling(flag) + " is missing");
  }
  return arguments;
}

absl::Status execute(const Command& command, Words words) {
  WARPSMITH_TRY_ASSIGN(const CommandArguments arguments, parse(command, words));
  try {
    WARPSMITH_TRY(command.run(arguments));
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of host memory");
  } catch (const std::length_error&) {
    return absl::ResourceExhaustedError("a tensor is too large for host memory");
  }
  return std::cout.flush() ? absl::OkStatus() : makeError(kIoError, "cannot write to standard output");
}

}  // namespace

std::string CommandArguments::get(std::string_view flag) const {
  const auto found = flags.find(flag);
  return found != flags.end() ? found->second : "";
}

absl::Status usageError(std::string_view message) { return {kUsageError, toAbsl(message)}; }

int runProgram(const Program& program, int argc, char** argv) {
  const std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
  if (words.empty()) {
    std::cerr << programHelp(program);
    return 2;
  }
  if (asksForHelp(words[0]) || words[0] == "help" || words[0] == "--version") {
    std::cout << (words[0] == "--version" ? program.name + " " WARPSMITH_VERSION "\n" : programHelp(program));
    return 0;
  }
  const auto command = std::ranges::find(program.commands, words[0], &Command::name);
  if (command == program.commands.end()) {
    std::cerr << program.name << ": error: unknown command " << printable(words[0]) << "\n\n" << programHelp(program);
    return 2;
  }
  if (std::any_of(words.begin(), std::ranges::find(words, "--"), asksForHelp)) {
    std::cout << commandHelp(program, *command);
    return 0;
  }
  const absl::Status status = execute(*command, Words(words).subspan(1));
  if (status.ok()) return 0;
  if (!status.message().empty()) std::cerr << program.name << ": error: " << printableMessage(status) << "\n";
  if (status.code() != kUsageError) return 1;
  std::cerr << usageLine(program, *command);
  return 2;
}

}  // namespace warpsmith
