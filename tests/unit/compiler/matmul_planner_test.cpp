#include <gmock/gmock.h>

#include "dialects/tile/shared_memory.h"
#include "lowering/schedule/matmul/mainloops/mainloop.h"
#include "lowering/schedule/matmul/search.h"
#include "mlir/Parser/Parser.h"

namespace warpsmith::matmul {
namespace {

using testing::HasSubstr;

struct Format {
  StringRef code, scale;
  int64_t blockK, weightRows;
  /// Null if the tokens are like the weights.
  const Format* tokens = nullptr;
};

constexpr Format kFp8 = {"f8E4M3FN", "f32", 128, 128};
constexpr Format kMxfp8 = {"f8E4M3FN", "f8E8M0FNU", 32, 1};
constexpr Format kNvfp4 = {"f4E2M1FN", "f8E4M3FN", 16, 1};
constexpr Format kFp8Rows = {"f8E4M3FN", "f32", 65536, 1};
constexpr Format kMxfp4UnderFp8 = {"f4E2M1FN", "f8E8M0FNU", 32, 1, &kFp8Rows};

/// Calls `check` with a dense product of n by k weights.
void withProduct(StringRef arch, const Format& format, int64_t n, int64_t k, function_ref<void(const Problem&)> check) {
  const int64_t blocks = llvm::divideCeilSigned(k, format.blockK);
  const Format& tokens = format.tokens != nullptr ? *format.tokens : format;
  const std::string text = llvm::formatv(
      R"(!a = tensor<?x{1}x{8}>
         !sa = tensor<?x{10}x{9}>
         !b = tensor<{0}x{1}x{2}>
         !sb = tensor<{5}x{4}x{3}>
         fuse.kernel @k(%a: !a, %sa: !sa, %b: !b, %sb: !sb) -> (out: tensor<?x{0}xf32>) {{
           %x, %groups = fuse.scaled_matmul dense %a * %sa block {11}, %b * %sb block [{7}, {6}]
               : !a, !sa, !b, !sb -> tensor<?x{0}xf32>
           fuse.return %x : tensor<?x{0}xf32>
         })",
      n, k, format.code, format.scale, blocks, llvm::divideCeilSigned(n, format.weightRows), format.blockK,
      format.weightRows, tokens.code, tokens.scale, llvm::divideCeilSigned(k, tokens.blockK), tokens.blockK);
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<fuse::FuseDialect>();
  const auto module = parseSourceString<ModuleOp>(text, &context);
  ASSERT_TRUE(module);
  const fuse::KernelOp kernel = *module.get().getOps<fuse::KernelOp>().begin();
  const std::unique_ptr<Study> study = Study::of(kernel, *Target::find(arch));
  ASSERT_TRUE(study);
  check(study->problem());
}

/// Calls `check` with the default table of each of many products, on every target that has their format.
void forEachTable(function_ref<void(const Problem&, const DispatchTable&)> check) {
  for (const auto& [arch, format] :
       {std::pair("sm_90a", kFp8), {"sm_90a", kMxfp8}, {"sm_120a", kFp8}, {"sm_120a", kNvfp4}, {"sm_121a", kMxfp8}})
    for (const auto& [n, k] : {std::pair(8, 32), {2112, 7168}, {7168, 256}, {2880, 2880}}) {
      SCOPED_TRACE(llvm::formatv("{0} {1} {2} x {3}", arch, format.scale, n, k).str());
      withProduct(arch, format, n, k,
                  [&](const Problem& problem) { check(problem, llvm::cantFail(searchPlans(problem, {}))); });
    }
}

TEST(MatmulPlanner, EveryPlanCoversKAndFitsAMultiprocessor) {
  forEachTable([](const Problem& problem, const DispatchTable& table) {
    for (const Plan& plan : table.plans) {
      const int64_t stride = plan.tileK * plan.splitK;
      EXPECT_THAT(plan.steps * stride - problem.k, testing::AllOf(testing::Ge(0), testing::Lt(stride)));
      EXPECT_LE(plan.blocksPerSm * (sharedBytes(problem, plan) + 1024), problem.target.sharedBytes + 1024);
      EXPECT_GE(plan.stages, plan.producers);
      const int64_t consumers = plan.consumers() * plan.consumerThreads();
      EXPECT_LE(plan.blocksPerSm * (consumers * std::max(plan.consumerRegisters, plan.accumulators()) +
                                    (plan.threads() - consumers) * plan.otherRegisters),
                tile::kSmRegisters);
      EXPECT_TRUE(plan.multicast == Multicast::None || problem.target.has(CopyEngine::TmaMulticast));
    }
  });
}

TEST(MatmulPlanner, EveryPlanCanBeReached) {
  forEachTable([](const Problem& /*problem*/, const DispatchTable& table) {
    DenseSet<size_t> reached;
    for (const DispatchTable::Column& column : table.columns) {
      for (auto [before, after] : llvm::zip(column.ranges, llvm::drop_begin(column.ranges))) {
        EXPECT_NE(before.plan, after.plan);
        EXPECT_LT(before.mostTokens, after.mostTokens);
      }
      for (const DispatchTable::Range& range : column.ranges) reached.insert(range.plan);
    }
    EXPECT_EQ(reached.size(), table.plans.size());
  });
}

/// The share of a launch's multiprocessors that have no tile in its last wave, over all waves.
double idleShare(const Problem& problem, const Plan& plan, int64_t rows, int64_t sms) {
  const int64_t blocks =
      llvm::divideCeilSigned(rows, plan.tokens()) * llvm::divideCeilSigned(problem.n, plan.weights()) * plan.splitK;
  return 1 - real(blocks) / real(llvm::divideCeilSigned(blocks, sms) * sms);
}

TEST(MatmulPlanner, MiddleSizesFillTheirWaves) {
  for (const auto& [n, k] : {std::pair(2816, 3328), {4352, 6144}, {6656, 1792}})
    withProduct("sm_90a", kFp8, n, k, [](const Problem& problem) {
      const DispatchTable table = llvm::cantFail(searchPlans(problem, {}));
      for (int64_t rows = 200; rows <= 4000; rows += 37)
        EXPECT_LT(idleShare(problem, table.planFor(rows), rows, 132), 0.36) << rows << " x " << problem.n;
    });
}

TEST(MatmulPlanner, DecodingTilesFitTheTokensAndTheWaves) {
  for (const auto& [n, k] : {std::pair(2816, 3328), {4352, 6144}, {9984, 5632}})
    withProduct("sm_90a", kMxfp4UnderFp8, n, k, [](const Problem& problem) {
      const DispatchTable table = llvm::cantFail(searchPlans(problem, {}));
      double used = 0, sizes = 0;
      for (int64_t rows = 65; rows <= 1000; rows += 17, ++sizes) {
        const Plan& plan = table.planFor(rows);
        used += (1 - idleShare(problem, plan, rows, 132)) * real(rows) / real(llvm::alignTo(rows, plan.tokens()));
      }
      EXPECT_GT(used / sizes, 0.7) << problem.n;
    });
}

TEST(MatmulPlanner, NoEstimateFallsAsRowsGrow) {
  for (const auto& [n, k] : {std::pair(1280, 4096), {4352, 6144}, {9216, 1792}})
    withProduct("sm_90a", kFp8, n, k, [](const Problem& problem) {
      const DispatchTable table = llvm::cantFail(searchPlans(problem, {}));
      double longest = 0;
      for (int64_t rows = 8; rows <= 8192; rows += 8) {
        const double clocks = PlanCost(problem, table.planFor(rows)).clocks(Load::even(problem, rows));
        EXPECT_GT(clocks, 0.95 * longest) << rows << " x " << problem.n;
        longest = std::max(longest, clocks);
      }
    });
}

TEST(MatmulPlanner, TheTunerTriesTheDefaultPlans) {
  withProduct("sm_90a", kFp8, 2112, 7168, [](const Problem& problem) {
    const DispatchTable table = llvm::cantFail(searchPlans(problem, {}));
    const SmallVector<int64_t> sizes = {8, 48, 160, 768, 4096};
    for (const auto [size, candidates] : llvm::zip(sizes, tuningCandidates(problem, {}, sizes)))
      EXPECT_TRUE(llvm::any_of(candidates, [&](const Choices& choices) {
        return llvm::cantFail(searchPlans(problem, choices)).plans.front() == table.planFor(size);
      })) << size;
  });
}

TEST(MatmulPlanner, TheTunerLeavesPinsAlone) {
  withProduct("sm_120a", kNvfp4, 512, 4096, [](const Problem& problem) {
    const SmallVector<Choices, 0> candidates = tuningCandidates(problem, {{"split_k", 2}}, {16}).front();
    EXPECT_GT(candidates.size(), 1U);
    for (const Choices& choices : candidates) EXPECT_FALSE(choices.contains("split_k"));
  });
}

TEST(MatmulPlanner, APinnedTileIsOneVariantAndOtherPinsReachAll) {
  withProduct("sm_90a", kFp8, 4096, 4096, [](const Problem& problem) {
    const DispatchTable one = llvm::cantFail(searchPlans(problem, {{"tile_m", 64}, {"tile_n", 96}, {"stages", 4}}));
    ASSERT_EQ(one.plans.size(), 1U);
    EXPECT_EQ(one.plans.front().name(), "64x96x128_stages4");
    const DispatchTable many = llvm::cantFail(searchPlans(problem, {{"stages", 3}}));
    EXPECT_GT(many.plans.size(), 2U);
    for (const Plan& plan : many.plans) EXPECT_EQ(plan.stages, 3);
  });
}

TEST(MatmulPlanner, FormatAndSizeChooseTheMainloop) {
  const auto expect = [](StringRef arch, const Format& format, const Mainloop& few, const Mainloop& many) {
    withProduct(arch, format, 4096, 4096, [&](const Problem& problem) {
      const DispatchTable table = llvm::cantFail(searchPlans(problem, {}));
      EXPECT_EQ(table.planFor(1).mainloop, &few);
      EXPECT_EQ(table.planFor(8192).mainloop, &many);
      EXPECT_TRUE(table.planFor(1).swapped);
    });
  };
  expect("sm_90a", kFp8, promotedMainloop(), promotedMainloop());
  expect("sm_90a", kMxfp8, promotedMainloop(), dequantisedMainloop());
  expect("sm_120a", kFp8, promotedMainloop(), promotedMainloop());
  expect("sm_120a", kNvfp4, directMainloop(), directMainloop());
}

TEST(MatmulPlanner, WeightsCostTheBytesThatMemoryHolds) {
  for (const auto& [arch, format, bits] :
       {std::tuple("sm_90a", kFp8, 8), {"sm_90a", kMxfp8, 8}, {"sm_120a", kNvfp4, 4}, {"sm_100a", kNvfp4, 4}})
    withProduct(arch, format, 4096, 4096, [&](const Problem& problem) {
      const DispatchTable table = llvm::cantFail(searchPlans(problem, {}));
      for (const Plan& plan : table.plans)
        EXPECT_EQ(8 * plan.weightBytes(), plan.weights() * kLongestSum * bits) << plan.name();
    });
}

TEST(MatmulPlanner, SplitKWinsOnlyWhileTilesAreFew) {
  withProduct("sm_90a", kFp8, 512, 7168, [](const Problem& problem) {
    const auto clocks = [&](int64_t split, int64_t rows) {
      const Choices choices = {{"swap_ab", 1}, {"tile_m", 64}, {"tile_n", 8}, {"split_k", split}};
      const Plan plan = llvm::cantFail(Plan::make(problem, choices));
      return PlanCost(problem, plan).clocks(Load::even(problem, rows));
    };
    EXPECT_LT(clocks(4, 8), clocks(1, 8));
    EXPECT_GT(clocks(4, 4096), clocks(1, 4096));
  });
}

TEST(MatmulPlanner, StreamKWinsWhereAFewTilesAreLeftAfterAWave) {
  const auto gain = [](int64_t tiles) {
    double ratio = 0;
    withProduct("sm_90a", kFp8, tiles * 128, 7168, [&](const Problem& problem) {
      const auto clocks = [&](int64_t blocks) {
        const Choices choices = {{"swap_ab", 1}, {"tile_m", 128}, {"tile_n", 8}, {"stream_k", blocks}};
        const Plan plan = llvm::cantFail(Plan::make(problem, choices));
        return PlanCost(problem, plan).clocks(Load::even(problem, 8));
      };
      ratio = clocks(1) / clocks(2);
    });
    return ratio;
  };
  EXPECT_GT(gain(140), 1.05);
  EXPECT_LT(gain(132), 1);
}

TEST(MatmulPlanner, APinnedSplitRulesOutStreamK) {
  withProduct("sm_90a", kFp8, 18432, 7168, [](const Problem& problem) {
    const auto hasStreamK = [&](const Choices& pins) {
      return llvm::any_of(llvm::cantFail(searchPlans(problem, pins)).plans,
                          [](const Plan& plan) { return !plan.lastWave.empty(); });
    };
    EXPECT_TRUE(hasStreamK({}));
    EXPECT_FALSE(hasStreamK({{"split_k", 1}}));
  });
}

TEST(MatmulPlanner, ARefusalSaysWhy) {
  const auto expect = [](StringRef arch, const Choices& pins, const char* reason) {
    withProduct(arch, kMxfp8, 512, 512, [&](const Problem& problem) {
      EXPECT_THAT(llvm::toString(searchPlans(problem, pins).takeError()), HasSubstr(reason));
    });
  };
  expect("sm_90a", {{"split_k", 3}}, "split_k must be from 1 to 8 and divide");
  expect("sm_90a", {{"widen", 1}, {"swap_ab", 0}}, "needs swap_ab");
  expect("sm_90a", {{"tile_k", 64}, {"widen", 0}}, "tile_k must be a power of two from 128");
  expect("sm_90a", {{"burst", 2}}, "burst needs `stages` of at least as many");
  expect("sm_90a", {{"stream_k", 3}}, "stream_k must be 1, 2, 4 or 8");
  expect("sm_90a", {{"stream_k", 2}, {"split_k", 2}}, "stream_k cannot go with split_k");
  expect("sm_90a", {{"slab", 256}}, "needs a next stage that gathers rows");
  expect("sm_90a", {{"report_groups", 1}}, "needs a next stage that multiplies the same groups");
  expect("sm_90a", {{"await_groups", 1}}, "needs a stage before that multiplies the same groups");
  expect("sm_120a", {{"multicast_a", 1}}, "sm_120a has no multicast");
}

TEST(SharedMemory, ARingIsItsAlignedBuffersAndThenItsBarriers) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<tile::TileDialect>();
  const Type byte = IntegerType::get(&context, 8);
  tile::SharedMemory memory;
  memory.allocate(4);
  EXPECT_THAT(
      memory.allocate(tile::RingType::get(&context, 3, {swizzledBuffer(8, 128, byte), plainBuffer(1, 4, byte)})),
      testing::ElementsAre(1024, 4096, 4144));
  EXPECT_EQ(memory.bytes(), 4192);
}

}  // namespace
}  // namespace warpsmith::matmul
