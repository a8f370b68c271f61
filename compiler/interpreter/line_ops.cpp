// Ops along the last dimension.
#include "compiler/interpreter/interpreter.h"
#include "compiler/interpreter/numeric/lines.h"

namespace warpsmith::reference {

bool evaluateLineOp(Operation* op, Evaluation& values) {
  const auto optional = [&](Value value) { return value ? &values[value] : nullptr; };
  if (auto best = dyn_cast<fuse::TopKOp>(op)) {
    Chosen chosen = chooseFromLines(values[best.getKeys()], {.k = fuse::shapeOf(best.getValues()).back(),
                                                             .eligible = optional(best.getEligible()),
                                                             .lengths = optional(best.getLength()),
                                                             .counts = optional(best.getCount()),
                                                             .byIndex = best.getUnordered()});
    values.define(best.getValues(), std::move(chosen.keys));
    values.define(best.getIndices(), std::move(chosen.indices));
  } else if (auto last = dyn_cast<fuse::CutoffOp>(op)) {
    Chosen chosen = cutoff(values[last.getKeys()], optional(last.getWeights()), values[last.getBudget()],
                           optional(last.getLength()));
    values.define(last.getKey(), std::move(chosen.keys));
    values.define(last.getIndex(), std::move(chosen.indices));
  } else if (auto scan = dyn_cast<fuse::ScanOp>(op)) {
    values.define(scan, cumulativeSums(values[scan.getSource()]));
  } else if (auto cut = dyn_cast<fuse::ChunkOp>(op)) {
    values.define(cut, chunk(values[cut.getSource()], values.shapeOf(cut), values[cut.getFill()].elements.front(),
                             optional(cut.getPicks()), optional(cut.getLength())));
  } else if (auto joined = dyn_cast<fuse::UnchunkOp>(op)) {
    const Tensor& chunks = values[joined.getSource()];
    Shape strides = rowMajorStrides(chunks.shape);
    strides.erase(strides.end() - 2);
    values.define(joined, gatherStrided(chunks, values.shapeOf(joined), 0, strides));
  } else {
    return false;
  }
  return true;
}

}  // namespace warpsmith::reference
