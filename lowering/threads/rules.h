// How each family of ops becomes the code of one thread.
#pragma once

#include "lowering/threads/emitter.h"

namespace warpsmith {

void addAsyncCopyRules(ThreadEmitter& emitter);
void addBufferRules(ThreadEmitter& emitter);
void addControlRules(ThreadEmitter& emitter);
void addConversionRules(ThreadEmitter& emitter);
void addGlobalMemoryRules(ThreadEmitter& emitter);
void addHistogramRules(ThreadEmitter& emitter);
void addMovementRules(ThreadEmitter& emitter);
void addPackedRules(ThreadEmitter& emitter);
void addPeerRules(ThreadEmitter& emitter);
void addPrefixSumRules(ThreadEmitter& emitter);
void addRadixSelectRules(ThreadEmitter& emitter);
void addReductionRules(ThreadEmitter& emitter);
void addRegisterRules(ThreadEmitter& emitter);
void addRingRules(ThreadEmitter& emitter);
void addRoleRules(ThreadEmitter& emitter);
void addTensorMemoryRules(ThreadEmitter& emitter);
void addTmaRules(ThreadEmitter& emitter);
void addTopKRules(ThreadEmitter& emitter);
void addTrigonometryRules(ThreadEmitter& emitter);

/// Emits an elementwise op for several registers at a time, if it can.
bool emitPacked(ThreadEmitter& emitter, Operation* op);

/// Converts between floating-point types as fuse.convert does, two at a time where the target can.
Registers convertFloats(PtxBuilder& builder, const Target& target, ArrayRef<Value> values, Type from, Type to);

/// Adds to an i32 of shared memory atomically. A null `predicate` always holds, and a null `amount` is 1.
void addToShared(PtxBuilder& builder, Value pointer, Value predicate, Value amount = {});

/// The sum of an i32 over this lane and those below it.
Value sumThroughLane(ThreadEmitter& emitter, Value own);

using Combine = function_ref<Value(Value, Value)>;

/// Combines each of `values` among the threads that differ only along `dim`, in a fixed order. All of them get the same
/// bits. `warpOperation` is the PTX name of the same operation on i32, such as "max.u32", if it has one.
Registers combineAcrossThreads(ThreadEmitter& emitter, Operation* op, const tile::Layout& layout, int64_t dim,
                               Registers values, Combine combine, StringRef warpOperation = {});

/// Gives each thread the `values` of every warp along `dim`, in order. The lanes along `dim` must agree on them.
SmallVector<Registers> gatherAcrossWarps(ThreadEmitter& emitter, Operation* op, const tile::Layout& layout, int64_t dim,
                                         ArrayRef<Value> values);

/// The lane bits that lie along `dim`.
int64_t laneBitsAlong(const tile::Layout& layout, int64_t dim);

/// Groups the registers of a tile into its lines along `dim`. Line i is what becomes register i once `dim` is reduced.
SmallVector<SmallVector<int64_t>> registerLines(const tile::Layout& layout, int64_t dim, int64_t rank);

}  // namespace warpsmith
