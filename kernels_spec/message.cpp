#include "kernels_spec/message.h"

#include "llvm/Support/FormatVariadic.h"
#include "mlir/IR/BuiltinAttributes.h"

namespace warpsmith {
namespace {

std::string place(mlir::Location location) {
  const auto found = location->findInstanceOf<mlir::FileLineColLoc>();
  if (!found) return "";
  if (found.getLine() == 0) return found.getFilename().str() + ": ";
  return llvm::formatv("{0}:{1}:{2}: ", found.getFilename().getValue(), found.getLine(), found.getColumn());
}

/// The line and a caret under the column. A long line is cut around it.
std::string excerpt(mlir::Location location, const SourceTexts& sources) {
  constexpr size_t kMostBytesEachSide = 160;
  const auto found = location->findInstanceOf<mlir::FileLineColLoc>();
  const auto source = found ? sources.find(found.getFilename()) : sources.end();
  if (source == sources.end() || found.getLine() == 0 || found.getColumn() == 0) return "";
  llvm::StringRef rest = source->second;
  for (unsigned line = 1; line < found.getLine() && !rest.empty(); ++line) rest = rest.split('\n').second;
  const llvm::StringRef line = rest.split('\n').first;
  if (line.empty()) return "";

  const auto isContinuation = [](char byte) { return (byte & 0xC0) == 0x80; };
  const llvm::StringRef before =
      line.take_front(found.getColumn() - 1).take_back(kMostBytesEachSide).drop_while(isContinuation);
  const llvm::StringRef after = line.substr(found.getColumn() - 1);
  const size_t shown = kMostBytesEachSide + after.substr(kMostBytesEachSide).take_while(isContinuation).size();
  std::string text = (before + after.take_front(shown)).str();
  std::ranges::replace_if(text, [](unsigned char byte) { return byte < ' ' || byte == 0x7F; }, ' ');
  const size_t indent = before.size() - llvm::count_if(before, isContinuation);
  return text + "\n" + std::string(indent, ' ') + "^\n";
}

std::string severity(const mlir::Diagnostic& diagnostic) {
  if (diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error) return "";
  if (diagnostic.getSeverity() == mlir::DiagnosticSeverity::Remark) return "remark: ";
  return diagnostic.getSeverity() == mlir::DiagnosticSeverity::Warning ? "warning: " : "note: ";
}

}  // namespace

std::string formatMessage(const mlir::Diagnostic& diagnostic, const SourceTexts& sources) {
  const mlir::Location location = diagnostic.getLocation();
  std::string text = place(location) + severity(diagnostic);
  if (const auto named = location->findInstanceOf<mlir::NameLoc>()) text += named.getName().str() + ": ";
  text += diagnostic.str() + "\n";
  if (diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error ||
      diagnostic.getSeverity() == mlir::DiagnosticSeverity::Note)
    text += excerpt(location, sources);
  for (const mlir::Diagnostic& note : diagnostic.getNotes()) text += formatMessage(note, sources);
  return text;
}

}  // namespace warpsmith
