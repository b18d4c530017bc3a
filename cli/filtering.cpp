#include "cli/filtering.hpp"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "filter/attach/live_machine.hpp"
#include "filter/attach/perf_event.hpp"
#include "filter/compile/event_check.hpp"
#include "filter/compile/internals.hpp"

namespace lockfilter::cli {
namespace {

const LiveMachine& machine_of(const Program& program) {
  return LiveMachine::from(*Internals::plan(program)->machine);
}

}  // namespace

void KernelChoice::add_options(std::vector<Option>& options) {
  options.insert(options.end(),
                 {system_map_option(system_map),
                  {"--kallsyms", "FILE", "Another kernel's /proc/kallsyms or System.map", &files.kallsyms},
                  {"--btf", "FILE", "Another kernel's /sys/kernel/btf/vmlinux", &files.btf},
                  {"--vmlinux", "FILE", "Another kernel's uncompressed image", &files.vmlinux}});
}

Kernel KernelChoice::open() const {
  if (!is_another()) return Kernel::running(system_map);
  if (!system_map.empty()) {
    throw usage_error("--system-map is for the running kernel", "give another kernel's with --kallsyms");
  }
  return Kernel::from_files(files);
}

std::string kind_text(const Lock& lock) { return std::string(lock.kind ? to_string(*lock.kind) : "any"); }

Json to_json(const std::vector<Lock>& locks) {
  Json list = Json::array();
  for (const Lock& lock : locks) {
    list.push_back({{"name", lock.name},
                    {"module", lock.module.empty() ? Json() : Json(printable(lock.module))},
                    {"kind", lock.kind ? Json(kind_text(lock)) : Json()},
                    {"address", lock.address ? Json(hex(*lock.address)) : Json()},
                    {"evidence", lock.evidence},
                    {"detail", printable(lock.detail)}});
  }
  return list;
}

void ForeignEvents::add_options(std::vector<Option>& options) {
  options.insert(options.end(),
                 {duration_option(duration_),
                  {"--allow-unfiltered", "", "Accept events whose inherited copies will stay unfiltered",
                   &options_.allow_unfiltered},
                  {"--shared-tracepoints", "",
                   "Accept tracepoints, and so filter every recording of them on this machine",
                   &options_.shared_tracepoints},
                  system_map_option(system_map_),
                  format_option(format_)});
}

void ForeignEvents::check(const std::string& expression) {
  program_ = compile(expression, Kernel::running(system_map_));
  warnings_ = program_->warnings();
  print_warnings(warnings_);
  machine_of(*program_).memory();  // It takes the same privileges as the filter.
}

void ForeignEvents::load() {
  filter_.emplace(*program_);
  machine_of(*program_).kernel().types();  // Now, rather than while the first event waits.
}

std::vector<std::string> ForeignEvents::new_warnings() {
  std::vector<std::string> fresh = filter_->warnings();
  std::erase_if(fresh,
                [this](const std::string& warning) { return std::ranges::count(warnings_, warning) > 0; });
  warnings_.insert(warnings_.end(), fresh.begin(), fresh.end());
  return fresh;
}

bool ForeignEvents::add(int perf_fd) {
  try {
    if (attachment_) {
      attachment_->add(perf_fd);
    } else {
      attachment_ = filter_->attach(perf_fd, options_);
    }
  } catch (const TakesNoSamples&) {
    return false;
  }
  ++count_;
  print_warnings(new_warnings());
  return true;
}

std::optional<perf_event_attr> ForeignEvents::replacement_for(const perf_event_attr& event) {
  if (!is_sampling_event(event)) return std::nullopt;
  const perf_event_attr fitted = fitted_to_filter(*Internals::plan(*program_), event);
  if (std::memcmp(&fitted, &event, PERF_ATTR_SIZE_VER0) == 0) return std::nullopt;
  const auto warning = warn_of_lost_precision(event, fitted);
  if (warning && std::ranges::count(warnings_, *warning) == 0)
    print_warnings({warnings_.emplace_back(*warning)});
  return fitted;
}

bool ForeignEvents::takes_samples(int perf_fd) const {
  return is_sampling_event(PerfEvent(machine_of(*program_), perf_fd).attr());
}

void ForeignEvents::note_end_of_profiler() {
  if (attachment_) Internals::detach_lazily(*attachment_);
}

void ForeignEvents::print_counters() {
  print_warnings(new_warnings());
  const auto [seen, kept, undecided, missed] = filter_->counters();
  if (format_ == "json") {
    print_json({{"seen", seen}, {"kept", kept}, {"undecided", undecided}, {"missed", missed}}, warnings_);
  } else {
    const std::string share = seen > 0 ? formatted(" ({:.1f}%)", 100.0 * kept / seen) : "";
    print_note(
        formatted("seen {}, kept {}{}, undecided {}, missed {}", seen, kept, share, undecided, missed));
  }
}

}  // namespace lockfilter::cli
