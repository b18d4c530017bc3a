#pragma once

#include <netinet/in.h>

#include <stdexcept>

#include "base/text.hpp"
#include "tests/support/process.hpp"
#include "tests/support/scratch.hpp"

namespace lockfilter::test {

/// Different ones, on the loopback.
inline std::vector<std::uint16_t> free_ports(std::size_t count) {
  std::vector<std::uint16_t> ports;
  std::vector<Fd> sockets;
  while (ports.size() < count) {
    const int socket = sockets.emplace_back(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)).get();
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* any = reinterpret_cast<sockaddr*>(&address);
    if (::bind(socket, any, size) != 0 || ::getsockname(socket, any, &size) != 0)
      throw std::runtime_error("there is no free port");
    ports.push_back(ntohs(address.sin_port));
  }
  return ports;
}

/// Debian's nginx with four workers, which answers every request with an empty page.
inline Words nginx_command(const Scratch& scratch, std::uint16_t port, const std::string& log) {
  std::string settings = formatted(
      "daemon off; user root; worker_processes 4; pid nginx.pid; events {{}} http {{ access_log {};", log);
  for (const char* use : {"client_body", "proxy", "fastcgi", "uwsgi", "scgi"})
    settings += formatted("{}_temp_path .;", use);
  settings += formatted("server {{ listen 127.0.0.1:{} reuseport; return 200; }} }}", port);
  const std::string program = LOCKFILTER_BINARY_DIR "/nginx/usr/sbin/nginx";
  return {program, "-p", scratch.path(), "-e", "stderr", "-c", scratch.write("nginx.conf", settings)};
}

}  // namespace lockfilter::test
