#include "runtime/core/printable.h"

#include <array>
#include <bit>
#include <cstdint>
#include <optional>

#include "runtime/core/status.h"

namespace warpsmith {
namespace {

struct Character {
  uint32_t code;
  size_t bytes;
};

/// Nothing unless the text starts with well-formed UTF-8.
std::optional<Character> firstCharacter(std::string_view text) {
  static constexpr std::array<uint32_t, 5> kLeastCode = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<uint8_t>(text.front());
  const size_t bytes = std::countl_one(lead);
  if (bytes == 0) return Character{lead, 1};
  if (bytes == 1 || bytes >= kLeastCode.size() || bytes > text.size()) return std::nullopt;
  uint32_t code = lead & (0x7FU >> bytes);
  for (const char next : text.substr(1, bytes - 1)) {
    if ((next & 0xC0) != 0x80) return std::nullopt;
    code = code << 6 | (next & 0x3F);
  }
  if (code < kLeastCode[bytes] || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) return std::nullopt;
  return Character{code, bytes};
}

/// C0, DEL and C1; the line separators and bidirectional overrides; the bidirectional isolates.
bool isControl(uint32_t code) {
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

std::string escaped(std::string_view text, bool keepsLines) {
  std::string result;
  while (!text.empty()) {
    const std::optional<Character> first = firstCharacter(text);
    if (!first) {
      absl::StrAppend(&result, "\\x", absl::Hex(static_cast<uint8_t>(text.front())));
    } else if (isControl(first->code) && !(keepsLines && (first->code == '\n' || first->code == '\t'))) {
      absl::StrAppend(&result, "\\u", absl::Hex(first->code, absl::kZeroPad4));
    } else {
      result += text.substr(0, first->bytes);
    }
    text.remove_prefix(first ? first->bytes : 1);
  }
  return result;
}

}  // namespace

std::string printable(std::string_view text) { return escaped(text, /*keepsLines=*/false); }

std::string printableLines(std::string_view text) { return escaped(text, /*keepsLines=*/true); }

std::string printableMessage(const absl::Status& status) {
  return escaped(std::string(status.message()), /*keepsLines=*/status.code() == kDriverError);
}

}  // namespace warpsmith
