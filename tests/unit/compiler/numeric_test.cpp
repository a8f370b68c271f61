#include <random>

#include "compiler/interpreter/interpreter.h"
#include "compiler/interpreter/numeric/elementwise.h"
#include "compiler/interpreter/numeric/product.h"
#include "gtest/gtest.h"
#include "kernels_spec/keys/spelling.h"

namespace warpsmith::reference {
namespace {

class FormatTest : public testing::TestWithParam<const char*> {
 protected:
  Format format() { return formatOf(type()); }
  double decode(uint64_t pattern) {
    const APFloat real(type().getFloatSemantics(), APInt(format().bits, pattern));
    return real.isNaN() ? std::nan("") : real.convertToDouble();
  }
  FloatType type() { return cast<FloatType>(typeNamed(GetParam(), &context_)); }

 private:
  MLIRContext context_{MLIRContext::Threading::DISABLED};
};

TEST_P(FormatTest, EveryPatternAgreesWithLlvm) {
  const Format ours = format();
  for (uint64_t pattern = 0; pattern < uint64_t{1} << ours.bits; ++pattern) {
    const double value = decode(pattern);
    if (std::isnan(value)) {
      ASSERT_TRUE(std::isnan(ours.decode(pattern)) && std::isnan(decode(ours.encode(value)))) << pattern;
    } else {
      ASSERT_EQ(ours.decode(pattern), value) << pattern;
      ASSERT_EQ(ours.encode(value), pattern);
    }
  }
  EXPECT_EQ(ours.largest(), fuse::largestValue(type()));
}

TEST_P(FormatTest, RoundsBetweenEveryPairOfNeighbours) {
  const Format ours = format();
  const bool roundsUp = ours.kind == Format::Kind::PowerOfTwo;
  for (uint64_t pattern = 0; decode(pattern) < ours.largest(); ++pattern) {
    const double below = decode(pattern);
    const double above = decode(pattern + 1);
    const double middle = (below + above) / 2;
    ASSERT_EQ(ours.round(below), below);
    ASSERT_EQ(ours.round(std::nextafter(middle, 0)), roundsUp ? above : below);
    ASSERT_EQ(ours.round(middle), roundsUp || pattern % 2 == 1 ? above : below);
    ASSERT_EQ(ours.round(std::nextafter(middle, kInfinity)), above);
  }
  if (!roundsUp) EXPECT_EQ(ours.round(-1e300), ours.bits == 16 ? -kInfinity : -ours.largest());
}

INSTANTIATE_TEST_SUITE_P(, FormatTest, testing::Values("f16", "bf16", "e4m3", "e5m2", "e3m2", "e2m3", "e2m1", "ue8m0"),
                         [](const auto& each) { return each.param; });

Tensor rowOf(std::vector<Number> elements) {
  Tensor row({}, {std::ssize(elements)});
  row.elements = std::move(elements);
  return row;
}

Number near(double value) { return {value, value - 0.01, value + 0.01}; }

TEST(RangeTest, OnlyANearTieIsUndecided) {
  const Ranking ranking = topK(rowOf({near(1), near(5), near(3), near(3.001), near(2)}), nullptr, 4);
  const std::vector<Number>& indices = ranking.indices.elements;
  EXPECT_TRUE(indices[0].isExact() && indices[0].integer() == 1);
  EXPECT_TRUE(indices[1].isUndecided() && indices[2].isUndecided());
  EXPECT_TRUE(indices[3].isExact() && indices[3].integer() == 4);
  EXPECT_TRUE(llvm::all_of(ranking.chosen.elements, [](const Number& chosen) { return chosen.isExact(); }));
  EXPECT_LT(ranking.values.elements[1].radius(), 0.011);
}

TEST(RangeTest, AnExactTieGoesToTheLowestIndex) {
  const Ranking ranking =
      topK(rowOf({Number::exactly(std::nan("")), Number::exactly(-0.0), Number::exactly(0)}), nullptr, 3);
  for (const auto [index, expected] : llvm::zip(ranking.indices.elements, std::array{1, 2, 0})) {
    EXPECT_TRUE(index.isExact());
    EXPECT_EQ(index.integer(), expected);
  }
}

TEST(RangeTest, OnlyAValueAtARoundingBoundaryMayStep) {
  const Tensor source = rowOf({near(17), near(16.5)});
  const Tensor result = mapFloats([](double a, double /*b*/, double /*c*/) { return a; }, std::array{&source},
                                  {Format::Kind::NanOnly, 8, 3}, {});
  EXPECT_EQ(result.elements[0].radius(), 2);
  EXPECT_EQ(result.elements[1].radius(), 0);
}

TEST(RangeTest, DividingByARangeAroundZeroIsUndecided) {
  const Tensor one = rowOf({Number::exactly(1)});
  const Tensor divisor = rowOf({near(0.005)});
  const Tensor result =
      mapFloats([](double a, double b, double /*c*/) { return a / b; }, std::array{&one, &divisor}, {}, {});
  EXPECT_TRUE(result.elements[0].isUndecided());
}

TEST(RangeTest, ASumHoldsAnyOrderButNotALostTerm) {
  std::mt19937 generator(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<Number> terms(4096);
  for (Number& term : terms) term = Number::exactly(std::uniform_real_distribution<float>(0.5, 1)(generator));
  const Number sum = sumOf(terms);
  for (int order = 0; order < 20; ++order) {
    std::ranges::shuffle(terms, generator);
    float total = 0;
    for (const Number& term : terms) total += static_cast<float>(term.value);
    EXPECT_LE(std::abs(total - sum.value), sum.radius());
  }
  EXPECT_LT(sum.radius(), 0.05);
}

TEST(RangeTest, AProductIsOpenIfSomeOrderOfKOverflows) {
  const auto cancelling = [](double size) {
    Tensor ones({}, {1, 32});
    Tensor terms({}, {1, 32});
    std::ranges::fill(ones.elements, Number::exactly(1));
    for (int k = 0; k < 32; ++k) terms.elements[k] = Number::exactly(k < 16 ? size : -size);
    const std::array<int64_t, 1> groups = {0};
    return scaledProduct({&ones, nullptr, 1}, {&terms, nullptr, 1}, groups, {1, 1}).elements[0];
  };
  EXPECT_TRUE(cancelling(0x1p124).isUndecided());
  EXPECT_LT(cancelling(0x1p123).radius(), 0x1p105);
}

}  // namespace
}  // namespace warpsmith::reference
