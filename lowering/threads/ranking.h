#pragma once

#include "lowering/threads/emitter.h"

namespace warpsmith {

/// A key and its index as unsigned integers in which larger is better, so that no two candidates tie.
struct Candidate {
  /// The key's bits in order. A 16-bit key has the tag in its low half.
  Value key;
  /// The index, counted down from a constant. Null if it is inside `key`, or is not needed.
  Value tag;
};

/// Best first, once sorted.
using Candidates = SmallVector<Candidate>;

/// Turns the keys of a top-k into candidates, compares them, and turns the winners back.
class Ranking {
 public:
  /// `eligible` may be null. Without `tagged`, equal 32-bit keys cannot be told apart.
  Ranking(ThreadEmitter& emitter, Value keys, Value eligible, bool tagged);

  [[nodiscard]] const tile::Layout& layout() const { return layout_; }
  [[nodiscard]] int64_t dim() const { return dim_; }

  /// One for each register. Their tags leave out the thread's offset, which sorting within a thread does not need.
  Candidates localCandidates();
  /// Completes the tag of one of this thread's local candidates, or of another thread's.
  Candidate placed(Candidate local, Value thread = {});

  Value beats(Candidate a, Candidate b);
  Candidate choose(Value condition, Candidate yes, Candidate no);
  Candidate shuffleXor(Candidate candidate, int64_t laneMask);
  /// The best `k` of a list, and of two sorted lists, by Batcher's odd-even network.
  Candidates best(ArrayRef<Candidate> list, size_t k);
  Candidates merge(ArrayRef<Candidate> a, ArrayRef<Candidate> b, size_t k);

  Value valueOf(Candidate candidate);
  Value indexOf(Candidate candidate);

 private:
  Registers orderedKeys();
  void order(Candidate& high, Candidate& low);

  ThreadEmitter* emitter_;
  Value keys_, eligible_;
  Type type_;
  bool tagged_;
  tile::Layout layout_;
  int64_t dim_;
};

}  // namespace warpsmith
