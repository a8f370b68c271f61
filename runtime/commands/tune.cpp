// `tune`: times the candidates of a bundle, and writes the winners as a tuning file.
#include <iostream>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "runtime/commands/commands.h"
#include "runtime/core/printable.h"
#include "runtime/harness/json.h"
#include "runtime/harness/output_file.h"
#include "runtime/harness/timing.h"

namespace warpsmith {
namespace {

/// A candidate replaces the compiler's choice only if it wins by more than the noise.
constexpr double kLeastGain = 1.02;
constexpr int64_t kLargestSize = int64_t{1} << 24;

struct Candidate {
  const Kernel* kernel;
  std::string schedule;
  std::map<int64_t, std::map<std::string, EvenFill>> fillsBySize;
};

/// The candidates for one kernel. The first is the compiler's own choice, and is timed at every size.
struct Contest {
  std::string name, spec;
  std::vector<Candidate> candidates;
  /// A line for each time that was taken.
  std::vector<std::string> timings;
};

bool spills(const Bundle& bundle, const Kernel& kernel) {
  const fb::Variant& first = *kernel.stored().variants()->Get(0);
  return std::ranges::any_of(*first.launches(), [&](const fb::Launch* launch) {
    return bundle.stored().code()->Get(launch->code())->spill_bytes() != 0;
  });
}

/// Throws if `about` is not what the compiler writes for a candidate.
Candidate candidateOf(const Kernel& kernel, const nlohmann::json& about) {
  Candidate candidate{&kernel, about.at("schedule").dump()};
  for (const nlohmann::json& trial : about.at("trials")) {
    auto& fills = candidate.fillsBySize[std::clamp<int64_t>(trial.at("size"), 1, kLargestSize)];
    for (const auto& [name, fill] : trial.at("fill").items())
      fills[name] = {fill.at("from"), fill.at("step"), fill.at("run")};
  }
  return candidate;
}

absl::StatusOr<std::vector<Contest>> contestsOf(const Bundle& bundle) {
  std::vector<Contest> contests;
  for (const Kernel& kernel : bundle.kernels()) {
    const flatbuffers::String* const text = kernel.stored().spec();
    WARPSMITH_TRY_ASSIGN(const nlohmann::json about,
                         parseJson(text != nullptr && text->size() != 0 ? text->string_view() : "{}"));
    try {
      const bool isFirst = contests.empty() || about.at("for") != contests.back().name;
      if (isFirst) contests.push_back({about.at("for"), about.at("spec").dump()});
      if (isFirst || !spills(bundle, kernel)) contests.back().candidates.push_back(candidateOf(kernel, about));
    } catch (const nlohmann::json::exception&) {
      return invalidArgument("\"", kernel.name(),
                             "\" is no candidate; make the bundle with `warpsmith compile --candidates`");
    }
  }
  return contests;
}

/// The schedule that beats the compiler's own at this size, or "".
absl::StatusOr<std::string> winnerAt(Contest& contest, int64_t size, DLDevice device) {
  const Candidate& own = contest.candidates.front();
  WARPSMITH_TRY_ASSIGN(const cu::Driver* const driver, own.kernel->contexts().driverFor(device));
  Stopwatch stopwatch(*driver, device);
  WARPSMITH_TRY(stopwatch.load(*own.kernel, madeUpInputs(*own.kernel, size, own.fillsBySize.at(size))));
  WARPSMITH_TRY_ASSIGN(const double untuned, stopwatch.microseconds(*own.kernel));
  double best = untuned / kLeastGain;
  std::string winner;
  for (const Candidate& candidate : std::span(contest.candidates).subspan(1)) {
    if (!candidate.fillsBySize.contains(size)) continue;
    WARPSMITH_TRY_ASSIGN(const double time, stopwatch.microseconds(*candidate.kernel));
    contest.timings.push_back(
        absl::StrFormat(R"({"size": %d, "schedule": %s, "us": %.2f})", size, candidate.schedule, time));
    if (time < best) std::tie(best, winner) = std::tie(time, candidate.schedule);
  }
  std::cout << absl::StreamFormat("%-28s %8d %10.2f us", printable(contest.name), size, untuned)
            << (winner.empty() ? "  kept" : absl::StrFormat("  -> %.2f us  %s", best, printable(winner))) << "\n"
            << std::flush;
  return winner;
}

/// One line for each. A winner takes the sizes since the last one timed, and the last winner all that are larger.
absl::StatusOr<std::vector<std::string>> rangesOf(Contest& contest, DLDevice device, uint64_t largest) {
  std::vector<std::string> lines;
  const auto& trials = contest.candidates.front().fillsBySize;
  std::string previous;
  int64_t from = 1;
  int64_t next = 1;
  for (const auto& [size, fills] : trials) {
    if (std::cmp_greater(size, largest)) break;
    WARPSMITH_TRY_ASSIGN(const std::string winner, winnerAt(contest, size, device));
    if (winner != previous) from = next;
    if (winner == previous && !winner.empty()) lines.pop_back();
    const std::string to = size == trials.rbegin()->first ? "" : absl::StrCat(R"(, "to": )", size);
    if (!winner.empty())
      lines.push_back(absl::StrCat("\n      ", R"({"from": )", from, to, R"(, "schedule": )", winner, "}"));
    previous = winner;
    next = size + 1;
  }
  return lines;
}

std::string archOf(const Contest& contest) {
  return contest.candidates.front().kernel->stored().variants()->Get(0)->arch()->str();
}

absl::Status writeTimings(const std::string& path, const std::vector<Contest>& contests, const RunDevice& device) {
  if (contests.empty()) return invalidArgument("the bundle has nothing to time");
  WARPSMITH_TRY_ASSIGN(const cu::Driver* const driver,
                       contests.front().candidates.front().kernel->contexts().driverFor(device.device));
  int32_t sms = 0;
  WARPSMITH_TRY(check(
      *driver, driver->deviceGetAttribute(&sms, cu::DeviceAttribute::MultiprocessorCount, device.device.device_id),
      "cuDeviceGetAttribute"));
  const std::string kernels = absl::StrJoin(contests, ",", [](std::string* text, const Contest& contest) {
    absl::StrAppend(text, "\n  {\"spec\": ", contest.spec, ", \"timings\": [\n    ",
                    absl::StrJoin(contest.timings, ",\n    "), "\n  ]}");
  });
  return writeFileAtomically(
      path, absl::StrFormat("{\"format\": 1, \"arch\": %s, \"gpu\": %s, \"sms\": %d, \"kernels\": [%s\n]}\n",
                            printJson(archOf(contests.front())), printJson(device.description), sms, kernels));
}

absl::Status tune(const CommandArguments& arguments) {
  WARPSMITH_TRY_ASSIGN(const uint64_t largest, arguments.number("--up-to", kLargestSize, 1));
  WARPSMITH_TRY_ASSIGN(const auto bundle, Bundle::open(arguments.operands[0]));
  WARPSMITH_TRY_ASSIGN(std::vector<Contest> contests, contestsOf(*bundle));
  // The simulator's times say nothing about a GPU's, so it is never the default.
  WARPSMITH_TRY_ASSIGN(const RunDevice device,
                       chooseDevice(*bundle, arguments.has("--device") ? arguments.get("--device") : "cuda"));
  std::cout << "timing on " << device.description << "\n";

  std::vector<std::string> entries;
  for (Contest& contest : contests) {
    WARPSMITH_TRY_ASSIGN(const std::vector<std::string> ranges, rangesOf(contest, device.device, largest));
    entries.push_back(absl::StrFormat(
        "\n  {\n    \"arch\": %s,\n    \"gpu\": %s,\n    \"spec\": %s,\n    \"ranges\": [%s\n    ]\n  }",
        printJson(archOf(contest)), printJson(device.description), contest.spec, absl::StrJoin(ranges, ",")));
  }
  if (arguments.has("--timings")) WARPSMITH_TRY(writeTimings(arguments.get("--timings"), contests, device));
  return writeFileAtomically(arguments.get("-o"),
                             absl::StrCat(R"({"format": 1, "kernels": [)", absl::StrJoin(entries, ","), "\n]}\n"));
}

}  // namespace

Command tuneCommand() {
  return {"tune",
          "Time a bundle from `warpsmith compile --candidates`, and write a file for `compile --tuning`.",
          {"BUNDLE"},
          {{"-o", "TUNING.json", "Where to write the winners.", true},
           {"--timings", "FILE", "Where to write every time, for `warpsmith refit`."},
           {"--up-to", "N", "Time only sizes up to this one; larger ones stay untuned."},
           {"--device", "cuda:N", "The GPU; the first by default."}},
          tune};
}

}  // namespace warpsmith
