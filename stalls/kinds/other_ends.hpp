#pragma once

#include "stalls/kinds/kinds.hpp"

namespace lockfilter::stalls::snapshot {

/// What OtherEnds reads.
inline const std::string other_end_members =
    open_file_members +
    "file.f_inode file.f_mode file.private_data inode.i_mode socket.sk sock.sk_socket "
    "sock.sk_max_ack_backlog "
    "sock_common.skc_family sock_common.skc_num sock_common.skc_dport sock_common.skc_daddr "
    "sock_common.skc_rcv_saddr "
    "sock_common.skc_net unix_sock.peer unix_sock.addr ";

/// Finds who has the other end of a pipe or a local socket. Neither names anybody, so the first question
/// goes through all open files.
class OtherEnds {
 public:
  explicit OtherEnds(TaskTable& table) : table_(table) {}

  /// All the threads of the processes that can end that task's wait on its channel.
  Tasks of(const lf_task_view& sleeper);
  /// For a task that awaits a request, from `address` if that is known. It names a client on this machine.
  Wait idle_wait(const lf_task_view& server, std::string address);

 private:
  struct OpenEnd {
    Address files = 0;
    bool reads = false, writes = false;
  };

  void list_ends();
  /// Its threads, if that task has accepted one connection and no more.
  Tasks client_of(const lf_task_view& server);
  std::vector<Address> peers_of(Address sock) const;
  std::string endpoint_of(Address sock, bool is_own) const;
  Tasks tasks_with(std::span<const Address> objects, std::optional<bool> writes) const;

  TaskTable& table_;
  const StructReader& structs_ = table_.structs;
  bool is_listed_ = false;
  std::multimap<Address, OpenEnd> ends_;          ///< By pipe or sock.
  std::multimap<Address, Address> socks_;         ///< By files_struct.
  std::multimap<Address, Address> by_unix_name_;  ///< Listeners, by their unix_address.
  std::multimap<std::uint16_t, Address> by_port_;
};

}  // namespace lockfilter::stalls::snapshot
