#include <gmock/gmock.h>

#include <cstdlib>

// Suites named Guest* disturb the whole machine, and those named Native* would gain nothing from a guest.
int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  GTEST_FLAG_SET(filter,
                 GTEST_FLAG_GET(filter) + (std::getenv("GUEST_NAME") != nullptr ? "-Native*" : "-Guest*"));
  return RUN_ALL_TESTS();
}
