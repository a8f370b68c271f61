#include "kernels_spec/spec.h"

#include "kernels_spec/keys/spelling.h"
#include "kernels_spec/recipe.h"
#include "kernels_spec/recipes/operand.h"
#include "tests/unit/spec/messages.h"

namespace warpsmith {
namespace {

mlir::LogicalResult build(const Entry& entry, mlir::ImplicitLocOpBuilder& builder) {
  if (entry.integer("width") == 16) return entry.error("width") << 16 << " is unlucky";
  mlir::ModuleOp::create(builder, entry.text("name"));
  return mlir::success();
}

const RecipeRegistration kRegistration([] {
  return Recipe{.op = "toy",
                .keys = {Key::integer("width", 8, 64, "The width.").multipleOf(8),
                         Key::type("dtype", {"f32", "bf16"}, "").orElse("f32"),
                         Key::type("out", {"f32", "bf16"}, "").orKey("dtype"),
                         Key::choice("base", {"e", "2", "sqrt_two"}, "").orElse("e"), operandKey("to", "").optional()},
                .scheduleKeys = {Key::integer("stages", 1, 8, ""), Key::boolean("swap", "")},
                .build = build};
});

class SpecTest : public MessageTest {
 protected:
  /// An attribute of the first kernel, or else the messages.
  std::string buildSpec(const std::string& text, llvm::StringRef attribute = kSpecAttribute) {
    mlir::OwningOpRef<mlir::ModuleOp> module = buildKernels(*parse(text), file());
    if (!module) return takeMessages();
    const mlir::Attribute value = module->getBody()->front().getAttr(attribute);
    if (const auto string = mlir::dyn_cast<mlir::StringAttr>(value)) return string.str();
    std::string printed;
    llvm::raw_string_ostream(printed) << value;
    return printed;
  }

  /// The keys stand at the start of line 2.
  std::string buildToy(const std::string& keys, llvm::StringRef attribute = kSpecAttribute) {
    return buildSpec("{\"kernels\": [{\"name\": \"k\", \"op\": \"toy\",\n" + keys + "}]}", attribute);
  }
};

TEST_F(SpecTest, FillsDefaultsInDeclaredOrder) {
  EXPECT_EQ(buildToy(R"("dtype": "bf16", "width": 8)"),
            R"({"name": "k", "op": "toy", "width": 8, "dtype": "bf16", "out": "bf16", "base": "e", )"
            R"("batch_invariant": false, "schedule": {}, )"
            R"("$defaults": ["out", "base", "batch_invariant", "schedule"]})");
}

TEST_F(SpecTest, SpellingsMeanTheSame) {
  EXPECT_EQ(buildToy(R"("width": 8.0, "dtype": "torch.bfloat16", "out": null, "base": 2, "_note": [1],)"
                     R"("to": {"type": "float8_e4m3fn", "block": [1, 1.6e1], "scale": "F8_E4M3"})"),
            buildToy(R"("width": 8, "dtype": "bf16", "base": "2",)"
                     R"("to": {"type": "e4m3", "block": [1, 16], "scale": "ue4m3", "scale_layout": "strided"})"));
  for (const char* arch : {"sm_90a", "sm90a", "9.0a", "90a", "SM_90A", "compute_90a"}) {
    EXPECT_EQ(canonicalArchName(arch), "sm_90a");
  }
  // This format has another bias, so it must not pass for e4m3.
  EXPECT_NE(canonicalTypeName("float8_e4m3fnuz"), "e4m3");
}

TEST_F(SpecTest, ScheduleHoldsOnlyGivenKeys) {
  EXPECT_EQ(buildToy(R"("width": 8, "schedule": {"stages": 3})", "schedule"), "{stages = 3 : i64}");
}

TEST_F(SpecTest, MessagesNamePlaceKeyAndReason) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"("widht": 8)", R"(2:1: kernels[0]: unknown key "widht"; did you mean "width"?)"},
      {"", R"(1:14: kernels[0]: the key "width" is missing. The width.)"},
      {R"("width": 12)", "2:10: kernels[0].width: 12 is not a multiple of 8"},
      {R"("width": 1e30)", "2:10: kernels[0].width: 1e+30 is more than the maximum of 64"},
      {R"("width": 8.5)", "2:10: kernels[0].width: expected a whole number, but found 8.5"},
      {R"("width": NaN)", "2:10: kernels[0].width: expected a whole number, but found NaN"},
      {R"("width": "8")", R"(2:10: kernels[0].width: expected a whole number, but found "8"; remove the quotes)"},
      {R"("width": 16)", "2:10: kernels[0].width: 16 is unlucky"},
      {R"("dtype": "f16", "width": 8)", R"(2:10: kernels[0].dtype: "f16" is not supported here; expected f32 or bf16)"},
      {R"("base": "sqrt_to", "width": 8)",
       R"(2:9: kernels[0].base: "sqrt_to" is not supported here; did you mean "sqrt_two"?)"},
      {R"("to": {"block": [1, 0], "type": "e4m3", "scale": "f32"}, "width": 8)",
       "2:21: kernels[0].to.block[1]: 0 is less than the minimum of 1"},
  };
  for (const auto& [keys, message] : cases) EXPECT_EQ(buildToy(keys), "a.json:" + message + "\n");
}

TEST_F(SpecTest, ChecksTheOutline) {
  const std::string toy = R"({"name": "k", "op": "toy", "width": 8})";
  EXPECT_EQ(buildSpec("{\"kernels\": [" + toy + ",\n" + toy + "]}"),
            "a.json:2:10: kernels[1].name: \"k\" is already the name of kernels[0]\n");
  EXPECT_EQ(buildSpec(R"({"kernel": []})"), "a.json:1:2: unknown key \"kernel\"; did you mean \"kernels\"?\n");
  EXPECT_EQ(buildSpec(R"({"kernels": [3]})"), "a.json:1:14: kernels[0]: expected an object, but found 3\n");
  EXPECT_TRUE(buildSpec(toy).starts_with("a.json:1:1: a spec has the form"));
  EXPECT_TRUE(buildSpec(R"({"model_type": "x"})").ends_with("give it to --model\n"));
}

}  // namespace
}  // namespace warpsmith
