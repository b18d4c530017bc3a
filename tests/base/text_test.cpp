#include "base/text.hpp"

#include <gmock/gmock.h>

#include "base/suggest.hpp"

namespace lockfilter {
namespace {

TEST(Demangled, ReadsCppAndBothKindsOfRust) {
  EXPECT_EQ(demangled("_ZN5cache7refreshEi@@V1"), "cache::refresh(int)");
  EXPECT_EQ(demangled("_ZN5cache12Map$LT$K$GT$3get17h0123456789abcdefE"), "cache::Map<K>::get");
  EXPECT_EQ(demangled("_RNvCs1234_5cache7refresh"), "cache::refresh");
  EXPECT_EQ(demangled("_Restore"), "_Restore");
}

TEST(Printable, KeepsValidText) { EXPECT_EQ(printable("kworker/0:1 é 锁 🔒"), "kworker/0:1 é 锁 🔒"); }

TEST(Printable, EscapesControlsAndInvalidBytes) {
  EXPECT_EQ(printable("\033[2Ja\n"), "\\x1b[2Ja\\x0a");
  EXPECT_EQ(printable("\xc2\x9b"), "\\xc2\\x9b");           // CSI
  EXPECT_EQ(printable("\xe9t\xe9"), "\\xe9t\\xe9");         // Latin-1
  EXPECT_EQ(printable("\xed\xa0\x80"), "\\xed\\xa0\\x80");  // a surrogate
  EXPECT_EQ(printable("\xe0\x80\xaf"), "\\xe0\\x80\\xaf");  // overlong
}

TEST(ParseUnsigned, TakesOnlyWholeNumbersThatFit) {
  EXPECT_EQ(parse_unsigned("fF", 16), 255);
  for (const char* bad : {"", "1k", "-1", " 1", "18446744073709551616"})
    EXPECT_FALSE(parse_unsigned(bad)) << bad;
}

TEST(Split, DropsEmptyPieces) { EXPECT_THAT(split(",a,,b", ','), testing::ElementsAre("a", "b")); }

TEST(DidYouMean, SuggestsOnlyWhatIsClose) {
  EXPECT_EQ(did_you_mean("peirod", {"pid", "period"}), "did you mean period?");
  EXPECT_EQ(did_you_mean("PID", {"tid", "pid"}), "did you mean pid?");
  EXPECT_EQ(did_you_mean("weight", {"pid", "period"}, "no idea"), "no idea");
}

}  // namespace
}  // namespace lockfilter
