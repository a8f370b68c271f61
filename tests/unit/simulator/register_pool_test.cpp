// setmaxnreg. The counts at launch are those that ptxas 13.0 reports for the same directives.
#include "absl/strings/str_cat.h"
#include "tests/unit/simulator/fixture.h"

namespace warpsmith::sim::test {
namespace {

constexpr const char* kOneBlock = ".reqntid 384 .minnctapersm 1";

class Setmaxnreg : public SimulatorTest {
 protected:
  /// The first `raisers` threads raise their registers, and the others lower theirs.
  std::string errorOfSplit(const std::string& directives, int raised, int lowered, int raisers = 256,
                           uint32_t threads = 384) {
    const std::string body =
        absl::StrCat("setp.lt.u32 %p0, %t, ", raisers, ";\n@%p0 setmaxnreg.inc.sync.aligned.u32 ", raised,
                     ";\n@!%p0 setmaxnreg.dec.sync.aligned.u32 ", lowered, ";\nbar.sync 0;");
    return device.run({.ptx = mutated(kernelWith(body), "arg) {", "arg) " + directives + " {"), .threads = threads});
  }
};

TEST_F(Setmaxnreg, WaitsForWhatOthersGiveUp) {
  EXPECT_EQ(countSeeds([&] { return errorOfSplit(kOneBlock, 232, 40).empty(); }), kSeeds);
  EXPECT_THAT(errorOfSplit(kOneBlock, 232, 48), AllOf(HasSubstr("deadlock"), HasSubstr("setmaxnreg.inc")));
}

TEST_F(Setmaxnreg, StartsFromWhatTheDirectivesAllow) {
  const std::pair<const char*, int> counts[] = {{kOneBlock, 168},
                                                {".reqntid 384 .minnctapersm 2", 80},
                                                {".reqntid 384 .maxnreg 128", 128},
                                                {".reqntid 384 .minnctapersm 2 .maxnreg 128", 80},
                                                {".reqntid 384 .minnctapersm 1 .maxnreg 120", 120},
                                                {".maxntid 640 .minnctapersm 1", 96}};
  for (const auto& [directives, count] : counts) EXPECT_EQ(errorOfSplit(directives, count, count), "") << directives;
}

TEST_F(Setmaxnreg, IsIgnoredWithoutThem) { EXPECT_EQ(errorOfSplit(".reqntid 384", 256, 256), ""); }

TEST_F(Setmaxnreg, GoesOnlyTheWayThatItSays) {
  EXPECT_THAT(errorOfSplit(kOneBlock, 160, 40), HasSubstr("raises its registers to 160, but has 168"));
  EXPECT_THAT(errorOfSplit(kOneBlock, 168, 176), HasSubstr("lowers its registers to 176, but has only 168"));
}

TEST_F(Setmaxnreg, TakesWholeWarpgroups) {
  EXPECT_THAT(errorOfSplit(kOneBlock, 176, 40, 64), HasSubstr("of its warpgroup has set 40 registers instead"));
  EXPECT_THAT(errorOfSplit(".maxnreg 168", 176, 40, 128, 160), HasSubstr("its warpgroup is not whole"));
}

}  // namespace
}  // namespace warpsmith::sim::test
