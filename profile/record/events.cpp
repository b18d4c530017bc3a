#include "profile/record/events.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "base/errors.hpp"
#include "base/file.hpp"
#include "base/perf_event_open.hpp"
#include "base/suggest.hpp"
#include "base/vectors.hpp"

namespace lockfilter::record {
namespace {

constexpr std::uint64_t usual_frequency = 4000, nanoseconds_a_second = 1'000'000'000;
/// The kernel's timer goes no faster, whatever period it reports.
constexpr std::uint64_t shortest_clock_period = 10'000;

struct NamedEvent {
  std::string_view name;
  perf_type_id type;
  std::uint64_t config;
};

constexpr NamedEvent named_events[] = {
    {"cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK},
    {"task-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK},
    {"page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
    {"faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
    {"minor-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN},
    {"major-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ},
    {"context-switches", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES},
    {"cs", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES},
    {"cpu-migrations", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS},
    {"migrations", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS},
    {"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    {"cpu-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    {"ref-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES},
    {"bus-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BUS_CYCLES},
    {"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
    {"cache-references", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES},
    {"cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
    {"branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS},
    {"branch-instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS},
    {"branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES},
    {"stalled-cycles-frontend", PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_FRONTEND},
    {"stalled-cycles-backend", PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_BACKEND},
};

bool has_two_kinds_of_core() { return ::access("/sys/bus/event_source/devices/cpu_atom", F_OK) == 0; }

bool can_sample_cycles() {
  const perf_event_attr attr{.type = PERF_TYPE_HARDWARE,
                             .config = PERF_COUNT_HW_CPU_CYCLES,
                             .sample_period = 1'000'000,
                             .disabled = 1};
  return !has_two_kinds_of_core() && perf_event_open(attr, 0, -1);
}

/// Only for samples that no run clock can weigh. If they cannot be counted now, a guess.
std::uint32_t measure_cycles_in_a_ms(std::uint64_t config) {
  constexpr std::uint32_t guess = 3'000'000;
  const Fd counter = perf_event_open(
      {.type = PERF_TYPE_HARDWARE, .config = config, .read_format = PERF_FORMAT_TOTAL_TIME_RUNNING}, 0, -1);
  struct {
    std::uint64_t cycles, running_ns;
  } counted{};
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds{2};
  while (::read(counter.get(), &counted, sizeof counted) > 0 && std::chrono::steady_clock::now() < end) {
  }
  const std::uint64_t measured =
      counted.running_ns == 0 ? 0 : counted.cycles * 1'000'000 / counted.running_ns;
  return measured == 0 ? guess : measured;
}

void apply_modifiers(Event& event, std::string_view letters) {
  const std::size_t precision = std::ranges::count(letters, 'p');
  if (letters.find_first_not_of("ukp") != std::string_view::npos || precision > 3) {
    throw usage_error(formatted("unknown modifier in '{}'", event.name), "use u, k, p, pp or ppp");
  }
  const bool user = letters.find('u') != std::string_view::npos,
             kernel = letters.find('k') != std::string_view::npos;
  event.attr.exclude_kernel = user && !kernel;
  event.attr.exclude_user = kernel && !user;
  event.attr.precise_ip = precision;
}

Event find_event(std::string_view text) {
  const std::string_view name = text.substr(0, text.find(':'));
  const std::string_view suffix = text.substr(std::min(name.size() + 1, text.size()));
  const auto raw_code = name.starts_with('r') ? parse_unsigned(name.substr(1), 16) : std::nullopt;
  const auto* named = std::ranges::find(named_events, name, &NamedEvent::name);

  Event event{std::string(text)};
  if (named != std::end(named_events) || raw_code) {
    event.attr.type = raw_code ? PERF_TYPE_RAW : named->type;
    event.attr.config = raw_code ? *raw_code : named->config;
    apply_modifiers(event, suffix);
  } else if (!suffix.empty()) {
    event.tracepoint = find_tracepoint(name, suffix);
    event.attr.type = PERF_TYPE_TRACEPOINT;
    event.attr.config = event.tracepoint->id;
  } else {
    const std::vector<std::string> names = event_names();
    throw usage_error(formatted("unknown event '{}'", text),
                      did_you_mean(text, {names.begin(), names.end()},
                                   "name one such as cpu-clock, cycles, r01c2 or kmem:mm_page_alloc"));
  }
  return event;
}

/// The kernel lowers its limit by itself when sampling takes too long.
std::uint64_t allowed_frequency(std::optional<std::uint64_t> wanted, std::vector<std::string>& warnings) {
  const std::string setting = try_read_file("/proc/sys/kernel/perf_event_max_sample_rate").value_or("");
  const std::uint64_t limit = parse_unsigned(trim(setting)).value_or(usual_frequency);
  if (wanted > limit) {
    warnings.push_back(formatted("sampling at {} Hz, the limit in kernel.perf_event_max_sample_rate", limit));
  }
  return std::min(wanted.value_or(usual_frequency), limit);
}

void set_rate(Event& event, Rate rate, std::uint64_t frequency) {
  perf_event_attr& attr = event.attr;
  const bool is_software = attr.type == PERF_TYPE_SOFTWARE;
  if (is_software && (attr.config == PERF_COUNT_SW_CPU_CLOCK || attr.config == PERF_COUNT_SW_TASK_CLOCK)) {
    attr.sample_period =
        std::max(rate.period.value_or(nanoseconds_a_second / frequency), shortest_clock_period);
    event.nanoseconds = attr.sample_period;
  } else if (rate.period || event.tracepoint || is_software) {
    attr.sample_period = rate.period.value_or(1);
  } else {
    attr.freq = 1;
    attr.sample_freq = frequency;
    const bool counts_cycles =
        attr.config == PERF_COUNT_HW_CPU_CYCLES || attr.config == PERF_COUNT_HW_REF_CPU_CYCLES;
    if (attr.type == PERF_TYPE_HARDWARE && counts_cycles) {
      event.nanoseconds = nanoseconds_a_second / frequency;
      event.cycles_in_a_ms = measure_cycles_in_a_ms(attr.config);
    }
  }
}

}  // namespace

std::vector<std::string> event_names() { return transformed<std::string>(named_events, &NamedEvent::name); }

std::vector<Event> parse_events(const std::vector<std::string>& names, Rate rate,
                                std::vector<std::string>& warnings) {
  std::vector<Event> events;
  for (const std::string& name : names) {
    if (std::ranges::count(names, name) > 1)
      throw usage_error(formatted("the event {} is given twice", name));
    events.push_back(find_event(name));
  }
  if (events.empty()) events.push_back(find_event(can_sample_cycles() ? "cycles" : "cpu-clock"));

  const std::uint64_t frequency = allowed_frequency(rate.frequency, warnings);
  for (Event& event : events) {
    set_rate(event, rate, frequency);
    if (!event.tracepoint && event.attr.type != PERF_TYPE_SOFTWARE && has_two_kinds_of_core()) {
      warnings.push_back(event.name + " is counted on this machine's performance cores only");
    }
  }
  return events;
}

}  // namespace lockfilter::record
