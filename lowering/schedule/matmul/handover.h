// How a product's launch waits for the launch before it, and lets the next one start.
//
// A role waits unless it reads only constants, or gets its work from a role that has waited. The next launch may take
// it that the one before this has ended, and that the progress words are set.
#pragma once

#include "lowering/schedule/matmul/warp_specialisation.h"

namespace warpsmith::matmul {

class Handover {
 public:
  Handover(const Context& context, const LaunchOptions& options);

  // What each role does first.
  void startConsumers() const;
  void startProducers(bool loadsOnlyWeights) const;
  void startScheduler() const;
  /// In the tile scheduler, once the last tile is in the queue.
  void endScheduler() const;

  /// In a producer of tokens, before a tile. Takes and returns how many groups it knows to be there.
  [[nodiscard]] Value awaitTokens(const WorkItem& item, Value doneGroups) const;
  /// In the consumers, before a tile. Takes and returns the position that they reported last.
  [[nodiscard]] Value reportUpTo(const WorkItem& item, Value reported) const;
  void endConsumers() const;

 private:
  void waitIf(bool isNeeded) const;
  [[nodiscard]] Value isReporting() const;

  const Context* c_;
  /// The tile scheduler and the weights' producer do not wait.
  bool startsEarly_;
  /// Null unless this launch sets them.
  const fuse::Port* progress_;
};

}  // namespace warpsmith::matmul
