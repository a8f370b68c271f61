// tile.radix_select. The ranks stay in registers. Each round counts one digit in shared memory, highest first, until
// the threshold is known; a prefix sum then places the winners there in their order, where a merge sort may follow.
#include "llvm/Support/FormatVariadic.h"
#include "lowering/control_flow.h"
#include "lowering/threads/rules.h"

namespace warpsmith {
namespace {

using tile::kLanes;

constexpr int64_t kWord = 4;
/// One 16-byte load.
constexpr int64_t kBinsPerThread = 4;
constexpr int64_t kWarpSumsBytes = kLanes * kWord;
/// Two counts share a word of a prefix sum.
constexpr int64_t kCountBits = 16;

int64_t threadsOf(ThreadEmitter& b) { return b.team().warps * kLanes; }

/// The neighbours that a thread holds of a row. A row is the first runs of all threads, then the second, and so on.
/// Padding has the rank 0.
struct Run {
  Registers ranks, tags;
};

/// The registers of one row of a tile, in runs.
SmallVector<SmallVector<int64_t>> runsOf(Value tile, int64_t row) {
  const tile::Layout layout = tile::layoutOf(tile);
  const SmallVector<int64_t> line = registerLines(layout, 1, 2)[row];
  SmallVector<SmallVector<int64_t>> runs;
  for (size_t first = 0; first < line.size(); first += layout.run(1))
    runs.emplace_back(ArrayRef(line).slice(first, layout.run(1)));
  return runs;
}

/// The places that the winners have in shared memory. A sort needs a power of two.
int64_t slotsOf(tile::RadixSelectOp op) {
  return static_cast<int64_t>(llvm::PowerOf2Ceil(fuse::shapeOf(op.getBestRanks()).back()));
}

/// Where an op's parts of shared memory start. The winners take the place of the bins.
struct Scratch {
  static constexpr int64_t kVerdict = 0;
  static constexpr int64_t kBinSums = 16;
  static constexpr int64_t kTieSums = kBinSums + kWarpSumsBytes;

  Scratch(tile::RadixSelectOp op, int64_t threads) {
    int64_t runs = 0;
    for (const Value part : op.getRanks()) runs += std::ssize(runsOf(part, 0));
    const int64_t sumsBytes = llvm::divideCeilSigned(runs, 2) * kWarpSumsBytes;
    // Padding reads past the last winner.
    const int64_t winnersBytes = std::max<int64_t>(slotsOf(op), 128) * kWord;
    winnerSums = kTieSums + sumsBytes;
    bins = ranks = winnerSums + sumsBytes;
    tags = ranks + winnersBytes;
    bytes = bins + std::max((threads + 1) * kBinsPerThread * kWord, 2 * winnersBytes);
  }

  int64_t winnerSums, bins, ranks, tags, bytes;
};

class RowSelection {
 public:
  RowSelection(ThreadEmitter& emitter, tile::RadixSelectOp op, Value base, int64_t row)
      : b_(emitter),
        op_(op),
        row_(row),
        base_(base),
        scratch_(op, threadsOf(emitter)),
        digitBits_(llvm::Log2_64(threadsOf(emitter) * kBinsPerThread)),
        count_(emitter.registersOf(op.getCount())[row]),
        needsRanks_(op.getSorted() || !op.getBestRanks().use_empty()) {
    for (const auto [ranks, tags] : llvm::zip(op.getRanks(), op.getTags())) addRuns(ranks, tags);
  }

  void run() {
    const Value threshold = findThreshold();
    placeWinners(threshold);
    if (op_.getSorted()) sortWinners();
  }

  void readRanks(Registers& all) { read(op_.getBestRanks(), scratch_.ranks, 0, all); }
  void readTags(Registers& all) { read(op_.getBestTags(), scratch_.tags, -1, all); }

 private:
  /// The winners that are still `wanted` lie among the `held` ranks from `low` up to `low` + 2 ^ `bits`.
  struct Range {
    Value low, bits, wanted, held;

    static Range of(ValueRange values) { return {values[0], values[1], values[2], values[3]}; }
    [[nodiscard]] Values values() const { return {low, bits, wanted, held}; }
  };

