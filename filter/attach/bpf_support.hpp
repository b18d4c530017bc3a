// Small helpers around libbpf.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "lockfilter/error.hpp"

struct bpf_link;
struct bpf_object;
struct bpf_program;

namespace lockfilter {

/// Owns one of bpftool's skeletons.
template <class Skeleton>
struct SkeletonDeleter {
  void operator()(Skeleton* skeleton) const { Skeleton::destroy(skeleton); }
};
template <class Skeleton>
using SkeletonPtr = std::unique_ptr<Skeleton, SkeletonDeleter<Skeleton>>;

struct LinkDeleter {
  void operator()(bpf_link* link) const;
};
using LinkPtr = std::unique_ptr<bpf_link, LinkDeleter>;

/// Explains a failure to load BPF by what this process and this kernel lack. `code` is an errno value.
Error load_error(int code, std::string_view what);

template <class Skeleton>
SkeletonPtr<Skeleton> open_skeleton(std::string_view what) {
  SkeletonPtr<Skeleton> skeleton{Skeleton::open()};
  if (!skeleton) throw load_error(errno, what);
  return skeleton;
}

void prepare_to_load(const bpf_object* object, std::string_view what);

template <class Skeleton>
void load_skeleton(Skeleton& skeleton, std::string_view what) {
  prepare_to_load(skeleton.obj, what);
  if (const int error = Skeleton::load(&skeleton)) throw load_error(-error, what);
}

/// Runs a raw_tp program once, here or on `cpu`. Nothing if it could not be run.
std::optional<std::uint32_t> run_by_hand(const bpf_program* program,
                                         std::initializer_list<std::uint64_t> arguments = {},
                                         std::optional<unsigned> cpu = {});

/// All that an iterator program writes in one pass.
std::string run_iterator(const bpf_program* program);

/// How often the kernel skipped a program because it was already running on the CPU.
std::uint64_t recursion_misses(const bpf_program* program);
std::uint64_t recursion_misses(int program_fd);

}  // namespace lockfilter
