#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "compiler/backend/ptxas.h"
#include "dialects/host/ops.h"
#include "llvm/ADT/StringSet.h"
#include "runtime/schema/bundle_generated.h"

namespace warpsmith {

/// The entry points of a bundle. Equal ones are compiled and stored once, under the name of the first.
class CodeTable {
 public:
  /// Returns the index of the entry point that `launch` starts.
  uint32_t add(host::LaunchOp launch, StringRef arch, std::string bitcode);

  /// Compiles them all, in parallel. Without `ptxas` there is only PTX. What would make code slow is a warning, or an
  /// error if `strict`.
  FailureOr<std::vector<std::unique_ptr<fb::CodeT>>> compile(MLIRContext* context, const Ptxas* ptxas,
                                                             bool strict) const;

 private:
  struct EntryPoint {
    StringRef arch;
    StringRef bitcode;
    std::string symbol;
    std::string variant;
    Location location;
  };

  std::string claimSymbol(const std::string& description);
  static LogicalResult assemble(const EntryPoint& entry, const Ptxas& ptxas, bool strict, fb::CodeT& code);

  std::map<std::pair<StringRef, std::string>, uint32_t> indices_;
  std::vector<EntryPoint> entryPoints_;
  llvm::StringSet<> symbols_;
};

}  // namespace warpsmith
