#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <set>

#include "lockfilter/error.hpp"
#include "stalls/incidents/documents.hpp"
#include "stalls/incidents/saved.hpp"

namespace lockfilter::stalls::incidents {

/// Gathers reports from files and folders. What cannot be read is skipped, and told of.
class Collection {
 public:
  struct Result {
    std::vector<Saved> incidents;  ///< The earliest first, and each stall once.
    std::vector<Saved> others;     ///< Those of blame and why, as they came.
    std::vector<std::string> warnings;
    std::vector<struct stat> files;  ///< Those that were meant as reports.
  };

  /// `on_file` is called before each file is read.
  explicit Collection(std::function<void()> on_file = [] {}) : on_file_(std::move(on_file)) {}

  /// A file, or a folder and all below it. "-" is standard input.
  void add(const std::string& path);
  void add(const Source& source);

  /// Throws if something was skipped that may have had reports, and none was read.
  Result finish() &&;

 private:
  void add_folder(const std::filesystem::path& top);
  void add_file(const std::string& path, bool was_asked_for);
  void add_documents(const Source& source);
  void add_document(std::string_view json, const std::string& file);
  void skip(const std::string& name, const Error& error);

  std::function<void()> on_file_;
  Result result_;
  std::vector<Error> failures_;
  std::vector<std::string> other_files_;
  std::set<std::pair<dev_t, ino_t>> seen_;
};

}  // namespace lockfilter::stalls::incidents
