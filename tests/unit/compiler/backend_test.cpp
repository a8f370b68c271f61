#include "compiler/backend/entry_points.h"
#include "compiler/backend/ptx.h"
#include "compiler/backend/ptxas.h"
#include "compiler/backend/register_split.h"
#include "compiler/session.h"
#include "gtest/gtest.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/InstrTypes.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/FormatVariadic.h"
#include "mlir/Parser/Parser.h"

namespace warpsmith {
namespace {

std::string kernelWith(const std::string& name, const std::string& assembly) {
  return "llvm.func @" + name + "() attributes {nvvm.kernel} {\n llvm.inline_asm has_side_effects \"" + assembly +
         "\", \"\" : () -> ()\n llvm.return\n}\n";
}

llvm::StringMap<std::string> translate(const std::string& text, StringRef arch) {
  Session session(1);
  const OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(text, session.context());
  return *translateEntryPoints(*module, arch);
}

TEST(BackendTest, EqualEntryPointsAreEqualBytes) {
  auto entries = translate(kernelWith("a", "trap;") + kernelWith("b", "exit;") + kernelWith("c", "trap;"), "sm_80");
  EXPECT_EQ(entries["a"], entries["c"]);
  EXPECT_NE(entries["a"], entries["b"]);
}

TEST(BackendTest, AssemblyWithSideEffectsIsConvergent) {
  const std::string bitcode = translate(kernelWith("a", "bar.sync 0;"), "sm_80")["a"];
  llvm::LLVMContext context;
  const auto module = cantFail(llvm::parseBitcodeFile({bitcode, ""}, context));
  EXPECT_TRUE(cast<llvm::CallBase>(module->getFunction(kEntryPointName)->front().front()).isConvergent());
}

TEST(BackendTest, PtxHasTheLowestVersionThatWorks) {
  const std::vector<std::tuple<StringRef, std::string, std::string>> cases = {
      {"sm_80", "trap;", "7.0"},
      {"sm_89", "trap;", "7.8"},
      {"sm_89", "cvt.rn.satfinite.e4m3x2.f32 h, a, b;", "8.1"},
      {"sm_90a", "trap;", "8.0"},
      {"sm_90a", "multimem.ld_reduce.global.add.acc::f32.bf16x2 a, [b];", "8.2"},
      {"sm_120a", "cvt.rn.satfinite.e4m3x2.f32 h, a, b;", "8.7"},
      {"sm_121a", "trap;", "8.8"}};
  for (const auto& [arch, assembly, version] : cases) {
    const Ptx ptx = cantFail(emitPtx(translate(kernelWith("a", assembly), arch)["a"], "named", arch));
    EXPECT_TRUE(StringRef(ptx.text).contains(".version " + version + "\n")) << arch.str() << " " << assembly;
    EXPECT_TRUE(StringRef(ptx.text).contains(".entry named("));
  }
}

TEST(BackendTest, ReadsWhatPtxasReports) {
  const PtxasReport clean = parsePtxasReport(
      "    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads\nptxas info    : Used 168 registers");
  EXPECT_EQ(clean.registers, 168);
  EXPECT_TRUE(clean.concerns.empty());

  const PtxasReport slow = parsePtxasReport(
      "ptxas info    : (C7510) Potential Performance Loss: wgmma is serialized\n"
      "    24 bytes stack frame, 16 bytes spill stores, 20 bytes spill loads\n");
  EXPECT_EQ(slow.stackBytes, 24);
  EXPECT_EQ(slow.concerns,
            (std::vector<std::string>{"spills 16 bytes of registers",
                                      "is slowed by ptxas: (C7510) Potential Performance Loss: wgmma is serialized"}));
}

std::string split(int raised, int lowered, int consumers = 256, int others = 128) {
  return llvm::formatv(
      "setmaxnreg.inc.sync.aligned.u32 {0}; // {2} threads\nmov.u32 %r208, 88;\n"
      "setmaxnreg.dec.sync.aligned.u32 {1}; // {3} threads\n",
      raised, lowered, consumers, others);
}

TEST(BackendTest, MovedRegistersAddUpToThoseOfTheLaunch) {
  EXPECT_EQ(withRegistersMoved(split(208, 88), 168, -8), split(200, 104));
  EXPECT_EQ(withRegistersMoved(split(208, 88), 168, 24), split(232, 40));
  // Half a step is left over.
  EXPECT_EQ(withRegistersMoved(split(112, 64, 128, 256), 80, 8), split(120, 56, 128, 256));
}

TEST(BackendTest, RegistersMoveOnlyAsFarAsSetmaxnregGoes) {
  EXPECT_EQ(withRegistersMoved(split(232, 40), 168, 16), std::nullopt);
  EXPECT_EQ(withRegistersMoved(split(176, 152), 168, -16), std::nullopt);
  EXPECT_EQ(withRegistersMoved(split(248, 128, 128, 256), 168, 8), std::nullopt);
  EXPECT_EQ(withRegistersMoved(split(208, 88) + split(208, 88), 168, 8), std::nullopt);
  EXPECT_EQ(withRegistersMoved("trap;", 168, 8), std::nullopt);
}

}  // namespace
}  // namespace warpsmith
