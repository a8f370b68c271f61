#pragma once

#include "lowering/control_flow.h"
#include "lowering/tiling/placement.h"
#include "lowering/tiling/tensor_access.h"

namespace warpsmith {

/// The items of a row, or of each of a tile of rows, as i32.
struct Segment {
  Tile start, length;
};

/// Evaluates the values of a fuse.kernel on tiles, under every schedule.
///
/// A schedule asks for a value at a placement. The op's indexing gives the placements of its operands, and so on back
/// to the inputs, which are loaded. A gather is a range with indices, a slice a range with another origin, and a
/// reduction over what no tile holds a loop. Each value is made once for each placement, outside every loop that it
/// does not vary with.
class Tiler {
 public:
  struct Options {
    /// How the ports that have rows are read and written.
    tile::Access access = tile::Access::Plain;
    /// How many coordinates the outermost of the tiler's loops takes at a time.
    int64_t loopStep = 1;
  };

  Tiler(ProgramBuilder& program, TensorAccess& access, fuse::Builder& device, Options options)
      : program_(&program), access_(&access), device_(&device), options_(options) {}

  Tile get(Value value, const Placement& at);
  /// Gives a value that the schedule computes itself.
  void bind(Value value, const Placement& at, const Tile& tile);
  /// The same for a value that has one element in each row of the tile, at any placement that keeps those rows.
  void bindRows(Value value, Value vector) { ofRows_[value] = vector; }
  /// Starts the loads that `value` needs of the inputs that `wanted` accepts, but for those behind a lookup or in a
  /// loop.
  void loadInputs(Value value, const Placement& at, function_ref<bool(Value)> wanted);

  /// For an output, `at` is the placement of its `Destination::value`. This computes all that `store` needs.
  void compute(Value output, const Placement& at);
  /// Writes `source`, if that is given, in place of the output's own tile.
  void store(const fuse::Port& port, const Placement& at, Tile source = {});
  /// Where a placement of `value` lies in a port of its shape.
  Window windowOf(Value value, const Placement& at);

  /// Runs `body` with `dim` of `value` at each of its coordinates in turn. `isInnermost` lets it take several at once.
  void loopOver(Value value, int64_t dim, Placement at, bool isInnermost, function_ref<void(const Placement&)> body);

  /// The rows of `source` that belong to each segment. `segments` has one range, and a missing segment is empty.
  Segment segmentOf(Value indptr, Value source, const Placement& segments);
  /// Says whose items the first range of `items` is, so that fuse.segment_broadcast need not search for their segments.
  void noteItems(const Placement& items, Value indptr, DimRange segments);

 private:
  struct Request {
    Value value;
    Placement at;
  };
  /// The bounds of a loop over one dimension.
  struct Extent {
    Value value;
    int64_t dim;
    /// Null for the whole dimension.
    Segment segment;
    /// If not null, an i32 beyond which the loop need not go.
    Value limit;
  };
  class LineReader;

  [[nodiscard]] Tile lookUp(Value value, const Placement& at) const;
  void walk(const Request& root, function_ref<void(const Request&)> visit);
  void evaluateOutsideLoops(const Request& request);
  Tile evaluate(Value value, const Placement& at);
  Tile load(const fuse::Port& port, const Placement& at);
  Tile evaluateOnTile(OpResult result, const Placement& at);
  Tile evaluateShifted(Operation* op, int64_t dim, const Placement& at);
  Tile refuse(Value value, const Twine& reason);
  void write(const fuse::Port& port, const Placement& at, const Tile& tile);

  // In tiler_lookups.cpp.
  Tile gather(Value table, int64_t dim, Placement from, const Tile& indices, const Tile& exists);
  Tile pick(Value source, const Placement& at, const Tile& indices);
  Tile evaluateLookup(Operation* op, int64_t dim, const Placement& at);
  Tile evaluateDelinearized(Operation* op, int64_t first, const Placement& at);

  // In tiler_chunks.cpp.
  Tile evaluateChunks(fuse::ChunkOp op, Placement from, const Placement& at);
  Tile evaluateUnchunked(fuse::UnchunkOp op, Placement from, const Placement& at);

  // In tiler_selection.cpp.
  Tile selectByRadix(OpResult result, const Placement& at);
  Values selectTopK(fuse::TopKOp op, LineReader& reader);
  Values findCutoff(fuse::CutoffOp op, LineReader& reader);

  // In tiler_loops.cpp.
  Values loop(const Extent& extent, Placement at, int64_t step, ValueRange carried,
              function_ref<Values(const Placement&, ValueRange)> body);
  [[nodiscard]] int64_t stepOf(Value value, int64_t dim) const;
  Tile reduceInLoop(Operation* op, int64_t dim, const Placement& at);
  DimRange findSegments(Value indptr, Value result, const Placement& items);
  Value largest(const Tile& tile, const Placement& at);

  ProgramBuilder* program_;
  TensorAccess* access_;
  fuse::Builder* device_;
  Options options_;
  /// Placements here have no unused tile dimension, so that equal requests compare equal.
  DenseMap<Value, SmallVector<std::pair<Placement, Tile>, 1>> tiles_;
  DenseMap<Value, Value> ofRows_;
  DenseMap<Value, std::pair<Value, DimRange>> segmentsOfItems_;
  /// The loops that the insertion point is in, outermost first.
  SmallVector<Operation*> loops_;
  int64_t nesting_ = 0;
};

/// The combiner of a fuse.reduce or a fuse.segment_reduce.
fuse::Combiner combinerOf(Operation* reduction);

/// `total` and `next` combined. A product that allows it joins a sum unrounded.
Value accumulated(fuse::Builder& device, fuse::Combiner combiner, Value total, Value next);

}  // namespace warpsmith
