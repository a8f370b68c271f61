#include <iostream>

#include "compiler/commands/commands.h"
#include "kernels_spec/spec.h"
#include "kernels_spec/spec_outline.h"

namespace warpsmith {

Command schemaCommand() {
  return {.name = "schema", .summary = "Print the JSON Schema of a spec.", .run = [](const CommandArguments&) {
            std::cout << specSchema().pretty() << "\n";
            return absl::OkStatus();
          }};
}

}  // namespace warpsmith
