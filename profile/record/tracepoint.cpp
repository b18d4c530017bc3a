#include "profile/record/tracepoint.hpp"

#include <traceevent/event-parse.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <memory>

#include "base/errors.hpp"
#include "base/file.hpp"
#include "base/suggest.hpp"

namespace lockfilter::record {
namespace {

std::string events_folder() {
  if (try_open("/sys/kernel/tracing/events")) return "/sys/kernel/tracing/events";
  const int code = errno;
  if (try_open("/sys/kernel/debug/tracing/events")) return "/sys/kernel/debug/tracing/events";
  if (code == EACCES) {
    throw system_error(code, "cannot read /sys/kernel/tracing", "it takes root or CAP_DAC_READ_SEARCH");
  }
  throw unsupported_error("tracepoints are listed in tracefs, which is not mounted",
                          "mount -t tracefs none /sys/kernel/tracing");
}

/// Throws unless `folder` has a subfolder `name`.
void require_folder(const std::string& folder, std::string_view name, const std::string& complaint) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.is_directory()) names.push_back(entry.path().filename());
  }
  if (std::ranges::find(names, name) != names.end()) return;
  throw usage_error(complaint, did_you_mean(name, {names.begin(), names.end()}, "see " + folder));
}

Tracepoint::Field field_of(const tep_format_field& field) {
  const bool is_array = (field.flags & TEP_FIELD_IS_ARRAY) != 0;
  const bool is_text = is_array && std::string_view(field.type).find("char") != std::string_view::npos;
  const bool is_number =
      !is_array && field.size <= 8 && std::has_single_bit(static_cast<unsigned>(field.size));
  const lf_trace_field layout{.offset = static_cast<__u16>(field.offset),
                              .size = static_cast<__u8>(field.size),
                              .is_signed = is_number && (field.flags & TEP_FIELD_IS_SIGNED) != 0,
                              .is_text = is_text,
                              .is_dynamic = (field.flags & TEP_FIELD_IS_DYNAMIC) != 0,
                              .is_relative = (field.flags & TEP_FIELD_IS_RELATIVE) != 0};
  return {layout, field.name, is_number || is_text};
}

/// In 7.3, a system call's tracepoint has copies of the user memory that its arguments point to, such as
/// __filename_val. This takes one out of a format, and has it print as empty text.
void remove_field(std::string& format, const std::string& name) {
  const std::size_t at = format.find(formatted(" {};", name));
  const std::size_t line = format.rfind('\n', at);
  format.erase(line, format.find('\n', at) - line);
  for (const std::string& use :
       {formatted("__get_str({})", name), formatted("__print_dynamic_array({}, 1)", name)}) {
    if (const std::size_t found = format.find(use); found != std::string::npos)
      format.replace(found, use.size(), "\"\"");
  }
}

}  // namespace

const Tracepoint::Field* Tracepoint::field(std::string_view name) const {
  const auto found = std::ranges::find(fields, name, &Field::name);
  return found == fields.end() ? nullptr : &*found;
}

Tracepoint find_tracepoint(std::string_view system, std::string_view name) {
  const std::string folder = events_folder();
  const std::string complaint = formatted("this kernel has no tracepoint {}:{}", system, name);
  require_folder(folder, system, complaint);
  require_folder(formatted("{}/{}", folder, system), name, complaint);

  Tracepoint tracepoint{.format = read_file(formatted("{}/{}/{}/format", folder, system, name))};
  const std::unique_ptr<tep_handle, void (*)(tep_handle*)> parser(tep_alloc(), tep_free);
  tep_set_loglevel(TEP_LOG_NONE);
  // It fails on many a "print fmt", but has the fields by then.
  tep_parse_event(parser.get(), tracepoint.format.data(), tracepoint.format.size(), "");
  const tep_event* event = tep_get_first_event(parser.get());
  if (event == nullptr)
    throw Error(ErrorKind::failure, formatted("cannot parse the format of {}:{}", system, name));

  tracepoint.id = event->id;
  tracepoint.is_on_syscall = system == "syscalls";
  for (const tep_format_field* field = event->format.fields; field != nullptr; field = field->next) {
    if (tracepoint.is_on_syscall && (field->flags & TEP_FIELD_IS_DYNAMIC) != 0) {
      remove_field(tracepoint.format, tracepoint.late_fields.emplace_back(field->name));
      continue;
    }
    tracepoint.fields.push_back(field_of(*field));
    tracepoint.fixed_size = std::max<std::size_t>(tracepoint.fixed_size, field->offset + field->size);
  }
  return tracepoint;
}

}  // namespace lockfilter::record
