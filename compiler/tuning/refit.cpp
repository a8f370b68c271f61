#include "compiler/tuning/refit.h"

#include <cmath>

#include "compiler/source.h"
#include "compiler/tuning/identity.h"
#include "compiler/tuning/rates_file.h"
#include "kernels_spec/keys/spelling.h"
#include "kernels_spec/recipes/matmul_steps.h"
#include "llvm/Support/FormatVariadic.h"
#include "lowering/schedule/matmul/search.h"
#include "lowering/schedule/schedules.h"

namespace warpsmith {
namespace {

/// No rate moves further than this factor from where it starts, so that few timings cannot make nonsense of the rest.
constexpr double kMostChange = 8;
/// An error that all plans of a size share changes no choice, and counts only this much.
constexpr double kSharedErrorWeight = 0.15;
/// A plan's error counts by this power of the best time over its own.
constexpr double kFocus = 6;

/// The plans that were timed on one kernel at one size.
struct Race {
  int64_t size;
  bool isRouted;
  SmallVector<std::pair<size_t, double>> microseconds;
};

struct TimedKernel {
  std::unique_ptr<matmul::Study> study;
  std::string title;
  std::vector<matmul::Plan> plans;
  std::vector<Race> races;
};

class Fit {
 public:
  explicit Fit(const Target& target) : target_(target) {}

  /// Passes over what is no single GEMM, or ran on the compiler's own choice of plans.
  LogicalResult add(const Json& kernel, const JsonPath& path) {
    const Json* spec = kernel.find("spec");
    const Json* timings = kernel.find("timings");
    if (spec == nullptr || timings == nullptr || !spec->is(Json::Kind::Object) || !timings->is(Json::Kind::List))
      return path.error(kernel.position) << "an entry needs a `spec` and a list of `timings`";
    if (const Json* op = spec->find("op"); op != nullptr && *op == Json(kMlirOp)) return success();
    Json named = *spec;
    named.set("name", "timed");
    const OwningOpRef<ModuleOp> module = kernelsFromSpec(Json::object({{"kernels", Json::list({named})}}), path.file);
    if (!module) return failure();
    auto op = cast<fuse::KernelOp>(module.get().getBody()->front());
    if (!op.getOps<fuse::StageOp>().empty() || scheduleKindOf(op) != ScheduleKind::Matmul) return success();
    TimedKernel timed{matmul::Study::of(op, target_)};
    if (!timed.study) return failure();
    const matmul::Problem& problem = timed.study->problem();
    timed.title = llvm::formatv("{0} {1} x {2} x {3}", fuse::stringifyGroupLayout(problem.layout), problem.groups,
                                problem.n, problem.k);
    for (const auto [index, timing] : llvm::enumerate(timings->items))
      if (failed(addTiming(timed, timing, path.member("timings").item(index)))) return failure();
    if (!timed.races.empty()) kernels_.push_back(std::move(timed));
    return success();
  }

  [[nodiscard]] bool isEmpty() const { return kernels_.empty(); }

  /// A pattern search on the logarithms of the rates. Each has a step of its own, which grows while it helps.
  Rates run(int64_t rounds) {
    const Rates start = *target_.card.rates;
    Rates rates = start;
    double least = errorOf(rates);
    SmallVector<double> steps(Rates::fields().size(), 0.2);
    for (int64_t round = 0; round < rounds; ++round)
      for (auto [field, step] : llvm::zip(Rates::fields(), steps)) {
        Rates tried = rates;
        const double from = start.*field.value;
        tried.*field.value = std::clamp(rates.*field.value * std::exp(step), from / kMostChange, from * kMostChange);
        const double error = tried.isValid() ? errorOf(tried) : least;
        const bool helps = error < least;
        if (helps) std::tie(rates, least) = std::tie(tried, error);
        step = std::copysign(std::clamp(std::abs(step) * (helps ? 1.6 : 0.6), 0.004, 0.5), helps ? step : -step);
      }
    return rates;
  }

  /// For each kernel, the time of the plans that the model picks over that of the best.
  void report(const Rates& rates, raw_ostream& out) {
    forEachRace(rates, [&, logs = 0.0, worst = 0.0, worstSize = int64_t{0}](const TimedKernel& kernel, const Race& race,
                                                                            ArrayRef<double> estimates) mutable {
      const size_t pick = llvm::min_element(estimates) - estimates.begin();
      const double regret = race.microseconds[pick].second / bestOf(race);
      logs += std::log(regret);
      if (regret > worst) std::tie(worst, worstSize) = std::tie(regret, race.size);
      if (&race != &kernel.races.back()) return;
      out << llvm::formatv("{0,-32} the model's plans take {1:f3} of the best time, and {2:f3} at {3}\n", kernel.title,
                           std::exp(logs / static_cast<double>(kernel.races.size())), worst, worstSize);
      logs = worst = 0;
    });
  }

