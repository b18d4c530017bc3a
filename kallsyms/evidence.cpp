#include "kallsyms/evidence.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace lockfilter::kallsyms {
namespace {

/// The most padding that aligning the next variable to a cache line adds.
constexpr std::size_t max_padding = 63;

/// "_sem" and "_lock" are missing on purpose: the kernel uses each for several kinds.
constexpr std::array<std::pair<std::string_view, LockKind>, 8> suffixes{{
    {"_rt_mutex", LockKind::rt_mutex},
    {"_rtmutex", LockKind::rt_mutex},
    {"_mutex", LockKind::mutex},
    {"_mtx", LockKind::mutex},
    {"_rwsem", LockKind::rwsem},
    {"_rwlock", LockKind::rwlock},
    {"_spinlock", LockKind::spinlock},
    {"_srcu", LockKind::srcu},
}};

/// A static variable in a function is "name.3".
std::string_view without_number(std::string_view name) { return name.substr(0, name.find('.')); }

std::optional<std::size_t> size_of(LockKind kind, const KernelView& kernel) {
  return kernel.try_types() ? kernel.types().size_of(kind) : std::nullopt;
}

}  // namespace

std::optional<Evidence> evidence_from_types(const Symbol& variable, const KernelView& kernel) {
  const std::string counter = formatted("{}{}", percpu_counter_prefix, without_lto_suffix(variable.name));
  for (const Symbol* symbol : kernel.symbols().named(counter)) {
    if (symbol->module == variable.module)
      return Evidence{LockKind::percpu_rwsem, "btf", "it has " + counter};
  }
  const Types* types = variable.module.empty() ? kernel.try_types() : nullptr;
  const auto type =
      types && kernel.symbols().unique(variable.name) ? types->find_variable(variable.name) : std::nullopt;
  const auto kind = type ? types->lock_kind(*type) : std::nullopt;
  if (!kind) return std::nullopt;
  return Evidence{*kind, "btf", "its type is " + types->describe(*type)};
}

std::vector<Evidence> evidence_from_calls(const std::vector<CallSite>& sites, bool realtime) {
  std::vector<CallSite> telling = sites;
  std::stable_partition(telling.begin(), telling.end(),
                        [](const CallSite& site) { return site.callee->acquires(); });
  std::vector<Evidence> evidence;
  for (const auto& [callee, caller, is_inlined] : telling) {
    const LockKind kind = kind_of(callee->lock_class, realtime);
    if (std::ranges::count(evidence, kind, &Evidence::kind) > 0) continue;
    evidence.push_back({kind, "call-site",
                        formatted("{} {} {}", caller->name, is_inlined ? "inlines" : "calls", callee->name)});
  }
  return evidence;
}

std::optional<Evidence> evidence_from_name(const Symbol& variable, const Findings& findings,
                                           const KernelView& kernel) {
  // Tables of exports and tracepoints have an entry that is named after each lock or lock function.
  if (variable.name.starts_with("__")) return std::nullopt;
  const auto* match = std::ranges::find_if(
      suffixes, [&](const auto& suffix) { return without_number(variable.name).ends_with(suffix.first); });
  if (match == suffixes.end()) return std::nullopt;
  // Only lock functions touch a lock. This is a pointer to one, or a flag.
  if (std::ranges::binary_search(findings.dereferenced, variable.address)) return std::nullopt;
  const auto [suffix, kind] = *match;
  const auto size = size_of(kind, kernel);
  if (size && variable.size > 0 && (variable.size < *size || variable.size > *size + max_padding))
    return std::nullopt;
  return Evidence{kind, "name", formatted("it ends in {}", suffix)};
}

bool holds_more_than(LockKind kind, const Symbol& variable, const Findings& findings,
                     const KernelView& kernel) {
  // Its size alone cannot tell, since that includes padding.
  const auto size = size_of(kind, kernel);
  constexpr std::size_t nearby = 256;  // Beyond a section's last symbol lies unnamed data.
  if (!size) return false;
  Address end = variable.address + std::min<std::size_t>(variable.size, *size + nearby);
  const auto unnamed = std::ranges::upper_bound(findings.unnamed, variable.address);
  if (unnamed != findings.unnamed.end()) end = std::min(end, *unnamed);
  return findings.mentions(variable.address + *size, end);
}

std::string describe_conflict(std::string_view lock, const std::vector<Evidence>& conflict) {
  std::vector<std::string> uses;
  uses.reserve(conflict.size());
  for (const Evidence& use : conflict) uses.push_back(formatted("{} ({})", to_string(use.kind), use.detail));
  return formatted("the evidence on {} conflicts: {}", lock, join(uses, ", "));
}

std::string warn_of_no_call_sites(const KernelView& kernel) {
  return formatted("only BTF and names tell the kinds of locks, since {}", kernel.why_no_scanner());
}

}  // namespace lockfilter::kallsyms
