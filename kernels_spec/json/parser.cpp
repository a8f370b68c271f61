#include <cmath>
#include <cstdlib>
#include <limits>

#include "kernels_spec/json/json.h"
#include "kernels_spec/limits.h"
#include "kernels_spec/text_file.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/JSON.h"
#include "mlir/IR/Diagnostics.h"

namespace warpsmith {
namespace {

bool isWordCharacter(char c) { return llvm::isAlnum(c) || c == '_' || c == '.' || c == '+' || c == '-'; }

/// strtod alone would also take hexadecimal, and "010", which some read as eight.
std::optional<double> parseNumber(llvm::StringRef word) {
  llvm::StringRef digits = word;
  const double sign = digits.consume_front("-") ? -1 : 1;
  if (digits == "Infinity") return sign * std::numeric_limits<double>::infinity();
  if (digits == "NaN") return std::numeric_limits<double>::quiet_NaN();
  if (digits.empty() || digits.find_first_not_of("0123456789.eE+-") != llvm::StringRef::npos) return std::nullopt;
  if (digits.size() > 1 && digits[0] == '0' && llvm::isDigit(digits[1])) return std::nullopt;
  double value = 0;
  return llvm::to_float(word, value) ? std::optional(value) : std::nullopt;
}

class Parser {
 public:
  Parser(llvm::StringRef text, mlir::StringAttr file) : next_(text.begin()), end_(text.end()), file_(file) {}

  mlir::FailureOr<Json> parseDocument() {
    Json root;
    if (failed(skipBlanks())) return mlir::failure();
    if (next_ == end_) return error(here_) << "the file is empty";
    if (failed(parseValue(root, 0))) return mlir::failure();
    if (next_ != end_) return expected("the end of the file");
    return root;
  }

 private:
  llvm::StringRef rest() const { return {next_, static_cast<size_t>(end_ - next_)}; }
  bool at(char c) const { return next_ != end_ && *next_ == c; }

  void advance(size_t count) {
    for (const char* stop = next_ + count; next_ != stop; ++next_) {
      if (*next_ == '\n') {
        here_ = {here_.line + 1, 1};
      } else if ((*next_ & 0xC0) != 0x80) {
        ++here_.column;
      }
    }
  }

  mlir::InFlightDiagnostic error(TextPosition position) const {
    return mlir::emitError(mlir::FileLineColLoc::get(file_, position.line, position.column));
  }

  mlir::InFlightDiagnostic expected(llvm::StringRef what) const {
    if (next_ == end_) return error(here_) << "expected " << what << ", but the file ends";
    llvm::StringRef found = rest().take_while(isWordCharacter);
    if (found.empty()) found = rest().take_front(llvm::getNumBytesForUTF8(*next_));
    const bool wrongQuote = found == "'" || found == "“" || found == "”";
    return error(here_) << "expected " << what << ", but found " << Json(found).excerpt()
                        << (wrongQuote ? "; JSON takes only straight double quotes" : "");
  }

  mlir::LogicalResult skipBlanks() {
    while (next_ != end_) {
      if (*next_ == ' ' || *next_ == '\n' || *next_ == '\t') {
        advance(1);
      } else if (rest().starts_with("//") || at('#')) {
        advance(std::min(rest().find('\n'), rest().size()));
      } else if (rest().starts_with("/*")) {
        const size_t close = rest().find("*/", 2);
        if (close == llvm::StringRef::npos) return error(here_) << "this comment is never closed";
        advance(close + 2);
      } else {
        break;
      }
    }
    return mlir::success();
  }

  mlir::LogicalResult consume(size_t count) {
    advance(count);
    return skipBlanks();
  }

  mlir::LogicalResult parseValue(Json& value, size_t depth) {
    if (++valueCount_ > kMaxJsonValues) {
      return error(here_) << "the file holds more than the limit of " << kMaxJsonValues << " values";
    }
    if (depth > kMaxNesting) return error(here_) << "nested deeper than the limit of " << kMaxNesting << " levels";
    const TextPosition start = here_;
    const mlir::LogicalResult parsed = parseByFirstCharacter(value, depth);
    value.position = start;
    return parsed;
  }

