#include "base/endpoints.hpp"

#include <arpa/inet.h>

#include <array>
#include <cstring>

#include "base/text.hpp"

namespace lockfilter {

std::string endpoint_text(int family, const void* address, std::uint16_t port) {
  in6_addr whole{};
  if (family == AF_INET6) std::memcpy(&whole, address, sizeof whole);
  if (IN6_IS_ADDR_V4MAPPED(&whole)) return endpoint_text(AF_INET, &whole.s6_addr32[3], port);
  std::array<char, INET6_ADDRSTRLEN> text{};
  ::inet_ntop(family, address, text.data(), text.size());
  if (port == 0) return text.data();
  return family == AF_INET6 ? formatted("[{}]:{}", text.data(), port) : formatted("{}:{}", text.data(), port);
}

}  // namespace lockfilter
