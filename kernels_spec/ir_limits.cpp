#include "kernels_spec/ir_limits.h"

#include "kernels_spec/limits.h"
#include "llvm/ADT/StringExtras.h"
#include "mlir/IR/Diagnostics.h"

namespace warpsmith {
namespace {

/// A shape, such as `?x64xf32`, is one word.
bool isWordCharacter(char c) { return llvm::isAlnum(c) || c == '_' || c == '.' || c == '?' || c == '%'; }

/// A comment, a string, a word, an arrow, or else one character.
llvm::StringRef firstToken(llvm::StringRef text) {
  if (text.starts_with("//")) return text.take_front(text.find('\n'));
  if (text.starts_with("->")) return text.take_front(2);
  if (isWordCharacter(text.front())) return text.take_while(isWordCharacter);
  size_t last = 0;
  if (text.front() == '"') {
    for (last = 1; last < text.size() && text[last] != '"' && text[last] != '\n';) last += text[last] == '\\' ? 2 : 1;
  }
  return text.take_front(last + 1);
}

class Tally {
 public:
  /// Says which limit the token passes, if any.
  std::string add(llvm::StringRef token) {
    const char first = token.front();
    if (llvm::isSpace(first) || token.starts_with("//")) return "";
    if (first == '"' && token.size() > kMaxStringBytes)
      return past("this string is longer", kMaxStringBytes >> 20, "MiB");
    if (first != '"' && token.size() > kMaxWordBytes) return past("this word is longer", kMaxWordBytes, "bytes");

    if (first == '(' || first == '[' || first == '{' || first == '<') ++depth_;
    if ((first == ')' || first == ']' || first == '}' || first == '>') && depth_ > 0) --depth_;
    signs_ = token == "-" ? signs_ + 1 : 0;
    if (depth_ + signs_ > kMaxNesting) return past("nested deeper", kMaxNesting, "levels");

    if (token.trim('"') == "fuse.kernel") {
      ops_ = 0;
      if (++kernels_ > kMaxKernelsInFile) return past("the file holds more", kMaxKernelsInFile, "kernels");
    }
    if (first == '=' && afterValue_ && ++ops_ > kMaxOpsInKernel) {
      return past("this kernel holds more", kMaxOpsInKernel, "ops");
    }
    // Several results are written `%name:2 =`.
    afterValue_ = first == '%' || (afterValue_ && (first == ':' || llvm::isDigit(first)));
    return "";
  }

 private:
  static std::string past(const char* what, size_t limit, const char* unit) {
    return (llvm::Twine(what) + " than the limit of " + llvm::Twine(limit) + " " + unit).str();
  }

  size_t depth_ = 0;
  size_t signs_ = 0;
  size_t kernels_ = 0;
  size_t ops_ = 0;
  bool afterValue_ = false;
};

}  // namespace

mlir::LogicalResult checkIrLimits(llvm::StringRef text, mlir::StringAttr file) {
  Tally tally;
  for (size_t offset = 0; offset < text.size();) {
    const llvm::StringRef token = firstToken(text.drop_front(offset));
    if (const std::string fault = tally.add(token); !fault.empty()) {
      const llvm::StringRef before = text.take_front(offset);
      const size_t lineStart = before.rfind('\n') + 1;
      return mlir::emitError(mlir::FileLineColLoc::get(file, before.count('\n') + 1, offset - lineStart + 1), fault);
    }
    offset += token.size();
  }
  return mlir::success();
}

}  // namespace warpsmith
