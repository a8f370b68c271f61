#include "lowering/threads/ranking.h"

#include <cmath>

namespace warpsmith {
namespace {

constexpr int64_t kFirstTag = 0xFFFF;
constexpr int64_t kHighHalf = 0xFFFF0000;
constexpr int64_t kSign = 0x80000000;

Candidates everyOther(ArrayRef<Candidate> list, size_t first) {
  Candidates result;
  for (size_t i = first; i < list.size(); i += 2) result.push_back(list[i]);
  return result;
}

}  // namespace

Ranking::Ranking(ThreadEmitter& emitter, Value keys, Value eligible, bool tagged)
    : emitter_(&emitter),
      keys_(keys),
      eligible_(eligible),
      type_(getElementTypeOrSelf(keys)),
      tagged_(tagged),
      layout_(tile::layoutOf(keys)),
      dim_(fuse::rankOf(keys) - 1) {}

// A maximum with -inf removes NaN, and adding +0 removes -0. Then flipping the sign of a positive float, and every bit
// of a negative one, puts them in the order of unsigned integers.
Registers Ranking::orderedKeys() {
  ThreadEmitter& b = *emitter_;
  const Type i32 = b.getI32Type();
  const Registers keys = b.registersOf(keys_);
  if (type_.isF32())
    return llvm::map_to_vector(keys, [&](Value key) {
      const Value bits = b.bitcast(b.add(b.max(key, -HUGE_VAL), 0.0), i32);
      return b.bitXor(bits, b.bitOr(b.shiftRight(bits, 31), kSign));
    });

  constexpr int64_t kSignOfEachHalf = 0xBB99;
  const StringRef pair = type_.isF16() ? "f16x2" : "bf16x2";
  auto twice = [&](double number) { return b.pack(Registers(2, b.as(number, type_)), 32).front(); };
  Registers ordered;
  for (Value word : b.pack(keys, 32)) {
    word = b.compute("max." + pair, i32, {word, twice(-HUGE_VAL)});
    word = b.compute("fma.rn." + pair, i32, {word, twice(1), twice(0)});
    word =
        b.bitXor(word, b.bitOr(b.compute("prmt.b32", i32, {word, word, b.i32(kSignOfEachHalf)}), kSign | kSign >> 16));
    ordered.append({b.shiftLeft(word, 16), b.bitAnd(word, kHighHalf)});
  }
  ordered.truncate(keys.size());
  return ordered;
}

Candidates Ranking::localCandidates() {
  ThreadEmitter& b = *emitter_;
  Registers counts = b.elementPredicates(keys_, dim_);
  if (eligible_)
    for (auto [predicate, isEligible] : llvm::zip(counts, b.registersOf(eligible_)))
      predicate = b.both(predicate, isEligible);
  Candidates candidates;
  for (auto [ordered, isCounted, offset] : llvm::zip(orderedKeys(), counts, layout_.registerOffsets(dim_ + 1))) {
    // 0 is below -inf. Padding has the highest indices, so it also loses to keys that are not eligible.
    const Value key = isCounted ? b.select(isCounted, ordered, 0) : ordered;
    const Value tag = b.i32(kFirstTag - offset[dim_]);
    candidates.push_back(type_.isF32() ? Candidate{key, tagged_ ? tag : Value()} : Candidate{b.bitOr(key, tag), {}});
  }
  return candidates;
}

Candidate Ranking::placed(Candidate local, Value thread) {
  Value& holder = type_.isF32() ? local.tag : local.key;
  if (holder) holder = emitter_->sub(holder, emitter_->threadOffset(layout_, dim_, thread));
  return local;
}

Value Ranking::beats(Candidate a, Candidate b) {
  if (!a.tag) return emitter_->lessUnsigned(b.key, a.key);
  // As a register pair, since LLVM would build it with shifts.
  auto whole = [&](Candidate c) {
    return emitter_->ptx("mov.b64 $0, {$1, $2};", emitter_->getI64Type(), {c.tag, c.key}, Effects::None).front();
  };
  return emitter_->lessUnsigned(whole(b), whole(a));
}

Candidate Ranking::choose(Value condition, Candidate yes, Candidate no) {
  return {emitter_->select(condition, yes.key, no.key),
          yes.tag ? emitter_->select(condition, yes.tag, no.tag) : Value()};
}

Candidate Ranking::shuffleXor(Candidate candidate, int64_t laneMask) {
  return {emitter_->shuffleXor(candidate.key, laneMask),
          candidate.tag ? emitter_->shuffleXor(candidate.tag, laneMask) : Value()};
}

void Ranking::order(Candidate& high, Candidate& low) {
  const Candidate a = high;
  const Candidate b = low;
  if (a.tag) {
    const Value keep = beats(a, b);
    high = choose(keep, a, b);
    low = choose(keep, b, a);
  } else {
    high.key = emitter_->maxUnsigned(a.key, b.key);
    low.key = emitter_->minUnsigned(a.key, b.key);
  }
}

Candidates Ranking::best(ArrayRef<Candidate> list, size_t k) {
  if (list.size() == 1) return Candidates(list);
  const Candidates first = best(list.take_front(list.size() / 2), k);
  return merge(first, best(list.drop_front(list.size() / 2), k), k);
}

Candidates Ranking::merge(ArrayRef<Candidate> a, ArrayRef<Candidate> b, size_t k) {
  a = a.take_front(k);
  b = b.take_front(k);
  Candidates merged;
  if (a.empty() || b.empty()) return Candidates(a.empty() ? b : a);
  if (a.size() == 1 && b.size() == 1) {
    merged = {a.front(), b.front()};
    order(merged[0], merged[1]);
  } else {
    // Interleaved, the two halves are in order but for neighbours.
    Candidates even = merge(everyOther(a, 0), everyOther(b, 0), k / 2 + 1);
    Candidates odd = merge(everyOther(a, 1), everyOther(b, 1), k / 2);
    merged.push_back(even.front());
    for (size_t i = 0; i < odd.size() || i + 1 < even.size(); ++i) {
      if (i < odd.size() && i + 1 < even.size()) order(odd[i], even[i + 1]);
      if (i < odd.size()) merged.push_back(odd[i]);
      if (i + 1 < even.size()) merged.push_back(even[i + 1]);
    }
  }
  merged.truncate(std::min(k, merged.size()));
  return merged;
}

Value Ranking::valueOf(Candidate candidate) {
  ThreadEmitter& b = *emitter_;
  const Value bits = b.bitXor(candidate.key, b.bitOr(b.bitXor(b.shiftRight(candidate.key, 31), -1), kSign));
  const Value value =
      b.bitcast(type_.isF32() ? bits : b.convert(b.shiftRightUnsigned(bits, 16), b.getI16Type()), type_);
  return eligible_ ? b.select(b.lessUnsigned(kFirstTag, candidate.key), value, -HUGE_VAL) : value;
}

Value Ranking::indexOf(Candidate candidate) {
  return emitter_->sub(kFirstTag, candidate.tag ? candidate.tag : emitter_->bitAnd(candidate.key, kFirstTag));
}

}  // namespace warpsmith
