// Splits PTX into words, strings and single punctuation marks.
#pragma once

#include <cstdint>
#include <string_view>

namespace warpsmith::sim {

class Lexer {
 public:
  explicit Lexer(std::string_view source);

  /// Empty at the end. An opcode with its modifiers is one word, and each directive is a word of its own.
  std::string_view peek() const { return token_; }
  /// The line of the token that `peek` gives.
  uint32_t line() const { return line_; }

  std::string_view next();
  bool accept(std::string_view token);
  void expect(std::string_view token);
  std::string_view name();
  uint64_t integer();
  void skipLine();

  bool atNumber() const;

 private:
  void advance();
  void skipBlanks();
  size_t wordLength() const;

  std::string_view rest_;
  std::string_view token_;
  uint32_t line_ = 1;
};

/// Parses all of `digits`, or refuses the PTX.
uint64_t parseDigits(std::string_view digits, int base);

}  // namespace warpsmith::sim
