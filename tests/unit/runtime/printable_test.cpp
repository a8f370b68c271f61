#include "runtime/core/printable.h"

#include <gtest/gtest.h>

namespace warpsmith {
namespace {

TEST(Printable, KeepsOrdinaryTextOfAnyScript) { EXPECT_EQ(printable("a\\b \"é路😀\""), "a\\b \"é路😀\""); }

TEST(Printable, EscapesControls) {
  EXPECT_EQ(printable(std::string("\0\t\n\x1b\x7f\xc2\x9b", 7)), R"(\u0000\u0009\u000a\u001b\u007f\u009b)");
  EXPECT_EQ(printableLines("\t\r\n"), "\t\\u000d\n");
}

TEST(Printable, EscapesEachByteThatIsNotUtf8) {
  EXPECT_EQ(printable("\x9b"), R"(\x9b)");
  EXPECT_EQ(printable("\xe8\xb7"), R"(\xe8\xb7)");
  EXPECT_EQ(printable("\xe8\x1b!"), R"(\xe8\u001b!)");
  // Too long a form of ESC, and a surrogate.
  EXPECT_EQ(printable("\xc0\x9b\xed\xa0\x80"), R"(\xc0\x9b\xed\xa0\x80)");
}

}  // namespace
}  // namespace warpsmith
