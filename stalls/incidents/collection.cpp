#include "stalls/incidents/collection.hpp"

#include <deque>

#include "base/errors.hpp"
#include "base/file.hpp"
#include "stalls/incidents/duplicates.hpp"
#include "stalls/output/chain_text.hpp"
#include "stalls/output/json.hpp"

namespace lockfilter::stalls::incidents {

namespace fs = std::filesystem;

void Collection::skip(const std::string& name, const Error& error) {
  failures_.emplace_back(error.kind(), formatted("{}: {}", name, error.what()), error.hint());
}

void Collection::add(const std::string& path) {
  std::error_code unknown;
  if (path == "-") {
    add(Source::peek(STDIN_FILENO, "standard input"));
  } else if (fs::is_directory(path, unknown)) {
    add_folder(path);
  } else {
    add_file(path, true);
  }
}

void Collection::add(const Source& source) {
  struct stat status {};
  if (::fstat(source.fd, &status) != 0) throw errno_error("cannot read {}", source.name);
  result_.files.push_back(status);
  const std::size_t before = result_.incidents.size();
  try {
    add_documents(source);
  } catch (const Error& error) {
    skip(source.name, error);
  }
  if (result_.incidents.size() == before + 1 && S_ISREG(status.st_mode) && source.fd != STDIN_FILENO)
    result_.incidents.back().is_whole_file = true;
}

void Collection::add_document(std::string_view json, const std::string& file) {
  Saved saved{from_json(json), file};
  if (saved.command != Report::Command::watch) return result_.others.push_back(std::move(saved));
  const std::optional<WallTime> started = parse_rfc_3339(saved.incident.started);
  if (!started) throw usage_error("it is damaged: its start is not a time");
  saved.started_at = *started;
  for (std::string& warning : std::exchange(saved.warnings, {})) add_once(saved.warnings, std::move(warning));
  result_.incidents.push_back(std::move(saved));
}

void Collection::add_documents(const Source& source) {
  constexpr std::size_t max_failures = 10;
  std::size_t number = 0, failures = 0;
  for_each_document(source.read_json(), [&](std::string_view document) {
    ++number;
    try {
      add_document(document, source.name);
    } catch (const Error& error) {
      skip(number == 1 ? source.name : formatted("{}, document {}", source.name, number), error);
      if (++failures == max_failures)
        throw usage_error(formatted("the rest of it, after {} bad documents", failures));
    }
  });
}

void Collection::add_file(const std::string& path, bool was_asked_for) {
  on_file_();
  try {
    const Fd file = open_for_reading(path);
    const Source source = Source::peek(file.get(), path);
    if (was_asked_for || source.is_meant_as_reports()) {
      add(source);
    } else {
      other_files_.push_back(path);
    }
  } catch (const Error& error) {
    failures_.push_back(error);
  }
}

void Collection::add_folder(const fs::path& top) {
  for (std::deque<fs::path> paths{top}; !paths.empty(); paths.pop_front()) {
    const fs::path& path = paths.front();
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0) {
      failures_.push_back(errno_error("cannot open {}", path.native()));
      continue;
    }
    // Links can lead to one place twice, or round in a loop.
    if (!seen_.emplace(status.st_dev, status.st_ino).second) continue;
    if (!S_ISDIR(status.st_mode)) {
      // Watch's drafts are hidden, and its metrics may be beside its incidents.
      if (path.filename().native().starts_with('.') || path.extension() == ".prom") continue;
      if (S_ISREG(status.st_mode)) {
        add_file(path, false);
      } else {
        other_files_.push_back(path);
      }
      continue;
    }
    std::set<fs::path> entries;
    std::error_code failure;
    for (fs::directory_iterator entry(path, failure), end; entry != end; entry.increment(failure))
      entries.insert(entry->path());
    paths.insert(paths.end(), entries.begin(), entries.end());
    if (failure) {
      failures_.push_back(system_error(failure.value(), formatted("cannot list {}", path.native()),
                                       "incidents are for their owner's eyes, so try sudo"));
    }
  }
}

Collection::Result Collection::finish() && {
  if (result_.incidents.empty() && result_.others.empty() && !failures_.empty()) {
    const Error& first = failures_.front();
    const std::size_t more = failures_.size() - 1;
    throw Error(
        first.kind(),
        formatted("{}{}", first.what(), more > 0 ? formatted("; and {} more could not be read", more) : ""),
        first.hint());
  }
  for (const Error& failure : failures_) result_.warnings.push_back(formatted("skipped: {}", failure.what()));
  if (!other_files_.empty()) {
    result_.warnings.push_back(formatted("skipped {} with neither JSON nor gzip: {}",
                                         plural(other_files_.size(), "file"), first_few(other_files_, ", ")));
  }
  result_.incidents = without_duplicates(std::move(result_.incidents));
  return std::move(result_);
}

}  // namespace lockfilter::stalls::incidents
