// A recipe turns one entry of a spec into one `fuse.kernel`. Each file in recipes/ registers its own:
//
//     const RecipeRegistration kRegistration([] { return Recipe{.op = "negate", .keys = {...}, .build = build}; });
#pragma once

#include "kernels_spec/keys/entry.h"
#include "mlir/IR/Builders.h"

namespace warpsmith {

struct Recipe {
  std::string op;
  /// One line.
  std::string doc;
  /// Beyond `name`, `op`, `batch_invariant` and `schedule`, which every op has.
  std::vector<Key> keys;
  /// The keys of `schedule`, all optional. Those that a spec gives become the kernel's `schedule` attribute.
  std::vector<Key> scheduleKeys;
  /// Inserts one kernel named `entry.text("name")`, or fails through `entry.error`. The builder holds the entry's
  /// location.
  mlir::LogicalResult (*build)(const Entry& entry, mlir::ImplicitLocOpBuilder& builder);

  /// With the keys that every op has.
  std::vector<Key> allKeys() const;
};

struct RecipeRegistration {
  explicit RecipeRegistration(Recipe (*describe)()) noexcept;
};

/// In the order of their names.
llvm::ArrayRef<Recipe> allRecipes();

/// Nullptr for an unknown op.
const Recipe* findRecipe(llvm::StringRef op);

}  // namespace warpsmith
