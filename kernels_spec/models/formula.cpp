#include "kernels_spec/models/formula.h"

#include <array>
#include <cmath>

#include "kernels_spec/keys/entry.h"
#include "kernels_spec/limits.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace warpsmith {
namespace {

constexpr double kLargestCount = 1 << 24;

/// A value, with the config field that it came from for messages.
struct Term {
  Json computed;
  std::string field;
  /// In a config, whose values are not copied: a `text_config` can be megabytes.
  const Json* stored = nullptr;

  const Json& value() const { return stored != nullptr ? *stored : computed; }
  bool absent() const { return value().is(Json::Kind::Null); }
};

struct Operator {
  llvm::StringLiteral symbol;
  int precedence;
  Json (*apply)(double, double);
};

constexpr auto kOperators = std::to_array<Operator>({
    {"||", 1, nullptr},
    {"&&", 2, nullptr},
    {"==", 3, nullptr},
    {"!=", 3, nullptr},
    {">=", 3, [](double a, double b) { return Json(a >= b); }},
    {">", 3, [](double a, double b) { return Json(a > b); }},
    {"<", 3, [](double a, double b) { return Json(a < b); }},
    {"+", 4, [](double a, double b) { return Json(a + b); }},
    {"*", 5, [](double a, double b) { return Json(a * b); }},
    {"/", 5, [](double a, double b) { return Json(std::floor(a / b)); }},
    {"%", 5, [](double a, double b) { return Json(std::fmod(a, b)); }},
    {"??", 6, nullptr},
});

}  // namespace

/// Parses and evaluates in one pass. A branch that is not taken is parsed with `live_` off, which hides its faults.
class Formulas::Evaluator {
 public:
  Evaluator(Formulas& formulas, llvm::StringRef text) : formulas_(formulas), rest_(text) {}

  Term evaluate() {
    Term term = conditional();
    if (!rest_.trim().empty()) malformed();
    return term;
  }

  Term lookUp(llvm::StringRef name) {
    if (!live_) return {};
    const auto bound = llvm::find_if(formulas_.bound_.members, [&](const JsonMember& m) { return m.key == name; });
    if (bound != formulas_.bound_.members.end()) return {bound->value};
    if (const Json* definition = formulas_.definitions_.find(name)) {
      if (!definition->text.starts_with('=')) return {formulas_.expand(*definition)};
      return Evaluator(formulas_, llvm::StringRef(definition->text).drop_front()).evaluate();
    }
    for (const Json* config :
         llvm::concat<const Json* const>(llvm::ArrayRef(formulas_.layerConfig_), formulas_.configs_)) {
      for (const llvm::StringRef key : llvm::split(name, '.')) config = config != nullptr ? config->find(key) : nullptr;
      if (config != nullptr) return {.field = name.str(), .stored = config};
    }
    return {Json(), name.str()};
  }

  const Json& present(const Term& term) {
    if (term.absent() && !term.field.empty()) {
      fail(term,
           "the field " + term.field + " is missing; add it, or check that this is the model's whole config.json");
    }
    return term.value();
  }

  bool truth(const Term& term) {
    const Json& value = present(term);
    if (!value.is(Json::Kind::Boolean) && !value.isInteger()) mismatch(term, "true or false");
    return value.number != 0;
  }

 private:
  bool take(llvm::StringRef token) {
    rest_ = rest_.ltrim();
    return rest_.consume_front(token);
  }

  void expect(llvm::StringRef token) {
    if (!take(token)) malformed();
  }

  Term abandon() {
    rest_ = "";
    return {};
  }

  void malformed() { formulas_.fail("a family's formula is malformed at \"" + std::exchange(rest_, "").str() + "\""); }

  void fail(const Term& term, std::string message) {
    if (live_) formulas_.fail(std::move(message), term.field.empty() ? TextPosition() : term.value().position);
  }

  void mismatch(const Term& term, llvm::StringRef wanted) {
    fail(term,
         llvm::formatv("{0}: expected {1}, but found {2}{3}", term.field.empty() ? "a derived size" : term.field,
                       wanted, term.value().excerpt(), isQuotedNumber(term.value()) ? "; remove the quotes" : ""));
  }

  double number(const Term& term) {
    if (!present(term).is(Json::Kind::Number) || !std::isfinite(term.value().number)) mismatch(term, "a finite number");
    return term.value().number;
  }

  int64_t count(const Term& term) {
    if (present(term).isInteger() && term.value().number >= 1 && term.value().number <= kLargestCount) {
      return static_cast<int64_t>(term.value().number);
    }
    mismatch(term, "a whole number from 1 to " + Json(kLargestCount).compact());
    return 1;
  }

  Term onlyIf(bool wanted, llvm::function_ref<Term()> parse) {
    const bool wasLive = std::exchange(live_, live_ && wanted);
    Term term = parse();
    live_ = wasLive;
    return term;
  }

  Term conditional() {
    Term condition = binary(1);
    if (!take("?")) return condition;
    const bool holds = truth(condition);
    const Term first = onlyIf(holds, [&] { return conditional(); });
    expect(":");
    const Term second = onlyIf(!holds, [&] { return conditional(); });
    return holds ? first : second;
  }

  Term binary(int lowest) {
    Term left = primary();
    while (true) {
      const Operator* found =
          llvm::find_if(kOperators, [&](const Operator& op) { return op.precedence >= lowest && take(op.symbol); });
      if (found == kOperators.end()) return left;
      left = combine(left, *found);
    }
  }

