#include "kernels_spec/text_file.h"

#include <array>

#include "kernels_spec/limits.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"
#include "mlir/IR/Diagnostics.h"

namespace warpsmith {
namespace {

struct WideEncoding {
  llvm::StringLiteral mark;
  /// Without a mark: which of the first bytes are zero ('0') when the text starts with an ASCII character.
  llvm::StringLiteral zeros;
  bool (*convert)(llvm::ArrayRef<char>, std::string&);
};

constexpr std::array<WideEncoding, 4> kWideEncodings = {{
    {llvm::StringLiteral::withInnerNUL("\xFF\xFE\0\0"), "x000", llvm::convertUTF32ToUTF8String},
    {llvm::StringLiteral::withInnerNUL("\0\0\xFE\xFF"), "000x", llvm::convertUTF32ToUTF8String},
    {"\xFF\xFE", "x0x0", llvm::convertUTF16ToUTF8String},
    {"\xFE\xFF", "0x0x", llvm::convertUTF16ToUTF8String},
}};

std::optional<std::string> toUtf8(llvm::StringRef bytes) {
  std::string zeros;
  for (const char byte : bytes.take_front(4)) zeros += byte == 0 ? '0' : 'x';
  for (const WideEncoding& encoding : kWideEncodings) {
    if (!bytes.consume_front(encoding.mark) && zeros != encoding.zeros) continue;
    if (bytes.size() % encoding.mark.size() != 0) return std::nullopt;
    const std::string marked = (encoding.mark + bytes).str();
    std::string text;
    if (!encoding.convert({marked.data(), marked.size()}, text)) return std::nullopt;
    return text;
  }
  bytes.consume_front("\xEF\xBB\xBF");
  return bytes.str();
}

void unifyLineEndings(std::string& text) {
  char* out = text.data();
  bool afterReturn = false;
  for (const char c : llvm::StringRef(text)) {
    if (c != '\n' || !afterReturn) *out++ = c == '\r' ? '\n' : c;
    afterReturn = c == '\r';
  }
  text.resize(out - text.data());
}

/// Stops just past the limit, since a pipe has no size to check beforehand.
llvm::Expected<std::string> readBytes(llvm::sys::fs::file_t file) {
  std::string bytes;
  std::vector<char> chunk(size_t{1} << 16);
  while (bytes.size() <= kMaxFileBytes) {
    llvm::Expected<size_t> count = llvm::sys::fs::readNativeFile(file, chunk);
    if (!count) return count.takeError();
    if (*count == 0) break;
    bytes.append(chunk.data(), *count);
  }
  return bytes;
}

llvm::Expected<std::string> readBytes(llvm::StringRef path) {
  if (path == "-") return readBytes(llvm::sys::fs::getStdinHandle());
  llvm::Expected<llvm::sys::fs::file_t> file = llvm::sys::fs::openNativeFileForRead(path);
  if (!file) return file.takeError();
  const llvm::scope_exit close([&] { std::ignore = llvm::sys::fs::closeFile(*file); });
  return readBytes(*file);
}

}  // namespace

mlir::Location fileLocation(mlir::StringAttr path) { return mlir::FileLineColLoc::get(path, 0, 0); }

mlir::FailureOr<std::string> decodeText(llvm::StringRef bytes, mlir::StringAttr file) {
  if (bytes.size() > kMaxFileBytes) {
    return mlir::emitError(fileLocation(file))
           << "the file is larger than the limit of " << (kMaxFileBytes >> 20) << " MiB";
  }
  std::optional<std::string> text = toUtf8(bytes);
  if (!text) return mlir::emitError(fileLocation(file)) << "the file starts as UTF-16 or UTF-32, but is damaged";
  if (llvm::StringRef(*text).contains('\r')) unifyLineEndings(*text);
  if (size_t offset = 0; !llvm::json::isUTF8(*text, &offset)) {
    const llvm::StringRef before = llvm::StringRef(*text).take_front(offset);
    const size_t lineStart = before.rfind('\n') + 1;
    return mlir::emitError(mlir::FileLineColLoc::get(file, before.count('\n') + 1, offset - lineStart + 1))
           << "this is not UTF-8 text; save the file as UTF-8";
  }
  return std::move(*text);
}

mlir::FailureOr<std::string> readTextFile(mlir::StringAttr path) {
  llvm::Expected<std::string> bytes = readBytes(path.getValue());
  if (!bytes) return mlir::emitError(fileLocation(path)) << "cannot read the file: " << toString(bytes.takeError());
  return decodeText(*bytes, path);
}

}  // namespace warpsmith
