#include "runtime/commands/command_line.h"

#include <getopt.h>

#include <algorithm>
#include <iostream>
#include <span>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "runtime/core/printable.h"
#include "runtime/core/status.h"

namespace warpsmith {
namespace {

constexpr auto kUsageError = absl::StatusCode::kOutOfRange;

/// The command's name, and what follows it.
using Words = std::span<char*>;

bool asksForHelp(std::string_view word) { return word == "--help" || word == "-h"; }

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

/// `word` is what getopt read as a flag. It also takes abbreviations, whose meaning a new flag could change.
absl::Status addFlag(const Command& command, std::string_view word, const char* value, CommandArguments& arguments) {
  const std::string name(word.substr(0, word.find('=')));
  const auto flag = std::ranges::find(command.flags, name, &Flag::name);
  if (flag == command.flags.end()) return usageError("unknown flag " + name);
  if (flag->value.empty() && word != name) return usageError(name + " takes no value");
  const std::string text = value != nullptr ? value : "";
  if (!flag->value.empty() && (text.empty() || (word == name && text.starts_with("--"))))
    return usageError(name + " needs a value: " + spelling(*flag));
  return arguments.flags.emplace(name, text).second ? absl::OkStatus() : usageError(name + " is given twice");
}

absl::StatusOr<CommandArguments> parse(const Command& command, Words words) {
  // -o is a long option too, so that `-o=FILE` names FILE.
  std::vector<option> options(command.flags.size() + 1);
  std::ranges::transform(command.flags, options.begin(), [](const Flag& flag) {
    return option{&flag.name[flag.name.find_first_not_of('-')], flag.value.empty() ? no_argument : required_argument};
  });
  const auto count = static_cast<int>(words.size());
  // "-" returns each operand in its place, as option 1, and ":" leaves the messages to us.
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has started.
  const auto next = [&] { return getopt_long_only(count, words.data(), "-:", options.data(), nullptr); };
  CommandArguments arguments;
  for (int word = optind, found = next(); found != -1; word = optind, found = next()) {
    if (found == 1)
      arguments.operands.emplace_back(optarg);
    else
      WARPSMITH_TRY(addFlag(command, words[word], optarg, arguments));
  }
  arguments.operands.insert(arguments.operands.end(), words.begin() + optind, words.end());
  return arguments;
}

absl::Status checkComplete(const Command& command, const CommandArguments& arguments) {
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
  return absl::OkStatus();
}

absl::Status execute(const Command& command, Words words) {
  WARPSMITH_TRY_ASSIGN(const CommandArguments arguments, parse(command, words));
  WARPSMITH_TRY(checkComplete(command, arguments));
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

absl::StatusOr<uint64_t> CommandArguments::number(std::string_view flag, uint64_t otherwise, uint64_t least,
                                                  uint64_t most) const {
  uint64_t value = otherwise;
  if (!has(flag) || (absl::SimpleAtoi(get(flag), &value) && value >= least && value <= most)) return value;
  const std::string range = most != kNoMost ? absl::StrCat(" from ", least, " to ", most)
                            : least != 0    ? absl::StrCat(" from ", least)
                                            : "";
  return usageError(absl::StrCat(toAbsl(flag), ": expected a whole number", range, ", but found \"", get(flag), "\""));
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
  const absl::Status status = execute(*command, Words(argv + 1, words.size()));
  if (status.ok()) return 0;
  if (!status.message().empty()) std::cerr << program.name << ": error: " << printableMessage(status) << "\n";
  if (status.code() != kUsageError) return 1;
  std::cerr << usageLine(program, *command);
  return 2;
}

}  // namespace warpsmith
