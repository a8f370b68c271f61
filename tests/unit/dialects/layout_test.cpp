// Holds the layout algebra against a table of what every register of every thread holds.
#include "dialects/tile/layout.h"

#include <gtest/gtest.h>

#include <array>
#include <map>
#include <random>
#include <set>

namespace warpsmith::tile {
namespace {

constexpr int64_t kRank = 3;
constexpr std::array kAxes = {Axis::Register, Axis::Lane, Axis::Warp};

/// A register, a lane and a warp.
using Slot = std::array<int64_t, 3>;
using Point = std::vector<int64_t>;
using Table = std::map<Slot, Point>;
using Thread = std::pair<int64_t, int64_t>;

/// Each factor repeats the table so far, one whole table further along its axis and along its dimension.
Table tableOf(ArrayRef<Factor> factors, int64_t rank = kRank) {
  Table table = {{Slot{}, Point(rank)}};
  for (const Factor& factor : factors) {
    const Table tile = table;
    const auto [lastSlot, lastPoint] = *tile.rbegin();
    const auto axis = static_cast<size_t>(factor.axis);
    for (int64_t repeat = 1; repeat < factor.size; ++repeat) {
      for (std::pair<Slot, Point> entry : tile) {
        entry.first[axis] += repeat * (lastSlot[axis] + 1);
        if (factor.dim != Factor::kCopy) entry.second[factor.dim] += repeat * (lastPoint[factor.dim] + 1);
        table.insert(entry);
      }
    }
  }
  return table;
}

std::map<Thread, std::set<Point>> byThread(const Table& table, function_ref<std::optional<Point>(Point)> view) {
  std::map<Thread, std::set<Point>> held;
  for (const auto& [slot, point] : table)
    if (const std::optional<Point> seen = view(point)) held[{slot[1], slot[2]}].insert(*seen);
  return held;
}

std::optional<Point> whole(Point point) { return point; }

/// The position in row-major order, or -1 in the padding.
int64_t flatIndex(const Point& point, const Point& shape) {
  int64_t index = 0;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (point[dim] >= shape[dim]) return -1;
    index = index * shape[dim] + point[dim];
  }
  return index;
}

class RandomLayouts : public testing::Test {
 protected:
  int64_t below(int64_t count) { return static_cast<int64_t>(generator_() % count); }

  /// Calls `check` with each of some layouts, and its table.
  void forEach(function_ref<void(const Layout&, const Table&)> check) {
    for (int trial = 0; trial < 200 && !HasFailure(); ++trial) {
      SmallVector<Factor> factors;
      std::string text;
      for (int64_t left = below(6); left > 0; --left) {
        const Axis axis = kAxes.at(below(3));
        const bool isCopy = axis != Axis::Register && below(5) == 0;
        factors.push_back({axis, 1 + below(4), isCopy ? Factor::kCopy : below(kRank)});
        text += testing::PrintToString(std::tuple(static_cast<int>(axis), factors.back().size, factors.back().dim));
      }
      SCOPED_TRACE("(axis, size, dim): " + text);
      check(Layout(factors), tableOf(factors));
    }
  }

  /// Another shape with as many elements.
  Point regrouped(const Point& shape) {
    int64_t left = llvm::product_of(shape);
    Point result;
    for (int64_t cuts = below(3); cuts > 0; --cuts) {
      int64_t size = 1 + below(left);
      while (left % size != 0) --size;
      result.push_back(size);
      left /= size;
    }
    result.push_back(left);
    return result;
  }