  void addRuns(Value ranks, Value tags) {
    const Registers allRanks = b_.registersOf(ranks);
    const Registers allTags = b_.registersOf(tags);
    Registers exists = b_.elementPredicates(ranks, 1);
    if (const Value isFirst = b_.holdsFirstCopy(tile::layoutOf(ranks)))
      for (Value& each : exists) each = b_.both(each, isFirst);
    for (const SmallVector<int64_t>& indices : runsOf(ranks, row_)) {
      Run& run = runs_.emplace_back();
      for (const int64_t i : indices) {
        run.ranks.push_back(exists[i] ? b_.select(exists[i], allRanks[i], 0) : allRanks[i]);
        run.tags.push_back(allTags[i]);
      }
    }
  }

  Value wordAt(int64_t start, fuse::Operand index) {
    return b_.advance(b_.advance(base_, b_.mul(index, kWord)), start);
  }
  Value loadWord(int64_t start, fuse::Operand index, int64_t alignment = kWord) {
    return b_.load(b_.getI32Type(), wordAt(start, index), alignment);
  }
  void storeIf(Value predicate, Value word, Value pointer) {
    b_.ptx("@$2 st.shared.b32 [$0], $1;", {}, {pointer, word, predicate}, Effects::Memory);
  }
  /// Runs `text` with the predicate p = ($1 `test` $2). It updates $0, and further operands follow. Comparing again
  /// for each use is cheaper than what ptxas does to keep more than seven predicates.
  Value whereRank(Value updated, Value rank, StringRef test, Value bound, const Twine& text, ValueRange more = {}) {
    Registers operands = {updated, rank, bound};
    llvm::append_range(operands, more);
    return b_
        .ptx("{ .reg .pred p; setp." + test + ".u32 p, $1, $2; " + text + " }", updated.getType(), operands,
             Effects::Memory, /*tied=*/1)
        .front();
  }
  void synchronize() { b_.synchronize(/*acrossWarps=*/true); }

  Value digitOfBin(int64_t i) { return b_.add(b_.mul(b_.team().thread, kBinsPerThread), i); }
  Value ownBin(int64_t i) {
    return b_.advance(wordAt(scratch_.bins, b_.mul(b_.team().thread, kBinsPerThread)), i * kWord);
  }
  static int64_t alignmentOfBin(int64_t i) { return i == 0 ? kBinsPerThread * kWord : kWord; }
  void clearBins() {
    for (const int64_t i : llvm::seq(kBinsPerThread)) b_.store(b_.i32(0), ownBin(i), alignmentOfBin(i));
  }

  /// Lane l gets what warp l has stored, and the lanes beyond the warps 0.
  Value warpSums(int64_t start) {
    const Value sum = loadWord(start, b_.lane());
    return b_.team().warps == kLanes ? sum : b_.select(b_.less(b_.lane(), b_.team().warps), sum, 0);
  }

  /// Narrows the range by one digit. All ranks lie in the first.
  Range narrow(const Range& range, bool isFirst) {
    const Value shift = b_.max(b_.sub(range.bits, digitBits_), 0);
    const Value span = isFirst ? Value() : b_.shiftLeft(1, range.bits);
    // The ranks outside the range meet in the bin after its last, since ptxas makes a branch of a predicate here.
    for (const Run& run : runs_)
      for (const Value rank : run.ranks) {
        const Value offset = isFirst ? rank : b_.minUnsigned(b_.sub(rank, range.low), span);
        addToShared(b_, wordAt(scratch_.bins, b_.shiftRightUnsigned(offset, shift)), /*predicate=*/{});
      }
    synchronize();
    announceDigit(range.wanted, isFirst ? Value() : b_.shiftRightUnsigned(span, shift));
    synchronize();
    const Value digit = loadWord(Scratch::kVerdict, 0, 16);
    return {b_.add(range.low, b_.shiftLeft(digit, shift)), shift, loadWord(Scratch::kVerdict, 1),
            loadWord(Scratch::kVerdict, 2)};
  }

