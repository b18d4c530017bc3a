// Small helpers around libbpf.
#pragma once

#include <linux/bpf.h>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.hpp"
#include "kallsyms/types.hpp"
#include "lockfilter/error.hpp"

struct bpf_link;
struct bpf_object;
struct bpf_object_open_opts;
struct bpf_program;

namespace lockfilter {

/// Owns one of bpftool's skeletons.
template <class Skeleton>
struct SkeletonDeleter {
  void operator()(Skeleton* skeleton) const { Skeleton::destroy(skeleton); }

  Fd relocation_types;  ///< Open until the skeleton is loaded.
};
template <class Skeleton>
using SkeletonPtr = std::unique_ptr<Skeleton, SkeletonDeleter<Skeleton>>;

struct LinkDeleter {
  void operator()(bpf_link* link) const;
};
using LinkPtr = std::unique_ptr<bpf_link, LinkDeleter>;

/// Explains a failure to load BPF by what this process and this kernel lack. `code` is an errno value.
Error load_error(int code, std::string_view what);

using OpenObject = std::function<bpf_object*(const bpf_object_open_opts*)>;
/// Returns the file from which libbpf will read the kernel's types.
Fd open_object(const OpenObject& open, const kallsyms::Types* types, std::string_view what);

/// It loads sooner with the running kernel's `types`.
template <class Skeleton>
SkeletonPtr<Skeleton> open_skeleton(std::string_view what, const kallsyms::Types* types = nullptr) {
  SkeletonPtr<Skeleton> skeleton;
  const auto open = [&](const bpf_object_open_opts* options) {
    skeleton.reset(Skeleton::open(options));
    return skeleton ? skeleton->obj : nullptr;
  };
  skeleton.get_deleter().relocation_types = open_object(open, types, what);
  return skeleton;
}

unsigned possible_cpus();

/// Makes a map with keys of 32 bits, and at least one entry.
Fd create_map(bpf_map_type type, const char* name, std::size_t value_size, std::size_t entries,
              unsigned flags = 0);

template <class Value>
Fd create_array(const char* name, std::size_t entries, unsigned flags = 0) {
  return create_map(BPF_MAP_TYPE_ARRAY, name, sizeof(Value), entries, flags);
}

void store_bytes(int map_fd, std::uint32_t key, const void* value);

template <class Value>
void store(int map_fd, std::uint32_t key, const Value& value) {
  store_bytes(map_fd, key, &value);
}

// For an object that is yet to be loaded. A map that it does not have is passed over.
void set_constant_bytes(bpf_object* object, const char* section, const void* bytes, std::size_t size);
void share_maps(bpf_object* object, std::initializer_list<std::pair<const char*, const Fd&>> maps);

template <class Value>
void set_constants(bpf_object* object, const char* section, const Value& value) {
  set_constant_bytes(object, section, &value, sizeof value);
}

void prepare_to_load(const bpf_object* object, std::string_view what);

template <class Skeleton>
void load_skeleton(SkeletonPtr<Skeleton>& skeleton, std::string_view what) {
  prepare_to_load(skeleton->obj, what);
  if (const int error = Skeleton::load(skeleton.get())) throw load_error(-error, what);
  skeleton.get_deleter().relocation_types.reset();
}

/// Zeroes every array of a loaded object, and its variables. None of its programs may be running.
void clear_arrays(const bpf_object* object);

/// To what its section names.
LinkPtr attach_hook(const bpf_program* program);

/// Runs a raw_tp program once, here or on `cpu`. Nothing if it could not be run.
std::optional<std::uint32_t> run_by_hand(const bpf_program* program,
                                         std::initializer_list<std::uint64_t> arguments = {},
                                         std::optional<unsigned> cpu = {});

/// Makes one pass with an iterator program, and hands over what that writes, piece by piece.
void run_iterator(const bpf_program* program, const std::function<void(std::string_view)>& take = {});

/// `meanwhile` is called between two pieces.
template <class Record>
std::vector<Record> records_from(const bpf_program* iterator, const std::function<void()>& meanwhile = {}) {
  std::vector<Record> records;
  std::size_t size = 0;
  run_iterator(iterator, [&](std::string_view piece) {
    records.resize((size + piece.size() + sizeof(Record) - 1) / sizeof(Record));
    size += piece.copy(reinterpret_cast<char*>(records.data()) + size, piece.size());
    if (meanwhile) meanwhile();
  });
  return records;
}

/// How often the kernel skipped a program because it was already running on the CPU.
std::uint64_t recursion_misses(const bpf_program* program);
std::uint64_t recursion_misses(int program_fd);

}  // namespace lockfilter
