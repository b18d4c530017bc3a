#pragma once

#include <sys/utsname.h>

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/fd.hpp"

namespace lockfilter {

utsname kernel_names();

/// A pidfd, which becomes readable when the process ends.
Fd open_process(int pid);

/// The process's folder in /proc, which may number processes as another PID namespace does.
std::string proc_folder(const Fd& pidfd);

/// For messages between a process and its child.
std::pair<Fd, Fd> open_socket_pair();

/// The names in a folder that are numbers, such as those of /proc.
std::vector<int> numbered_entries(const std::string& folder);

std::vector<int> children_of(int pid);

/// What follows `label`, such as "Tgid", in the file "status" of a task's folder.
std::optional<std::string> status_value(const std::string& folder, std::string_view label);

/// Since the epoch. Nothing if there is no such process.
std::optional<std::chrono::nanoseconds> start_of_process(int pid);

/// The folder that shows a process's memory and files: its own, or once its main thread has exited, that of
/// another thread.
std::string live_folder(const std::string& process_folder);

}  // namespace lockfilter