  /// The thread that owns the bin of the last winner stores it, how many of that bin win, and how many it holds.
  void announceDigit(Value wanted, Value outsiders) {
    Registers counts;
    Value own = b_.i32(0);
    for (const int64_t i : llvm::seq(kBinsPerThread)) {
      Value count = b_.load(b_.getI32Type(), ownBin(i), alignmentOfBin(i));
      if (outsiders) count = b_.select(b_.equal(digitOfBin(i), outsiders), 0, count);
      own = b_.add(own, counts.emplace_back(count));
    }
    clearBins();
    const Value ofWarp = b_.warpReduce("add.s32", own);
    storeIf(b_.equal(b_.lane(), 0), ofWarp, wordAt(Scratch::kBinSums, b_.warp()));
    synchronize();
    const Value aboveWarp =
        b_.warpReduce("add.s32", b_.select(b_.less(b_.warp(), b_.lane()), warpSums(Scratch::kBinSums), 0));
    const auto holdsLast = [&](Value left, Value held) { return b_.lessUnsigned(b_.sub(left, 1), held); };
    emitIf(b_, holdsLast(b_.sub(wanted, aboveWarp), ofWarp), [&] {
      Value left = b_.sub(b_.sub(wanted, aboveWarp), b_.sub(ofWarp, sumThroughLane(b_, own)));
      for (const int64_t i : llvm::reverse(llvm::seq(kBinsPerThread))) {
        b_.ptx("@$4 st.shared.v4.b32 [$0], {$1, $2, $3, $3};", {},
               {wordAt(Scratch::kVerdict, 0), digitOfBin(i), left, counts[i], holdsLast(left, counts[i])},
               Effects::Memory);
        left = b_.sub(left, counts[i]);
      }
    });
  }

  /// The winners are then just the ranks that reach it.
  Value findThreshold() {
    clearBins();
    synchronize();
    const Range all{.low = b_.i32(0), .bits = b_.i32(op_.getBitsAttr().getInt()), .wanted = b_.max(count_, 1)};
    const auto isOpen = [&](ValueRange values) {
      const Range range = Range::of(values);
      return b_.both(b_.notEqual(range.wanted, range.held), b_.less(0, range.bits));
    };
    const Range last = Range::of(loopWhile(b_, narrow(all, /*isFirst=*/true).values(), isOpen, [&](ValueRange values) {
      return narrow(Range::of(values), /*isFirst=*/false).values();
    }));
    breakTies(last);
    return b_.maxUnsigned(last.low, 1);
  }

  /// Gives the rank 0 to the ties that come too late.
  void breakTies(const Range& range) {
    Registers ranks;
    for (const Run& run : runs_) ranks.append(run.ranks);
    const Values lowered = when(b_, b_.notEqual(range.wanted, range.held), ranks, [&] {
      Values result;
      for (auto [run, place] : llvm::zip(runs_, placesOfRuns(Scratch::kTieSums, "eq", range.low)))
        for (const Value rank : run.ranks) {
          place = whereRank(place, rank, "eq", range.low, "@p add.u32 $0, $0, 1;");
          result.push_back(whereRank(rank, rank, "eq", range.low, "setp.gt.and.u32 p, $3, $4, p; @p mov.b32 $0, 0;",
                                     {place, range.wanted}));
        }
      return result;
    });
    for (const Value* next = lowered.begin(); Run& run : runs_)
      for (Value& rank : run.ranks) rank = *next++;
  }

