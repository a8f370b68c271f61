#include "lowering/schedule/rows/row_groups.h"

namespace warpsmith {
namespace {

using fuse::Port;

int64_t position(Value value) {
  Operation* op = value.getDefiningOp();
  return op ? std::distance(op->getBlock()->begin(), op->getIterator()) : -1;
}

SmallVector<int64_t> dimsAlong(const Use& use, LoopAxis axis) {
  return llvm::filter_to_vector(llvm::seq(std::ssize(use)), [&](int64_t dim) { return use[dim].axis == axis; });
}

bool haveSameSizes(const fuse::SizeAnalysis& sizes, Value a, Value b, ArrayRef<int64_t> dims) {
  return llvm::all_of(dims, [&](int64_t dim) { return sizes.textOf(a, dim) == sizes.textOf(b, dim); });
}

bool reads(const RowGroup::Nest& nest, Value input) {
  return llvm::any_of(nest.outputs,
                      [&](const Port* output) { return llvm::is_contained(valuesBehind(output->value), input); });
}

}  // namespace

SmallVector<RowGroup> findRowGroups(const ProgramBuilder& program, const RowWork& work) {
  SmallVector<const Port*> outputs;
  for (const Port& port : program.ports())
    if (port.isOutput) outputs.push_back(&port);
  llvm::sort(outputs, [](const Port* a, const Port* b) {
    return std::pair(position(a->value), a) < std::pair(position(b->value), b);
  });

  SmallVector<RowGroup> groups;
  for (const Port* output : outputs) {
    const Value value = Destination::of(output->value).value;
    const SmallVector<int64_t> rowDims = dimsAlong(work.useOf(value), LoopAxis::Row);
    const SmallVector<int64_t> loopDims = dimsAlong(work.useOf(value), LoopAxis::Loop);
    RowGroup* group = llvm::find_if(groups, [&](const RowGroup& known) {
      return known.rowDims == rowDims && haveSameSizes(program.sizes(), known.nests.front().value(), value, rowDims);
    });
    if (group == groups.end()) group = &groups.emplace_back(rowDims);
    RowGroup::Nest* nest = llvm::find_if(group->nests, [&](const RowGroup::Nest& known) {
      // A loop's placement serves all outputs of the nest, so they have one shape.
      return known.loopDims == loopDims &&
             (loopDims.empty() || (fuse::shapeOf(known.value()) == fuse::shapeOf(value) &&
                                   haveSameSizes(program.sizes(), known.value(), value, loopDims)));
    });
    if (nest == group->nests.end()) nest = &group->nests.emplace_back(RowGroup::Nest{.loopDims = loopDims});
    nest->outputs.push_back(output);
  }
  for (RowGroup& group : groups)
    if (auto* plain = llvm::find_if(group.nests, [](const auto& nest) { return nest.loopDims.empty(); });
        plain != group.nests.end())
      std::swap(*plain, group.nests.back());
  return groups;
}

SmallVector<Overwrite> overwritesAmong(ArrayRef<RowGroup> groups, const RowWork& work) {
  SmallVector<Overwrite> overwrites = work.overwrites;
  for (Overwrite& overwrite : overwrites) {
    const auto writes = [&](const RowGroup::Nest& nest) { return llvm::is_contained(nest.outputs, overwrite.output); };
    for (const RowGroup& group : groups) {
      const auto* writer = llvm::find_if(group.nests, writes);
      // A block computes what needs no loop first, and stores it last.
      for (const RowGroup::Nest& nest : group.nests) {
        const bool isOrdered =
            writer != group.nests.end() && (writer == &nest || writer->loopDims.empty() || nest.loopDims.empty());
        if (!isOrdered && overwrite.hazard != Hazard::None && reads(nest, overwrite.input->value))
          overwrite.hazard = Hazard::OtherBlocks;
      }
    }
  }
  return overwrites;
}

}  // namespace warpsmith
