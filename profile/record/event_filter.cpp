#include "profile/record/event_filter.hpp"

#include <algorithm>
#include <ctime>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "filter/compile/compiler.hpp"
#include "filter/compile/event_check.hpp"
#include "filter/compile/internals.hpp"

namespace lockfilter::record {
namespace {

grammar::FieldType type_of(const Tracepoint::Field& field) {
  if (field.is_text) return grammar::FieldType::text;
  return field.is_signed ? grammar::FieldType::signed_number : grammar::FieldType::number;
}

void refuse_late_fields(const Plan& plan, const Tracepoint& tracepoint) {
  for (const Predicate& predicate : plan.predicates) {
    if (!predicate.field || std::ranges::count(tracepoint.late_fields, predicate.field->name) == 0) continue;
    throw unsupported_error(
        formatted("the kernel copies {} from the task only after BPF has run", predicate.field->name),
        "the system call's own arguments work; perf record --filter can test this one", predicate.span);
  }
}

std::uint64_t sample_type_for(const Plan& plan) {
  std::uint64_t type = 0;
  for (const Predicate& predicate : plan.predicates) {
    if (!predicate.field) continue;
    const std::uint64_t choices = predicate.field->sample_types;
    type |= choices & -choices;
  }
  // An event has one or the other, and the second has all that the first has.
  return (type & PERF_SAMPLE_WEIGHT_STRUCT) != 0 ? type & ~std::uint64_t{PERF_SAMPLE_WEIGHT} : type;
}

/// The kernel gives a precise event's program the address of the sampled instruction, but the other registers
/// of the interrupt that followed. No stack can be unwound from that mixture.
void drop_precision_for_stacks(Event& event) {
  if (event.attr.precise_ip != 0 && needs_precision(event.attr)) {
    throw usage_error(
        formatted("the stacks of {} would be of a later instruction than its samples", event.name),
        "leave out -g or :p, or use lockfilter run with perf record -g");
  }
  event.attr.precise_ip = 0;
}

}  // namespace

std::vector<grammar::Field> shared_fields(const std::vector<Event>& events) {
  std::vector<grammar::Field> fields;
  if (events.empty() || !events.front().tracepoint) return fields;
  const auto& first = events.front().tracepoint;
  for (const Tracepoint::Field& field : first->fields) {
    const auto has_it = [&field](const Event& event) {
      const Tracepoint::Field* same = event.tracepoint ? event.tracepoint->field(field.name) : nullptr;
      return same != nullptr && same->is_testable && type_of(*same) == type_of(field);
    };
    if (field.is_testable && std::ranges::all_of(events, has_it)) {
      fields.push_back({field.name, "the tracepoint's own", type_of(field)});
    }
  }
  // Known, so that the refusal can say why.
  for (const std::string& name : first->late_fields) fields.push_back({name, "", grammar::FieldType::text});
  return fields;
}

Program compile_for_events(const std::string& expression, const Kernel& kernel, std::vector<Event>& events,
                           RecorderNeeds needs, std::vector<std::string>& warnings) {
  Program program = compile(expression, kernel, shared_fields(events), needs);
  const Plan& plan = *Internals::plan(program);
  warnings.insert(warnings.end(), plan.warnings.begin(), plan.warnings.end());
  for (Event& event : events) {
    if (event.tracepoint) refuse_late_fields(plan, *event.tracepoint);
    event.attr.sample_type = sample_type_for(plan);
    event.attr.use_clockid = 1;
    event.attr.clockid = CLOCK_MONOTONIC;
    const perf_event_attr asked = event.attr;
    if (needs.stacks) drop_precision_for_stacks(event);
    event.attr = fitted_to_filter(plan, event.attr);
    if (auto warning = warn_of_lost_precision(asked, event.attr)) add_once(warnings, std::move(*warning));
    for (std::string& warning : check_event(plan, event.attr, event.tracepoint.has_value()))
      add_once(warnings, std::move(warning));
  }
  return program;
}

}  // namespace lockfilter::record
