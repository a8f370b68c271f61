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

std::string severity(const mlir::Diagnostic& diagnostic) {
  if (diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error) return "";
  return diagnostic.getSeverity() == mlir::DiagnosticSeverity::Warning ? "warning: " : "note: ";
}

}  // namespace

std::string formatMessage(const mlir::Diagnostic& diagnostic) {
  const mlir::Location location = diagnostic.getLocation();
  std::string text = place(location) + severity(diagnostic);
  if (const auto named = location->findInstanceOf<mlir::NameLoc>()) text += named.getName().str() + ": ";
  text += diagnostic.str() + "\n";
  for (const mlir::Diagnostic& note : diagnostic.getNotes()) text += formatMessage(note);
  return text;
}

}  // namespace warpsmith