  /// For each run, how many ranks before it in the row pass the comparison with `bound`.
  Registers placesOfRuns(int64_t sums, StringRef test, Value bound) {
    Registers words(llvm::divideCeil(runs_.size(), 2), b_.i32(0));
    for (const auto [i, run] : llvm::enumerate(runs_))
      for (const Value rank : run.ranks)
        words[i / 2] =
            whereRank(words[i / 2], rank, test, bound, "@p add.u32 $0, $0, " + Twine(1 << (i % 2 * kCountBits)) + ";");
    const auto sumsOf = [&](size_t word) { return sums + static_cast<int64_t>(word) * kWarpSumsBytes; };
    for (auto [i, word] : llvm::enumerate(words)) {
      const Value through = sumThroughLane(b_, word);
      storeIf(b_.equal(b_.lane(), kLanes - 1), through, wordAt(sumsOf(i), b_.warp()));
      word = b_.sub(through, word);
    }
    synchronize();
    Registers places;
    Value inEarlierRuns = b_.i32(0);
    for (const auto [i, inWarp] : llvm::enumerate(words)) {
      const Value ofWarps = warpSums(sumsOf(i));
      const Value before =
          b_.add(inWarp, b_.warpReduce("add.s32", b_.select(b_.less(b_.lane(), b_.warp()), ofWarps, 0)));
      const Value all = b_.warpReduce("add.s32", ofWarps);
      for (const int64_t shift : {int64_t{0}, kCountBits}) {
        const auto half = [&](Value word) { return b_.bitAnd(b_.shiftRightUnsigned(word, shift), 0xFFFF); };
        places.push_back(b_.add(inEarlierRuns, half(before)));
        inEarlierRuns = b_.add(inEarlierRuns, half(all));
      }
    }
    places.truncate(runs_.size());
    return places;
  }

  void placeWinners(Value threshold) {
    std::string text;
    if (needsRanks_) text += llvm::formatv("@p st.shared.b32 [$0+{0}], $1; ", scratch_.ranks);
    if (!op_.getBestTags().use_empty()) text += llvm::formatv("@p st.shared.b32 [$0+{0}], $3; ", scratch_.tags);
    const Registers places = placesOfRuns(scratch_.winnerSums, "ge", threshold);
    // ptxas would see that the comparisons are those that were counted.
    const Value below = b_.sub(threshold, 1);
    for (const auto [run, place] : llvm::zip(runs_, places)) {
      Value to = wordAt(0, place);
      for (const auto [rank, tag] : llvm::zip(run.ranks, run.tags))
        to = whereRank(to, rank, "gt", below, text + "@p add.u32 $0, $0, 4;", tag);
    }
    synchronize();
  }

  /// A stable merge sort: each winner finds its place in the neighbouring runs by binary searches. Few winners wait for
  /// shared memory and barriers, and merge four runs at once; many are bound by instructions.
  void sortWinners() {
    constexpr int64_t kMostInFourWays = 512;
    const int64_t slots = slotsOf(op_);
    Registers places;
    for (int64_t first = 0; first < slots; first += threadsOf(b_)) places.push_back(b_.add(b_.team().thread, first));
    for (const Value place : places)
      storeIf(b_.both(b_.lessEqual(count_, place), b_.less(place, slots)), b_.i32(0), wordAt(scratch_.ranks, place));
    synchronize();
    // The zeros after the winners stay where they are.
    places.truncate(llvm::divideCeil(fuse::shapeOf(op_.getBestRanks()).back(), threadsOf(b_)));
    for (int64_t width = 1, ways = 0; width < slots; width *= ways) {
      ways = std::min<int64_t>(slots <= kMostInFourWays ? 4 : 2, slots / width);
      mergeRuns(places, width, ways);
    }
  }

  void mergeRuns(ArrayRef<Value> places, int64_t width, int64_t ways) {
    const bool hasTags = !op_.getBestTags().use_empty();
    const Values moves = when(b_, b_.less(b_.mul(b_.warp(), kLanes), count_), Values(3 * places.size(), count_), [&] {
      Values all;
      for (Value place : places) {
        place = b_.min(place, slotsOf(op_) - 1);
        const Value rank = loadWord(scratch_.ranks, place);
        all.append({rank, hasTags ? loadWord(scratch_.tags, place) : rank, mergedPlace(place, rank, width, ways)});
      }
      return all;
    });
    synchronize();
    for (const auto [i, place] : llvm::enumerate(places)) {
      storeIf(b_.less(place, count_), moves[3 * i], wordAt(scratch_.ranks, moves[3 * i + 2]));
      if (hasTags) storeIf(b_.less(place, count_), moves[3 * i + 1], wordAt(scratch_.tags, moves[3 * i + 2]));
    }
    synchronize();
  }