 private:
  static LogicalResult addTiming(TimedKernel& kernel, const Json& timing, const JsonPath& path) {
    std::vector<Key> pinKeys = matmulScheduleKeys();
    for (Key& key : pinKeys) key.required = false;
    const FailureOr<Entry> entry =
        Entry::parse(timing,
                     {Key::integer("size", 1, 1 << 30, ""), Key::object("schedule", pinKeys, ""),
                      Key::number("us", "").atLeast(1e-3), Key::boolean("routed", "").orElse(false)},
                     path);
    FailureOr<matmul::Choices> pins = matmul::pinsOf(kernel.study->program());
    if (failed(entry) || failed(pins)) return failure();
    for (const JsonMember& pin : entry->json().find("schedule")->members)
      (*pins)[pin.key] = std::llround(pin.value.number);
    if (!pins->contains("tile_m")) return success();
    llvm::Expected<matmul::Plan> plan = matmul::Plan::make(kernel.study->problem(), *pins);
    if (!plan) return entry->error("schedule") << llvm::toString(plan.takeError());

    const auto index = static_cast<size_t>(llvm::find(kernel.plans, *plan) - kernel.plans.begin());
    if (index == kernel.plans.size()) kernel.plans.push_back(std::move(*plan));
    if (kernel.races.empty() || kernel.races.back().size != entry->integer("size"))
      kernel.races.push_back({entry->integer("size"), entry->boolean("routed")});
    kernel.races.back().microseconds.emplace_back(index, entry->number("us"));
    return success();
  }

  static double bestOf(const Race& race) { return *llvm::min_element(llvm::make_second_range(race.microseconds)); }

  void forEachRace(const Rates& rates,
                   function_ref<void(const TimedKernel&, const Race&, ArrayRef<double> estimates)> use) {
    target_.card.rates = rates;
    for (TimedKernel& kernel : kernels_) {
      kernel.study->setCard(target_.card);
      const matmul::Problem& problem = kernel.study->problem();
      const auto costs = llvm::map_to_vector<0>(
          kernel.plans, [&](const matmul::Plan& plan) { return matmul::PlanCost(problem, plan); });
      for (const Race& race : kernel.races) {
        const int64_t tokens = kernel.study->tokensAt(race.size);
        const matmul::Load load =
            race.isRouted ? matmul::Load::routed(problem, tokens, 0) : matmul::Load::even(problem, tokens);
        use(kernel, race, llvm::map_to_vector(race.microseconds, [&](std::pair<size_t, double> timing) {
              return costs[timing.first].clocks(load) / Rates::kClocksAMicrosecond;
            }));
      }
    }
  }

  /// A plan counts as much as it is near to winning, in the timings or in the model.
  double errorOf(const Rates& rates) {
    double total = 0;
    forEachRace(rates, [&](const TimedKernel& /*kernel*/, const Race& race, ArrayRef<double> estimates) {
      const double best = bestOf(race), bestEstimate = *llvm::min_element(estimates);
      double weights = 0, sum = 0, squares = 0;
      for (const auto [timing, estimate] : llvm::zip(race.microseconds, estimates)) {
        const double weight = std::pow(std::max(best / timing.second, bestEstimate / estimate), kFocus);
        const double error = std::log(estimate / timing.second);
        weights += weight;
        sum += weight * error;
        squares += weight * error * error;
      }
      total += squares / weights - (1 - kSharedErrorWeight) * (sum / weights) * (sum / weights);
    });
    return total;
  }

  Target target_;
  std::vector<TimedKernel> kernels_;
};

}  // namespace

FailureOr<Json> refit(StringAttr timingsPath, int64_t rounds, raw_ostream& report) {
  FailureOr<Json> file = readJsonFile(timingsPath);
  if (failed(file)) return failure();
  const JsonPath root{timingsPath, ""};
  if (file->find("kernels") == nullptr || !file->find("kernels")->is(Json::Kind::List))
    return root.error(file->position)
           << "a file of timings has a list of `kernels`; `warpsmith tune --timings` writes one";
  const Json kernels = *file->find("kernels");
  std::erase_if(file->members, [](const JsonMember& member) { return member.key == "kernels"; });
  const FailureOr<Entry> card = Entry::parse(*file, cardKeys(), root);
  if (failed(card)) return failure();
  std::optional<Target> target = Target::find(canonicalArchName(card->text("arch")));
  if (!target || !target->card.rates)
    return card->error("arch") << "the plans of " << card->text("arch") << " follow no cost model";
  target->card = target->card.withSms(card->integer("sms"));

  Fit fit(*target);
  for (const auto [index, kernel] : llvm::enumerate(kernels.items))
    if (failed(fit.add(kernel, root.member("kernels").item(index)))) return failure();
  if (fit.isEmpty()) return root.error(kernels.position) << "none of these timings is of a plan of scaled_gemm";
  const Rates rates = fit.run(rounds);
  fit.report(rates, report);

  Json result = card->json(), values = Json::object();
  for (const auto [name, value] : Rates::fields())
    values.set(name, std::stod(llvm::formatv("{0:e3}", rates.*value).str()));
  result.set("rates", values);
  return result;
}

}  // namespace warpsmith