  mlir::LogicalResult parseByFirstCharacter(Json& value, size_t depth) {
    if (at('{')) {
      value.kind = Json::Kind::Object;
      llvm::StringMap<size_t> indices;
      return parseSequence('}', [&] { return parseMember(value, indices, depth + 1); });
    }
    if (at('[')) {
      value.kind = Json::Kind::List;
      return parseSequence(']', [&] { return parseValue(value.items.emplace_back(), depth + 1); });
    }
    if (!at('"')) return parseWord(value);
    value.kind = Json::Kind::Text;
    return parseText(value.text);
  }

  mlir::LogicalResult parseSequence(char close, llvm::function_ref<mlir::LogicalResult()> parseElement) {
    if (failed(consume(1))) return mlir::failure();
    while (!at(close)) {
      if (failed(parseElement())) return mlir::failure();
      if (at(close)) break;
      if (!at(',')) return expected(close == '}' ? "',' or '}'" : "',' or ']'");
      if (failed(consume(1))) return mlir::failure();
    }
    return consume(1);
  }

  mlir::LogicalResult parseMember(Json& object, llvm::StringMap<size_t>& indices, size_t depth) {
    JsonMember member{.position = here_};
    if (!at('"')) return expected("a key in double quotes");
    if (failed(parseText(member.key))) return mlir::failure();
    if (!at(':')) return expected("':'");
    if (failed(consume(1)) || failed(parseValue(member.value, depth))) return mlir::failure();
    const auto [index, isNew] = indices.try_emplace(member.key, object.members.size());
    if (isNew) {
      object.members.push_back(std::move(member));
      return mlir::success();
    }
    const JsonMember& first = object.members[index->second];
    if (first.value == member.value) return mlir::success();
    return error(member.position) << "the key " << Json(member.key).excerpt() << " is given twice: as "
                                  << first.value.excerpt() << " on line " << first.position.line << ", and here as "
                                  << member.value.excerpt();
  }

  mlir::LogicalResult parseText(std::string& text) {
    const char* close = next_ + 1;
    while (close != end_ && *close != '"' && *close != '\n') close += *close == '\\' && close + 1 != end_ ? 2 : 1;
    if (close == end_ || *close != '"') return error(here_) << "this string is not closed on its line";
    const llvm::StringRef literal = rest().take_front(close + 1 - next_);
    if (literal.size() > kMaxStringBytes) {
      return error(here_) << "this string is longer than the limit of " << (kMaxStringBytes >> 20) << " MiB";
    }
    llvm::Expected<std::string> decoded = llvm::json::parse<std::string>(literal);
    if (!decoded) {
      llvm::consumeError(decoded.takeError());
      return error(here_) << R"(this string holds a control character or a bad escape; write a backslash as \\)";
    }
    text = std::move(*decoded);
    return consume(literal.size());
  }

  mlir::LogicalResult parseWord(Json& value) {
    const llvm::StringRef word = rest().take_while(isWordCharacter);
    if (word == "true" || word == "false") {
      value = Json(word == "true");
    } else if (const std::optional<double> number = parseNumber(word)) {
      value = Json(*number);
    } else if (rest().starts_with("```")) {
      return expected("JSON without the Markdown fence around it");
    } else if (word != "null") {
      return expected("a number, a string in double quotes, true, false, null, a list or an object");
    }
    return consume(word.size());
  }

  const char* next_;
  const char* end_;
  mlir::StringAttr file_;
  TextPosition here_{1, 1};
  size_t valueCount_ = 0;
};

}  // namespace

mlir::FailureOr<Json> parseJson(llvm::StringRef text, mlir::StringAttr file) {
  return Parser(text, file).parseDocument();
}

mlir::FailureOr<Json> readJsonFile(mlir::StringAttr path) {
  const mlir::FailureOr<std::string> text = readTextFile(path);
  if (failed(text)) return mlir::failure();
  return parseJson(*text, path);
}

}  // namespace warpsmith