  Term combine(const Term& left, const Operator& op) {
    const auto parseRight = [&] { return binary(op.precedence + 1); };
    if (op.symbol == "??") {
      Term right = onlyIf(left.absent(), parseRight);
      if (right.absent() && !right.field.empty()) right.field = left.field + " or " + right.field;
      return left.absent() ? right : left;
    }
    if (op.symbol == "&&" || op.symbol == "||") {
      const bool decided = truth(left) == (op.symbol == "||");
      const Term right = onlyIf(!decided, [&] { return Term{truth(parseRight())}; });
      return decided ? Term{op.symbol == "||"} : right;
    }
    const Term right = parseRight();
    if (op.apply == nullptr) return {(left.value() == right.value()) == (op.symbol == "==")};
    if (op.symbol == "+" && right.value().is(Json::Kind::Text) && left.value().is(Json::Kind::Text)) {
      return {left.value().text + right.value().text};
    }
    const double first = number(left);
    return {op.apply(first, number(right))};
  }

  Term primary() {
    if (!formulas_.descend()) return abandon();
    const llvm::scope_exit ascend([&] { --formulas_.depth_; });
    if (take("!")) return {!truth(primary())};
    if (take("(")) {
      Term inner = conditional();
      expect(")");
      return inner;
    }
    if (take("'")) {
      const auto [text, after] = rest_.split('\'');
      rest_ = after;
      return {text};
    }
    const llvm::StringRef word = rest_.take_while([](char c) { return llvm::isAlnum(c) || c == '_' || c == '.'; });
    rest_ = rest_.drop_front(word.size());
    if (word.empty()) malformed();
    if (word.empty() || word == "null") return {};
    if (word == "true" || word == "false") return {word == "true"};
    if (double value = 0; llvm::isDigit(word.front()) && llvm::to_float(word, value)) return {value};
    return take("(") ? call(word) : lookUp(word);
  }

  Term call(llvm::StringRef function) {
    Term first = conditional();
    const Term second = take(",") ? conditional() : Term();
    expect(")");
    if (function == "count") {
      if (first.value().is(Json::Kind::List)) first = {first.value().items.size(), first.field};
      count(first);
      return first;
    }
    if (function == "number") return {number(first)};
    if (function == "flag") return {truth(first)};
    if (function == "split") return split(first, second);
    if (function == "contains") return {llvm::is_contained(first.value().items, second.value())};
    if (function == "per_layer") return perLayer(first);
    malformed();
    return {};
  }

  Term split(const Term& whole, const Term& ways) {
    const int64_t size = count(whole);
    const int64_t parts = count(ways);
    if (size % parts != 0) {
      fail(whole, llvm::formatv("{0}: {1} cannot be split evenly over {2} ranks", whole.field, size, parts));
    }
    return {size / parts};
  }

  Term perLayer(const Term& term) {
    if (!term.value().is(Json::Kind::List) && !term.value().is(Json::Kind::Text)) return term;
    const auto layer = static_cast<size_t>(lookUp("layer").value().number);
    if (layer < term.value().text.size()) return {term.value().text.substr(layer, 1), term.field};
    if (layer < term.value().items.size()) return {term.value().items[layer], term.field};
    mismatch(term, "one value for each layer");
    return {};
  }

  Formulas& formulas_;
  llvm::StringRef rest_;
  bool live_ = true;
};

Json Formulas::expand(const Json& pattern) {
  if (pattern.text.starts_with('=')) {
    Evaluator evaluator(*this, llvm::StringRef(pattern.text).drop_front());
    return evaluator.present(evaluator.evaluate());
  }
  if (pattern.is(Json::Kind::Object)) {
    Json object = Json::object();
    for (const JsonMember& member : pattern.members) {
      Json value = member.key == "when" ? Json() : expand(member.value);
      if (member.key == "...") {
        for (const JsonMember& spread : value.members) object.set(spread.key, spread.value);
      } else if (!value.is(Json::Kind::Null)) {
        object.set(member.key, std::move(value));
      }
    }
    return object;
  }
  if (!pattern.is(Json::Kind::List)) return pattern;
  Json list = Json::list();
  for (const Json& item : pattern.items) {
    if (!applies(item)) continue;
    const Json value = expand(item);
    llvm::append_range(list.items, value.is(Json::Kind::List) ? llvm::ArrayRef(value.items) : llvm::ArrayRef(value));
  }
  return list;
}

bool Formulas::descend() {
  if (depth_ == kMaxNesting) {
    fail(llvm::formatv("a family's formulas refer to each other in a circle, or nest deeper than {0}", kMaxNesting));
    isTooDeep_ = true;
  }
  if (!isTooDeep_) ++depth_;
  return !isTooDeep_;
}

bool Formulas::applies(const Json& object) {
  const Json* condition = object.find("when");
  if (condition == nullptr) return true;
  Evaluator evaluator(*this, llvm::StringRef(condition->text).ltrim('='));
  return evaluator.truth(evaluator.evaluate());
}

void Formulas::bindRanks(int64_t tensor, int64_t expert) {
  bind("tp", tensor);
  bind("ep", expert);
}

void Formulas::bindLayer(int64_t layer) {
  bind("layer", layer);
  layerConfig_ = nullptr;
  if (const Json* overrides = configs_.front()->find("per_layer_config"))
    for (const JsonMember& each : overrides->members)
      if (int64_t number = 0; llvm::to_integer(each.key, number, 10) && number == layer) layerConfig_ = &each.value;
}

Json Formulas::get(llvm::StringRef name) { return expand("=" + name.str()); }

void Formulas::fail(std::string message, TextPosition position) {
  if (!fault_) fault_ = {std::move(message), position};
}

}  // namespace warpsmith
