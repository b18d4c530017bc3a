#include "profile/record/processes.hpp"

#include <cerrno>
#include <csignal>

namespace lockfilter::record {
namespace {

/// A process outlasts its exit record: it has more to tear down, and its other threads may go on.
constexpr std::size_t exits_remembered = 256;

}  // namespace

void Processes::add(perfdata::Mmap mmap) {
  files_.map(mmap);
  spaces_.map(std::move(mmap));
}

void Processes::add(const perfdata::Fork& fork) {
  if (fork.pid == fork.tid) {
    std::erase(exiting_, fork.pid);
    introduced_.erase(fork.pid);
  } else if (const auto process = introduced_.find(fork.pid); process != introduced_.end()) {
    process->second.thread_names.erase(fork.tid);
  }
  spaces_.fork(fork);
  files_.fork(fork);
}

void Processes::add(const perfdata::Comm& comm) {
  if (!comm.exec) return;
  forget(comm.pid);
  files_.exec(comm.pid);
}

void Processes::add(const perfdata::Exit& exit) {
  if (exit.pid != exit.tid) {
    if (const auto process = introduced_.find(exit.pid); process != introduced_.end()) {
      process->second.thread_names.erase(exit.tid);
    }
    return;
  }
  exiting_.push_back(exit.pid);
  if (exiting_.size() <= exits_remembered) return;
  const std::int32_t oldest = exiting_.front();
  exiting_.pop_front();
  if (oldest > 0 && ::kill(oldest, 0) != 0 && errno == ESRCH) forget(oldest);
}

void Processes::forget(std::int32_t pid) {
  spaces_.forget(pid);
  files_.forget(pid);
  introduced_.erase(pid);
}

void Processes::introduce(const perfdata::Sample& sample, std::string_view comm, perfdata::Writer& writer) {
  // A fork record makes a reader forget whatever had that number before. The idle task is number 0.
  const auto [entry, is_new_process] = introduced_.try_emplace(sample.pid);
  Introduced& known = entry->second;
  if (is_new_process && sample.pid > 0) writer.write(perfdata::Fork{sample.pid, 0, sample.pid, 0, false});

  const auto [name, is_new_thread] = known.thread_names.try_emplace(sample.tid);
  if (is_new_thread && sample.tid != sample.pid && sample.tid > 0) {
    writer.write(perfdata::Fork{sample.pid, sample.pid, sample.tid, sample.pid, false});
  }
  if (is_new_thread || name->second != comm) {
    name->second = comm;
    writer.write(perfdata::Comm{sample.pid, sample.tid, comm});
  }

  const auto introduce_mapping = [&](std::uint64_t address) {
    if (perfdata::is_kernel_address(address)) return;
    const auto& mmap = spaces_.find(sample.pid, address);
    if (!mmap || !known.mmaps.insert(mmap).second) return;
    perfdata::Mmap own = *mmap;
    own.pid = sample.pid;
    files_.publish(own, address);
    writer.write(own);
  };
  introduce_mapping(sample.ip);
  for (const std::uint64_t address : sample.callchain) introduce_mapping(address);
}

}  // namespace lockfilter::record
