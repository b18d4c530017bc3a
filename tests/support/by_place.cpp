#include <gmock/gmock.h>

#include <cstdlib>

// Suites named Guest* disturb the whole machine, and those named Native* would gain nothing from a guest.
int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  const std::string filter = GTEST_FLAG_GET(filter);
  GTEST_FLAG_SET(filter, filter + (filter.find('-') == std::string::npos ? "-" : ":") +
                             (std::getenv("GUEST_NAME") != nullptr ? "Native*" : "Guest*"));
  return RUN_ALL_TESTS();
}
