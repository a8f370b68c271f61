#include "kernels_spec/limits.h"
#include "tests/unit/spec/messages.h"

namespace warpsmith {
namespace {

class JsonTest : public MessageTest {
 protected:
  /// The value written again, or else the message.
  std::string read(llvm::StringRef bytes) {
    const mlir::FailureOr<Json> value = parse(bytes);
    return succeeded(value) ? value->compact() : takeMessages();
  }
};

std::string widen(std::u16string_view text, size_t unitBytes, bool bigEndian) {
  std::string bytes;
  for (const uint32_t unit : text) {
    for (size_t i = 0; i < unitBytes; ++i)
      bytes += static_cast<char>(unit >> (8 * (bigEndian ? unitBytes - 1 - i : i)));
  }
  return bytes;
}

TEST_F(JsonTest, ReadsEveryKind) {
  const std::string text = R"({"a": [1, -2.5, 1e-06, true, false, null], "b": {}, "c": "é\n\"\\"})";
  EXPECT_EQ(read(text), text);
  EXPECT_EQ(read(R"("\ud83d\ude00")"), "\"😀\"");
}

TEST_F(JsonTest, ReadsEveryEncoding) {
  EXPECT_EQ(read("\xEF\xBB\xBF[\"é\",\r\n1]\r\n"), R"(["é", 1])");
  for (const size_t unitBytes : {2, 4}) {
    for (const bool bigEndian : {false, true}) {
      EXPECT_EQ(read(widen(u"\uFEFF[\"é\"]", unitBytes, bigEndian)), R"(["é"])");
      EXPECT_EQ(read(widen(u"[\"é\"]", unitBytes, bigEndian)), R"(["é"])");
    }
  }
}

TEST_F(JsonTest, NamesABadEncoding) {
  EXPECT_EQ(read("[\n \"\xE9\"]"), "a.json:2:3: this is not UTF-8 text; save the file as UTF-8\n");
  EXPECT_EQ(read("\xFF\xFE["), "a.json: the file starts as UTF-16 or UTF-32, but is damaged\n");
}

TEST_F(JsonTest, TakesWhatIsPlain) {
  EXPECT_EQ(read("// a\n{\"a\": /* b */ [8.0, NaN, -Infinity,], # c\n \"a\": [8, NaN, -Infinity],}"),
            R"({"a": [8, NaN, -Infinity]})");
}

TEST_F(JsonTest, RefusesWhatIsNot) {
  EXPECT_EQ(read("{\"a\": 1,\n \"a\": 2}"),
            "a.json:2:2: the key \"a\" is given twice: as 1 on line 1, and here as 2\n");
  for (const char* text :
       {"[1,,2]", "[,]", "010", "0x10", "1.2.3", "1e", "-", "nan", "[1] 2", "{\"a\" 1}", "\"\\x\""}) {
    EXPECT_TRUE(read(text).starts_with("a.json:1:")) << text;
  }
}

TEST_F(JsonTest, CountsLinesAndCharacters) {
  EXPECT_EQ(read("[\r\n\r[\"éé\" 2]]"), "a.json:3:7: expected ',' or ']', but found \"2\"\n");
  EXPECT_EQ(read("{'a': 1}"),
            "a.json:1:2: expected a key in double quotes, but found \"'\"; JSON takes only straight double quotes\n");
  EXPECT_EQ(read(" \n"), "a.json:2:1: the file is empty\n");
}

TEST_F(JsonTest, EveryTruncationIsAnError) {
  const llvm::StringRef text = R"({"a": [1.5, "x\\y"], /* c */ "b": null})";
  for (size_t length = 0; length < text.size(); ++length) {
    EXPECT_TRUE(read(text.take_front(length)).starts_with("a.json:1:")) << length;
  }
}

TEST_F(JsonTest, HoldsItsLimits) {
  EXPECT_EQ(read(std::string(100'000, '[')), "a.json:1:66: nested deeper than the limit of 64 levels\n");
  EXPECT_EQ(read(std::string(kMaxFileBytes + 1, ' ')), "a.json: the file is larger than the limit of 16 MiB\n");
  std::string many = "[";
  for (size_t i = 0; i < kMaxJsonValues; ++i) many += "0,";
  EXPECT_TRUE(read(many + "]").ends_with("more than the limit of 250000 values\n"));
}

TEST_F(JsonTest, WrappedTextMeansTheSame) {
  const Json row = Json::object({{"name", std::string(70, 'x')}, {"more", Json::list({0.1, std::string(70, 'y')})}});
  const Json value = Json::list({row, row});
  EXPECT_NE(value.pretty(), value.compact());
  EXPECT_EQ(read(value.pretty()), value.compact());
}

}  // namespace
}  // namespace warpsmith
