#pragma once

#include <cstdint>
#include <string>

namespace lockfilter {

/// "10.0.0.5:5432" or "[::1]:80", and with a `port` of 0 only the address. An IPv4 address is one even in an
/// IPv6 socket.
std::string endpoint_text(int family, const void* address, std::uint16_t port);

}  // namespace lockfilter
