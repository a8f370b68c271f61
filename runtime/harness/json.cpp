#include "runtime/harness/json.h"

#include <set>
#include <vector>

#include "runtime/core/status.h"

namespace warpsmith {
namespace {

/// Looks for faults before anything is built from the text.
class Checker final : public nlohmann::json::json_sax_t {
 public:
  const std::string& fault() const { return fault_; }

  bool null() override { return count(); }
  bool boolean(bool /*value*/) override { return count(); }
  bool number_integer(number_integer_t /*value*/) override { return count(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return count(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return count(); }
  bool string(string_t& /*value*/) override { return count(); }
  bool binary(binary_t& /*value*/) override { return count(); }
  bool start_object(size_t /*size*/) override { return open(); }
  bool start_array(size_t /*size*/) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool key(string_t& name) override {
    return keys_.back().insert(name).second || refuse("the key \"" + name + "\" stands twice");
  }
  bool parse_error(size_t position, const std::string& /*token*/, const nlohmann::json::exception& /*error*/) override {
    return refuse(absl::StrCat("the JSON is not valid at byte ", position));
  }

 private:
  static constexpr size_t kMaxDepth = 32;
  static constexpr size_t kMaxValues = 500'000;

  bool count() {
    return ++values_ <= kMaxValues || refuse(absl::StrCat("the JSON holds more than ", kMaxValues, " values"));
  }
  bool open() {
    if (!count()) return false;
    keys_.emplace_back();
    return keys_.size() <= kMaxDepth || refuse(absl::StrCat("the JSON nests more than ", kMaxDepth, " deep"));
  }
  bool close() {
    keys_.pop_back();
    return true;
  }
  bool refuse(std::string fault) {
    fault_ = std::move(fault);
    return false;
  }

  std::vector<std::set<std::string>> keys_;
  size_t values_ = 0;
  std::string fault_;
};

}  // namespace

absl::StatusOr<nlohmann::json> parseJson(std::string_view text) {
  Checker checker;
  if (!nlohmann::json::sax_parse(text, &checker)) return invalidArgument(checker.fault());
  return nlohmann::json::parse(text);
}

std::string printJson(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace warpsmith
