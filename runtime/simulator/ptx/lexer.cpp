#include "runtime/simulator/ptx/lexer.h"

#include <algorithm>
#include <charconv>

#include "runtime/simulator/fault.h"

namespace warpsmith::sim {
namespace {

bool isDigit(char c) { return c >= '0' && c <= '9'; }
bool startsName(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$' || c == '%'; }

}  // namespace

uint64_t parseDigits(std::string_view digits, int base) {
  uint64_t value = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(&*digits.begin(), end, value, base);
  if (error != std::errc() || stop != end) refusePtx("`", digits, "` is not a number");
  return value;
}

Lexer::Lexer(std::string_view source) : rest_(source) { advance(); }

std::string_view Lexer::next() {
  const std::string_view token = token_;
  if (token.empty()) refusePtx("the text ends too early");
  advance();
  return token;
}

bool Lexer::accept(std::string_view token) {
  if (token_ != token) return false;
  advance();
  return true;
}

void Lexer::expect(std::string_view token) {
  if (!accept(token)) refusePtx("expected `", token, "`, found `", token_, "`");
}

std::string_view Lexer::name() {
  if (token_.empty() || !startsName(token_[0])) refusePtx("expected a name, found `", token_, "`");
  return next();
}

uint64_t Lexer::integer() {
  std::string_view digits = next();
  if (digits.ends_with('U')) digits.remove_suffix(1);
  if (digits.starts_with("0x") || digits.starts_with("0X")) return parseDigits(digits.substr(2), 16);
  if (digits.starts_with("0b")) return parseDigits(digits.substr(2), 2);
  return parseDigits(digits, digits.starts_with('0') ? 8 : 10);
}

void Lexer::skipLine() {
  for (const uint32_t line = line_; line_ == line && !token_.empty();) advance();
}

bool Lexer::atNumber() const { return !token_.empty() && isDigit(token_[0]); }

void Lexer::skipBlanks() {
  while (!rest_.empty()) {
    size_t length = 1;
    if (rest_.starts_with("//")) {
      length = rest_.find('\n');
    } else if (rest_.starts_with("/*")) {
      length = std::min(rest_.find("*/", 2), rest_.size()) + 2;
    } else if (rest_[0] != ' ' && rest_[0] != '\t' && rest_[0] != '\r' && rest_[0] != '\n') {
      return;
    }
    const std::string_view blank = rest_.substr(0, length);
    line_ += std::ranges::count(blank, '\n');
    rest_.remove_prefix(blank.size());
  }
}

size_t Lexer::wordLength() const {
  const bool directive = rest_[0] == '.';
  size_t length = 1;
  while (length < rest_.size()) {
    const char c = rest_[length];
    if (c == ':' && rest_.substr(length).starts_with("::")) {
      length += 2;
    } else if (startsName(c) || isDigit(c) || (c == '.' && !directive)) {
      ++length;
    } else {
      break;
    }
  }
  return length;
}

void Lexer::advance() {
  skipBlanks();
  size_t length = 1;
  if (rest_.starts_with('"')) {
    length = std::min(rest_.find('"', 1), rest_.size()) + 1;
  } else if (!rest_.empty() && (startsName(rest_[0]) || isDigit(rest_[0]) || rest_[0] == '.')) {
    length = wordLength();
  }
  token_ = rest_.substr(0, length);
  rest_.remove_prefix(token_.size());
}

}  // namespace warpsmith::sim