  /// Where a winner goes when so many sorted runs of `width` become one.
  Value mergedPlace(Value place, Value rank, int64_t width, int64_t ways) {
    Value merged = b_.mul(b_.bitAnd(place, ~((ways - 1) * width)), kWord);
    for (const int64_t way : llvm::seq<int64_t>(1, ways)) {
      const Value other = b_.bitAnd(b_.bitXor(place, way * width), -width);
      // A tie in an earlier run comes first.
      const Value bar = b_.sub(rank, b_.convert(b_.less(other, place), b_.getI32Type()));
      const Value start = b_.mul(other, kWord);
      Value found = start;
      const auto pass = [&](int64_t step) {
        const Value probe = b_.advance(b_.advance(base_, found), scratch_.ranks + (step - 1) * kWord);
        found =
            b_.select(b_.lessUnsigned(bar, b_.load(b_.getI32Type(), probe, kWord)), b_.add(found, step * kWord), found);
      };
      for (int64_t step = width / 2; step > 0; step /= 2) pass(step);
      pass(1);
      merged = b_.add(merged, b_.sub(found, start));
    }
    return b_.divUnsigned(merged, kWord);
  }

  void read(Value result, int64_t start, int64_t none, Registers& all) {
    const tile::Layout layout = tile::layoutOf(result);
    const SmallVector<tile::Coordinates> offsets = layout.registerOffsets(2);
    const int64_t run = layout.run(1);
    const int64_t lastRun = (fuse::shapeOf(result).back() - 1) / run * run;
    for (const SmallVector<int64_t>& indices : runsOf(result, row_)) {
      const Value first = b_.add(b_.threadOffset(layout, 1), offsets[indices.front()].back());
      const Value pointer = wordAt(start, b_.min(first, lastRun));
      for (const auto [i, index] : llvm::enumerate(indices)) {
        const auto alignment = static_cast<int64_t>(llvm::MinAlign(16, (run | i) * kWord));
        const Value word = b_.load(b_.getI32Type(), b_.advance(pointer, i * kWord), alignment);
        all[index] = b_.select(b_.less(b_.add(first, i), count_), word, none);
      }
    }
  }

  ThreadEmitter& b_;
  tile::RadixSelectOp op_;
  int64_t row_;
  Value base_;
  Scratch scratch_;
  int64_t digitBits_;
  Value count_;
  bool needsRanks_;
  SmallVector<Run, 0> runs_;
};

/// Threads follow each other along a row, and hold no other row than those that all do.
bool spansTeam(Value tile) {
  const tile::Layout layout = tile::layoutOf(tile);
  int64_t next = layout.run(1);
  return llvm::all_of(layout.threadDigits(), [&](const tile::Digit& digit) {
    return digit.dim == tile::Factor::kCopy ||
           (digit.dim == 1 && digit.dimStride == std::exchange(next, next * digit.size));
  });
}

LogicalResult emitRadixSelect(ThreadEmitter& b, tile::RadixSelectOp op) {
  if (!llvm::all_of(op->getOperands(), spansTeam) || !spansTeam(op.getBestRanks()))
    return op.emitOpError() << "needs layouts in which each row is spread over all threads, in their order";
  int64_t bytes = 0;
  b.kernel().walk([&](tile::RadixSelectOp each) {
    if (each == op || llvm::all_of(each.getRanks(), spansTeam))
      bytes = std::max(bytes, Scratch(each, threadsOf(b)).bytes);
  });
  const Value base = b.sharedScratch(op, bytes);
  Registers ranks(b.registerTypes(op.getBestRanks().getType()).size(), b.i32(0));
  Registers tags = ranks;
  for (const int64_t row : llvm::seq(fuse::shapeOf(op.getCount()).front())) {
    if (row > 0) b.synchronize(/*acrossWarps=*/true);
    RowSelection selection(b, op, base, row);
    selection.run();
    if (!op.getBestRanks().use_empty()) selection.readRanks(ranks);
    if (!op.getBestTags().use_empty()) selection.readTags(tags);
  }
  b.bind(op.getBestRanks(), ranks);
  b.bind(op.getBestTags(), tags);
  return success();
}

}  // namespace

void addRadixSelectRules(ThreadEmitter& emitter) { emitter.addRule(emitRadixSelect); }

}  // namespace warpsmith
