#pragma once

#include "lowering/threads/emitter.h"

namespace warpsmith {

/// How a thread waits for other ranks: never for ever, and a fault is reported to all of them.
class PeerWait {
 public:
  /// From an op of peer_ops.td that waits.
  template <class Op>
  PeerWait(ThreadEmitter& emitter, Op op)
      : emitter_(&emitter),
        local_(emitter.scalarOf(op.getLocal())),
        timeout_(emitter.scalarOf(op.getPatience())),
        peers_(emitter.registersOf(op.getPeers())) {}

  struct Attempt {
    Registers values;
    Value arrived;
  };

  /// Repeats `attempt`, whose values have these types, until it arrives or the wait is given up. Returns the last one.
  /// `awaited` is the rank that the thread waits for, as an i32, or null.
  Attempt until(TypeRange types, Value awaited, function_ref<Attempt()> attempt);

 private:
  /// The time at which the wait began, and whether to give up.
  Registers consultClock(Value since, Value awaited);

  ThreadEmitter* emitter_;
  Value local_, timeout_;
  Registers peers_;
};

}  // namespace warpsmith