 private:
  std::mt19937_64 generator_;
};

TEST(Layout, MeansWhatItsHeaderSays) {
  const Layout layout(
      {{Axis::Register, 8, 1}, {Axis::Lane, 16, 1}, {Axis::Lane, 2, 0}, {Axis::Warp, 4, 0}, {Axis::Register, 3, 1}});
  const Table table = tableOf(layout.factors(), 2);
  ASSERT_EQ(table.size(), 24U * 32 * 4);
  for (const auto& [slot, point] : table) {
    const auto [r, l, w] = slot;
    ASSERT_EQ(point, (Point{(l / 16) + (2 * w), (r % 8) + (8 * (l % 16)) + (128 * (r / 8))}));
  }
}

TEST_F(RandomLayouts, MergingFactorsMovesNoElement) {
  forEach([](const Layout& layout, const Table& table) {
    EXPECT_EQ(tableOf(layout.factors()), table);
    EXPECT_EQ(Layout(layout.factors()), layout);
  });
}

TEST_F(RandomLayouts, DigitsGiveEachSlotsElement) {
  forEach([](const Layout& layout, const Table& table) {
    const SmallVector<Coordinates> offsets = layout.registerOffsets(kRank);
    const SmallVector<Digit> digits = layout.threadDigits();
    for (const auto& [slot, point] : table) {
      Point sum(offsets[slot[0]].begin(), offsets[slot[0]].end());
      for (const Digit& digit : digits)
        if (digit.dim != Factor::kCopy)
          sum[digit.dim] += slot.at(static_cast<size_t>(digit.axis)) / digit.axisStride % digit.size * digit.dimStride;
      ASSERT_EQ(sum, point);
    }
  });
}

TEST_F(RandomLayouts, CountsAndExtents) {
  forEach([](const Layout& layout, const Table& table) {
    for (int64_t dim = 0; dim < kRank; ++dim) {
      std::set<int64_t> all;
      std::array<std::set<int64_t>, 3> alongAxis;
      int64_t largestThreadOffset = 0;
      for (const auto& [slot, point] : table) {
        all.insert(point[dim]);
        for (size_t axis = 0; axis < 3; ++axis)
          if (slot.at(axis) == slot[0] + slot[1] + slot[2]) alongAxis.at(axis).insert(point[dim]);
        if (slot[0] == 0) largestThreadOffset = std::max(largestThreadOffset, point[dim]);
      }
      EXPECT_EQ(layout.extent(dim), std::ssize(all));
      EXPECT_EQ(layout.largestThreadOffset(dim), largestThreadOffset);
      int64_t run = 0;
      while (alongAxis[0].contains(run)) ++run;
      EXPECT_EQ(layout.run(dim), run);
      for (size_t axis = 0; axis < 3; ++axis) {
        EXPECT_EQ(layout.count(kAxes.at(axis), dim), std::ssize(alongAxis.at(axis)));
        EXPECT_EQ(layout.count(kAxes.at(axis)), table.rbegin()->first.at(axis) + 1);
      }
    }
  });
}

TEST_F(RandomLayouts, RegisterAtFindsJustTheFirstThreadsElements) {
  forEach([](const Layout& layout, const Table& table) {
    std::map<Point, std::optional<int64_t>> expected;
    for (const auto& [slot, point] : table) {
      expected.try_emplace(point);
      expected.try_emplace(Point{point[0], point[1] + 1, point[2]});
      if (slot[1] == 0 && slot[2] == 0) expected[point] = slot[0];
    }
    for (const auto& [point, index] : expected) ASSERT_EQ(layout.registerAt(point), index);
  });
}

TEST_F(RandomLayouts, DroppingADimensionLeavesEachThreadItsOtherCoordinatesOnce) {
  forEach([&](const Layout& layout, const Table& table) {
    const int64_t dropped = below(kRank);
    const Table kept = tableOf(layout.without(dropped, kRank).factors(), kRank - 1);
    const auto held = byThread(kept, whole);
    EXPECT_EQ(held, byThread(table, [&](Point point) {
                point.erase(point.begin() + dropped);
                return point;
              }));
    EXPECT_EQ(kept.size(), held.size() * held.begin()->second.size());
    EXPECT_EQ(byThread(tableOf(layout.keep({2, 0}).factors(), 2), whole),
              byThread(table, [](Point point) { return Point{point[2], point[0]}; }));
  });
}

TEST_F(RandomLayouts, ResizingKeepsEachElementInItsThreadAndAddsNoSpareRegisters) {
  forEach([&](const Layout& layout, const Table& table) {
    const int64_t dim = below(kRank);
    const int64_t size = 1 + below(3 * layout.extent(dim));
    const Layout resized = layout.resized(dim, size);
    const Table after = tableOf(resized.factors());
    EXPECT_GT(after.rbegin()->second[dim], size - 2);
    if (size >= layout.extent(dim)) EXPECT_LT(resized.extent(dim), size + layout.extent(dim));
    EXPECT_EQ(resized.count(Axis::Lane), layout.count(Axis::Lane));
    EXPECT_EQ(resized.count(Axis::Warp), layout.count(Axis::Warp));
    const auto inBoth = [&](Point point) {
      return point[dim] < std::min(size, layout.extent(dim)) ? std::optional(point) : std::nullopt;
    };
    EXPECT_EQ(byThread(after, inBoth), byThread(table, inBoth));
  });
}

TEST_F(RandomLayouts, AReshapeMovesNothing) {
  int found = 0;
  forEach([&](const Layout& layout, const Table& table) {
    Point from = table.rbegin()->second;
    // Now and then the last element along a dimension is padding.
    for (int64_t& size : from) size = std::max<int64_t>(size + (below(5) == 0 ? 0 : 1), 1);
    const Point to = regrouped(from);
    const std::optional<Layout> reshaped = layout.reshaped(from, to);
    if (!reshaped) return;
    ++found;
    const Table after = tableOf(reshaped->factors(), std::ssize(to));
    ASSERT_EQ(after.size(), table.size());
    for (const auto& [slot, point] : table) ASSERT_EQ(flatIndex(after.at(slot), to), flatIndex(point, from));
  });
  EXPECT_GT(found, 60);
}

TEST(Layout, ReshapesOnlyWhereTheDigitsAllow) {
  const Layout row({{Axis::Register, 8, 0}, {Axis::Lane, 12, 0}});
  EXPECT_EQ(row.reshaped({96}, {3, 32}), Layout({{Axis::Register, 8, 1}, {Axis::Lane, 4, 1}, {Axis::Lane, 3, 0}}));
  EXPECT_EQ(row.reshaped({96}, {8, 12}), std::nullopt);
}

}  // namespace
}  // namespace warpsmith::tile
