#pragma once

#include <string>

#include "base/fd.hpp"

namespace lockfilter {

/// A pidfd, which becomes readable when the process ends.
Fd open_process(int pid);

/// Its folder in /proc, which may number processes as another PID namespace does.
std::string proc_folder(const Fd& pidfd);

}  // namespace lockfilter
