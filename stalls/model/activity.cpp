#include "stalls/model/activity.hpp"

#include <algorithm>

#include "base/vectors.hpp"
#include "stalls/model/user_waits.hpp"

namespace lockfilter::stalls {
namespace {

std::string object_of(const Activity& activity, const Trace& trace) {
  const CauseObjects& objects = trace.objects;
  // A fault is on another file than the one that the system call works on.
  if (report::is_in_page_fault(activity.functions()) ||
      (!trace.objects_are_of_path && !report::works_on_descriptor(activity.operation.name)))
    return {};
  switch (activity.cause) {
    case Cause::disk:
    case Cause::journal:
    case Cause::dirty_throttle: return objects.device;
    case Cause::frozen:
    case Cause::fuse: return objects.mount;
    case Cause::network: return objects.peer.empty() && objects.device.empty() ? objects.mount : objects.peer;
    default: return {};
  }
}

bool is_tracer(std::string_view function) {
  return (function.starts_with("bpf_prog_") && function.find("_lf_") != std::string_view::npos) ||
         function.starts_with("bpf_trace_run") || function.starts_with("__bpf_trace_") ||
         function.starts_with("__traceiter_") || function.ends_with("_unlock_traced");
}

/// The io.max behind a wait for a disk, if its cgroup has requests queued in the same direction and for that
/// disk.
const Limit* io_max_behind(const Activity& activity, const CauseObjects& objects) {
  const Limit* limit = objects.reads.file.empty() ? &objects.writes : &objects.reads;
  for (const Frame& frame : activity.stack) {
    const auto has = [&](const char* part) { return frame.function.find(part) != std::string::npos; };
    const bool reads = (has("read") && !has("thread")) || has("filemap_fault"),
               writes = has("write") || has("sync");
    if (reads == writes) continue;
    limit = reads ? &objects.reads : &objects.writes;
    break;
  }
  return limit->may_apply_to(activity.cause_object) ? limit : nullptr;
}

void add_limit(Activity& activity, const CauseObjects& objects) {
  const Cause cause = activity.cause;
  if (cause == Cause::cpu_quota) activity.set_cause(cause, objects.cpu);
  if (cause == Cause::cgroup_reclaim) activity.set_cause(cause, objects.memory);
  if (cause == Cause::io_limit) {
    const bool is_latency = activity.passes_through({"iolatency"}) ||
                            (!activity.passes_through({"ioc_rqos"}) && !objects.io_latency.file.empty());
    activity.set_cause(cause, is_latency ? objects.io_latency : objects.io_cost);
  }
  const bool waits_for_io =
      cause == Cause::disk || (cause == Cause::page_fault && (activity.words.flags & LF_IN_IOWAIT) != 0);
  if (const Limit* limit = waits_for_io ? io_max_behind(activity, objects) : nullptr)
    activity.set_cause(Cause::io_limit, *limit);
}

}  // namespace

void Activity::set_cause(Cause throttled_by, const Limit& by_limit) {
  cause = throttled_by;
  cause_object = by_limit.cgroup;
  limit = by_limit;
}

std::string function_at(Address address, KernelFacts& kernel) {
  const std::string name = kernel.function_at(address);
  return name.empty() ? "[unknown]" : printable(name);
}

std::vector<std::string_view> Activity::functions() const {
  return transformed<std::string_view>(stack, &Frame::function);
}

bool Activity::passes_through(std::initializer_list<std::string_view> parts) const {
  return std::ranges::any_of(stack, [&](const Frame& frame) { return has_any_of(frame.function, parts); });
}

bool Activity::sleeps_in(std::initializer_list<std::string_view> parts) const {
  const auto innermost = std::ranges::find_if_not(stack, report::is_scheduler, &Frame::function);
  return innermost != stack.end() && has_any_of(innermost->function, parts);
}

std::string Activity::key() const {
  return formatted("{}{}{}{}{}{}{}{}{}", operation.text(), '\0', name_of(cause), '\0', cause_object, '\0',
                   join(functions(), "\n"), '\0', join(user_stack, "\n"));
}

Activity explain(State state, const Stack& stack, KernelFacts& kernel) {
  static const Trace none;
  const Trace& trace = stack ? *stack : none;
  Activity activity{.user_stack = kernel.user_stack(trace.user_stack),
                    .user_function = kernel.user_function(trace.user_stack),
                    .words = trace.activity};
  for (const Address frame : trace.frames) activity.stack.push_back({frame, function_at(frame, kernel)});
  // A stack that a tracepoint has taken starts in our own program.
  activity.stack.erase(activity.stack.begin(),
                       std::ranges::find_if_not(activity.stack, is_tracer, &Frame::function));
  activity.operation = report::operation_of(trace.activity, activity.functions());
  if (trace.objects.net_namespace != 0)
    activity.operation.detail = formatted("net:[{}]", trace.objects.net_namespace);
  activity.cause = report::cause_of(state, trace.activity, activity.functions());
  activity.cause_object = object_of(activity, trace);
  add_limit(activity, trace.objects);
  return activity;
}

}  // namespace lockfilter::stalls
