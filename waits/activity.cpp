#include "waits/activity.hpp"

namespace lockfilter::waits {
namespace {

std::string object_of(const Activity& activity, const Trace& trace) {
  const CauseObjects& objects = trace.objects;
  if (activity.cause == Cause::cgroup_reclaim) return objects.reclaimed_cgroup;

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

}  // namespace

std::string function_at(Address address, KernelFacts& kernel) {
  const std::string name = kernel.function_at(address);
  return name.empty() ? "[unknown]" : printable(name);
}

std::vector<std::string_view> Activity::functions() const {
  std::vector<std::string_view> names;
  names.reserve(stack.size());
  for (const Frame& frame : stack) names.push_back(frame.function);
  return names;
}

std::string Activity::key() const {
  return concat(operation.text(), '\0', name_of(cause), '\0', cause_object, '\0', join(functions(), "\n"),
                '\0', join(user_stack, "\n"));
}

Activity explain(State state, const Stack& stack, KernelFacts& kernel) {
  static const Trace none;
  const Trace& trace = stack ? *stack : none;
  Activity activity{.user_stack = kernel.user_stack(trace.user_stack),
                    .user_function = kernel.user_function(trace.user_stack),
                    .words = trace.activity};
  for (const Address frame : trace.frames) activity.stack.push_back({frame, function_at(frame, kernel)});
  activity.operation = report::operation_of(trace.activity, activity.functions());
  activity.cause = report::cause_of(state, trace.activity, activity.functions());
  activity.cause_object = object_of(activity, trace);
  return activity;
}

}  // namespace lockfilter::waits
