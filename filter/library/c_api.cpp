// lockfilter.h, on top of the C++ API.
#include <algorithm>
#include <cstring>
#include <deque>

#include "base/errors.hpp"
#include "lockfilter/lockfilter.h"
#include "lockfilter/lockfilter.hpp"

using lockfilter::Error;
using lockfilter::ErrorKind;
using lockfilter::formatted;
using lockfilter::usage_error;

struct lockfilter_error {
  Error error;
};

struct lockfilter_program {
  lockfilter::Program program;
};

struct lockfilter_filter {
  lockfilter::Filter filter;
  std::deque<std::string> warnings;  ///< Those handed out, which must not move.
};

struct lockfilter_attachment {
  lockfilter::Attachment attachment;
};

namespace {

/// For when there is no memory to make another.
lockfilter_error out_of_memory{{ErrorKind::failure, "out of memory"}};

lockfilter_error* current_error() noexcept {
  try {
    try {
      throw;
    } catch (const Error& error) {
      return new lockfilter_error{error};
    } catch (const std::exception& error) {
      return new lockfilter_error{{ErrorKind::failure, error.what()}};
    }
  } catch (...) {
    return &out_of_memory;
  }
}

template <class Action>
lockfilter_status attempt(lockfilter_error** out, const Action& action) noexcept {
  try {
    action();
    return LOCKFILTER_OK;
  } catch (...) {
    lockfilter_error* error = current_error();
    const lockfilter_status status = lockfilter_error_status(error);
    if (out) {
      *out = error;
    } else {
      lockfilter_error_free(error);
    }
    return status;
  }
}

template <class Handle, class Make>
Handle* create(lockfilter_error** error, const Make& make) {
  Handle* handle = nullptr;
  attempt(error, [&] { handle = new Handle{make()}; });
  return handle;
}

template <class T>
T& required(T* argument, std::string_view name) {
  if (!argument) throw usage_error(formatted("the argument '{}' is NULL", name));
  return *argument;
}

void check_size(std::size_t size) {
  constexpr std::size_t largest = 4096;
  if (size >= sizeof size && size <= largest) return;
  throw usage_error(formatted("a struct gives its size as {}", size), "set .size to its sizeof");
}

Error unknown_option() {
  return {ErrorKind::unsupported, "an option is set that lockfilter " LOCKFILTER_VERSION " does not know",
          "use a later release, and zero each struct before filling it in"};
}

/// The caller's struct may be of an earlier release, and shorter, or of a later one.
template <class Options>
Options read_options(const Options* given) {
  Options options{};
  if (!given) return options;
  check_size(given->size);
  const std::string_view bytes(reinterpret_cast<const char*>(given), given->size);
  if (bytes.find_first_not_of('\0', sizeof options) != std::string_view::npos) throw unknown_option();
  std::memcpy(&options, given, std::min(bytes.size(), sizeof options));
  return options;
}

}  // namespace

const char* lockfilter_version() { return LOCKFILTER_VERSION; }

lockfilter_status lockfilter_error_status(const lockfilter_error* error) {
  return error ? static_cast<lockfilter_status>(error->error.kind()) : LOCKFILTER_OK;
}

const char* lockfilter_error_message(const lockfilter_error* error) {
  return error ? error->error.what() : "";
}

const char* lockfilter_error_hint(const lockfilter_error* error) {
  return error ? error->error.hint().c_str() : "";
}

int lockfilter_error_span(const lockfilter_error* error, size_t* begin, size_t* end) {
  const auto span = error ? error->error.span() : std::nullopt;
  if (span && begin) *begin = span->begin;
  if (span && end) *end = span->end;
  return span ? 1 : 0;
}

void lockfilter_error_free(lockfilter_error* error) {
  if (error != &out_of_memory) delete error;
}

lockfilter_program* lockfilter_compile(const char* filter, const lockfilter_compile_options* options,
                                       lockfilter_error** error) {
  return create<lockfilter_program>(error, [&] {
    const char* system_map = read_options(options).system_map;
    return lockfilter::compile(&required(filter, "filter"),
                               lockfilter::Kernel::running(system_map ? system_map : ""));
  });
}

const char* lockfilter_program_warning(const lockfilter_program* program, size_t index) {
  return program && index < program->program.warnings().size() ? program->program.warnings()[index].c_str()
                                                               : nullptr;
}

void lockfilter_program_free(lockfilter_program* program) { delete program; }

lockfilter_filter* lockfilter_load(const lockfilter_program* program, lockfilter_error** error) {
  return create<lockfilter_filter>(error,
                                   [&] { return lockfilter::Filter(required(program, "program").program); });
}

const char* lockfilter_filter_warning(lockfilter_filter* filter, size_t index) {
  if (!filter) return nullptr;
  attempt(nullptr, [filter] {
    for (std::string& warning : filter->filter.warnings()) {
      if (std::ranges::count(filter->warnings, warning) == 0) filter->warnings.push_back(std::move(warning));
    }
  });
  return index < filter->warnings.size() ? filter->warnings[index].c_str() : nullptr;
}

void lockfilter_filter_free(lockfilter_filter* filter) { delete filter; }

lockfilter_status lockfilter_filter_counters(const lockfilter_filter* filter, lockfilter_counters* counters,
                                             lockfilter_error** error) {
  return attempt(error, [&] {
    const std::size_t size = required(counters, "counters").size;
    check_size(size);
    const auto [seen, kept, undecided, missed] = required(filter, "filter").filter.counters();
    const lockfilter_counters known{size, seen, kept, undecided, missed};
    std::memset(counters, 0, size);
    std::memcpy(counters, &known, std::min(size, sizeof known));
  });
}

lockfilter_attachment* lockfilter_attach(lockfilter_filter* filter, int perf_fd,
                                         const lockfilter_attach_options* options, lockfilter_error** error) {
  return create<lockfilter_attachment>(error, [&] {
    constexpr std::uint64_t known_flags = LOCKFILTER_ALLOW_UNFILTERED | LOCKFILTER_SHARED_TRACEPOINTS;
    const std::uint64_t flags = read_options(options).flags;
    if ((flags & ~known_flags) != 0) throw unknown_option();
    return required(filter, "filter")
        .filter.attach(perf_fd, {.allow_unfiltered = (flags & LOCKFILTER_ALLOW_UNFILTERED) != 0,
                                 .shared_tracepoints = (flags & LOCKFILTER_SHARED_TRACEPOINTS) != 0});
  });
}

lockfilter_status lockfilter_attachment_add(lockfilter_attachment* attachment, int perf_fd,
                                            lockfilter_error** error) {
  return attempt(error, [&] { required(attachment, "attachment").attachment.add(perf_fd); });
}

void lockfilter_attachment_free(lockfilter_attachment* attachment) { delete attachment; }
