#include "stalls/kinds/other_ends.hpp"

#include <arpa/inet.h>
#include <sys/stat.h>

#include "base/endpoints.hpp"

namespace lockfilter::stalls::snapshot {

void OtherEnds::list_ends() {
  constexpr std::uint32_t for_reading = 1, for_writing = 2;
  if (std::exchange(is_listed_, true)) return;
  for (const auto& [files, threads] : table_.by_files()) {
    for (const Address file : open_files(structs_, files)) {
      const auto type =
          structs_.read<std::uint16_t>(structs_.read(file, "file", "f_inode"), "inode", "i_mode");
      if (!S_ISFIFO(type) && !S_ISSOCK(type)) continue;
      const Address data = structs_.read(file, "file", "private_data");
      const auto mode = structs_.read<std::uint32_t>(file, "file", "f_mode");
      const Address object = S_ISFIFO(type) ? data : structs_.read(data, "socket", "sk");
      const bool is_new = !ends_.contains(object);
      ends_.emplace(object, OpenEnd{files, (mode & for_reading) != 0, (mode & for_writing) != 0});
      if (S_ISFIFO(type)) continue;
      socks_.emplace(files, object);
      const auto family = is_new ? structs_.read<std::uint16_t>(object, "sock_common", "skc_family") : 0;
      if (family == LF_INET || family == LF_INET6)
        by_port_.emplace(structs_.read<std::uint16_t>(object, "sock_common", "skc_num"), object);
      if (family == LF_UNIX && structs_.read(object, "unix_sock", "peer") == 0)
        by_unix_name_.emplace(structs_.read(object, "unix_sock", "addr"), object);
    }
  }
}

std::string OtherEnds::endpoint_of(Address sock, bool is_own) const {
  using Ipv6 = std::array<std::uint8_t, sizeof(in6_addr)>;
  if (structs_.read<std::uint16_t>(sock, "sock_common", "skc_family") == LF_INET6)
    return endpoint_text(
        LF_INET6,
        structs_.read<Ipv6>(sock, "sock_common", is_own ? "skc_v6_rcv_saddr" : "skc_v6_daddr").data(), 0);
  const auto address =
      structs_.read<std::uint32_t>(sock, "sock_common", is_own ? "skc_rcv_saddr" : "skc_daddr");
  return endpoint_text(LF_INET, &address, 0);
}

/// A connection that has yet to be accepted has no file, and is its listeners'.
std::vector<Address> OtherEnds::peers_of(Address sock) const {
  std::vector<Address> listeners;
  if (structs_.read<std::uint16_t>(sock, "sock_common", "skc_family") == LF_UNIX) {
    const Address peer = structs_.read(sock, "unix_sock", "peer"),
                  name = structs_.read(peer, "unix_sock", "addr");
    if (ends_.contains(peer) || name == 0) return {peer};
    for (auto [each, end] = by_unix_name_.equal_range(name); each != end; ++each)
      listeners.push_back(each->second);
    return listeners;
  }
  const auto port_of_peer = [&](Address each) {
    return ntohs(structs_.read<std::uint16_t>(each, "sock_common", "skc_dport"));
  };
  const std::string own = endpoint_of(sock, true), peer = endpoint_of(sock, false);
  const bool is_loopback = own == peer || peer.starts_with("127.");
  for (auto [each, end] = by_port_.equal_range(port_of_peer(sock)); each != end; ++each) {
    const Address other = each->second;
    // Each network namespace has the loopback addresses for itself.
    if (is_loopback &&
        structs_.read(other, "sock_common", "skc_net") != structs_.read(sock, "sock_common", "skc_net"))
      continue;
    const std::string bound = endpoint_of(other, true);
    if (port_of_peer(other) == structs_.read<std::uint16_t>(sock, "sock_common", "skc_num") &&
        bound == peer && endpoint_of(other, false) == own)
      return {other};
    if (is_loopback && port_of_peer(other) == 0 &&
        structs_.read<std::uint32_t>(other, "sock", "sk_max_ack_backlog") != 0 &&
        (bound == peer || bound == "0.0.0.0" || bound == "::"))
      listeners.push_back(other);
  }
  return listeners;
}

Tasks OtherEnds::tasks_with(std::span<const Address> objects, std::optional<bool> writes) const {
  std::set<Address> tables;
  for (const Address object : objects) {
    for (auto [each, end] = ends_.equal_range(object); each != end; ++each) {
      if (!writes || (*writes ? each->second.writes : each->second.reads)) tables.insert(each->second.files);
    }
  }
  Tasks tasks;
  for (const Address files : tables)
    std::ranges::copy(table_.by_files().at(files), std::back_inserter(tasks));
  return tasks;
}

Tasks OtherEnds::of(const lf_task_view& sleeper) {
  list_ends();
  const lf_channel& channel = sleeper.channel;
  const Address object = channel.object;
  Tasks tasks = channel.end == LF_END_OF_PIPE ? tasks_with({&object, 1}, !channel.writes)
                                              : tasks_with(peers_of(object), std::nullopt);
  // Processes inherit ends that they never use.
  std::erase_if(tasks, [&](const lf_task_view* task) {
    return task->channel.object == object && task->channel.writes == channel.writes;
  });
  pass_over(tasks, [&](const lf_task_view* task) { return task->process == sleeper.process; });
  pass_over(tasks, [&](const lf_task_view* task) { return table_.activity_of(*task).cause == Cause::child; });
  // Threads signal one another so, and nothing tells which of them is meant.
  const bool is_own =
      std::ranges::all_of(tasks, [&](const lf_task_view* task) { return task->process == sleeper.process; });
  return is_own && tasks.size() > 1 ? Tasks{} : tasks;
}

Tasks OtherEnds::client_of(const lf_task_view& server) {
  list_ends();
  std::set<Address> accepted;
  for (auto [each, end] = socks_.equal_range(structs_.read(server.task, "task_struct", "files")); each != end;
       ++each) {
    const Address sock = each->second;
    const bool is_unix = structs_.read<std::uint16_t>(sock, "sock_common", "skc_family") == LF_UNIX;
    const bool is_connected = is_unix ? structs_.read(sock, "unix_sock", "peer") != 0
                                      : structs_.read<std::uint16_t>(sock, "sock_common", "skc_dport") != 0;
    if (is_connected && structs_.read<std::uint32_t>(sock, is_unix ? "unix_sock" : "sock",
                                                     is_unix ? "addr" : "sk_max_ack_backlog") != 0)
      accepted.insert(sock);
  }
  if (server.channel.end == LF_ACCEPTED_END) accepted = {server.channel.object};
  Tasks tasks = accepted.size() == 1 ? tasks_with(peers_of(*accepted.begin()), std::nullopt) : Tasks{};
  std::erase_if(tasks, [&](const lf_task_view* task) { return task->process == server.process; });
  return tasks;
}

Wait OtherEnds::idle_wait(const lf_task_view& server, std::string address) {
  return {.cause = Cause::idle,
          .cause_object = std::move(address),
          .stuck = Stuckness::never,
          .is_ordinary = true,
          .complete = [this, &server](Wait& wait) {
            const Tasks client = client_of(server);
            if (!client.empty() && std::ranges::all_of(client, [&](const lf_task_view* task) {
                  return task->process == client[0]->process;
                }))
              wait.cause_object =
                  formatted("{}[{}]", TaskId::of(client[0]->id).process_comm.data(), client[0]->id.pid);
          }};
}

}  // namespace lockfilter::stalls::snapshot
