#include "dialects/fuse/named_size.h"

#include "llvm/ADT/StringExtras.h"

namespace warpsmith::fuse {

bool isIdentifier(llvm::StringRef text) {
  return !text.empty() && !llvm::isDigit(text.front()) &&
         llvm::all_of(text, [](char c) { return llvm::isAlnum(c) || c == '_'; });
}

std::optional<NamedSize> NamedSize::parse(llvm::StringRef text) {
  if (auto [whole, divisor] = text.rsplit('/'); text.contains('/')) {
    whole = whole.trim();
    const bool isGrouped = whole.consume_front("(") && whole.consume_back(")");
    std::optional<NamedSize> size = whole.contains('/') ? std::nullopt : parse(whole);
    const bool isClear = size && (isGrouped || !text.contains('+'));
    return isClear && !divisor.trim().getAsInteger(10, size->per) && size->per > 0 && llvm::isUInt<31>(size->per)
               ? size
               : std::nullopt;
  }
  auto [product, plus] = text.split('+');
  auto [symbol, times] = product.split('*');
  NamedSize size{symbol.trim()};
  if (!isIdentifier(size.symbol)) return std::nullopt;
  if (text.contains('+') && (plus.trim().getAsInteger(10, size.plus) || !llvm::isUInt<31>(size.plus)))
    return std::nullopt;
  if (product.contains('*') && (times.trim().getAsInteger(10, size.times) || !llvm::isUInt<16>(size.times)))
    return std::nullopt;
  return size.times == 0 ? std::nullopt : std::optional(size);
}

std::string NamedSize::str() const {
  std::string whole = symbol.str() + (times == 1 ? "" : " * " + std::to_string(times)) +
                      (plus == 0 ? "" : " + " + std::to_string(plus));
  if (per == 1) return whole;
  return (plus == 0 ? whole : "(" + whole + ")") + " / " + std::to_string(per);
}

}  // namespace warpsmith::fuse
