#include "profile/record/processes.hpp"

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "base/process.hpp"
#include "base/text.hpp"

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

void Processes::find_mappings(KeptSample& kept) {
  const auto find = [&](std::uint64_t address) {
    if (perfdata::is_kernel_address(address)) return;
    const auto& mmap = spaces_.find(kept.sample.pid, address);
    if (mmap && std::ranges::count(kept.mappings, mmap, &KeptSample::Mapping::mmap) == 0)
      kept.mappings.push_back({mmap, files_.binary_at(kept.sample.pid, address)});
  };
  kept.mappings.clear();
  find(kept.sample.ip);
  for (const std::uint64_t address : kept.callchain) find(address);
}

void Processes::introduce(const KeptSample& kept, perfdata::Writer& writer) {
  const perfdata::Sample& sample = kept.sample;
  // A fork record makes a reader forget whatever had that number before. The idle task is number 0.
  const auto [entry, is_new_process] = introduced_.try_emplace(sample.pid);
  Introduced& known = entry->second;
  if (is_new_process && sample.pid > 0) writer.write(perfdata::Fork{sample.pid, 0, sample.pid, 0, false});

  const auto [name, is_new_thread] = known.thread_names.try_emplace(sample.tid);
  if (is_new_thread && sample.tid != sample.pid && sample.tid > 0) {
    writer.write(perfdata::Fork{sample.pid, sample.pid, sample.tid, sample.pid, false});
  }
  if (is_new_thread || name->second != kept.comm) {
    name->second = kept.comm;
    writer.write(perfdata::Comm{sample.pid, sample.tid, kept.comm});
  }

  for (const auto& [mmap, binary] : kept.mappings) {
    if (!known.mmaps.insert(mmap).second) continue;
    perfdata::Mmap own = *mmap;
    own.pid = sample.pid;
    files_.publish(own, binary.get());
    writer.write(own);
    if (!own.is_generated()) continue;
    // The start lets a reader tell that a perf map was left by an earlier process.
    const auto start = start_of_process(sample.pid).value_or(began_);
    writer.write(perfdata::Note{perfdata::note::started, formatted("{} {}", sample.pid, start.count())});
  }
}

}  // namespace lockfilter::record
