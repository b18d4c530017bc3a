#include "profile/record/stack_copies.hpp"

#include <bit>
#include <cstring>

#include "arch/user_code.hpp"
#include "profile/perfdata/bytes.hpp"

namespace lockfilter::record {
namespace {

using arch::perf_registers;

constexpr std::uint64_t register_mask = [] {
  std::uint64_t mask = 1ULL << arch::perf_mode_register;
  for (const int number : perf_registers) mask |= 1ULL << number;
  return mask;
}();

/// A sample has those of the mask, in order.
std::uint64_t register_in(std::string_view registers, int number) {
  std::uint64_t value = 0;
  std::memcpy(&value, &registers[std::popcount(register_mask & ((1ULL << number) - 1)) * sizeof value],
              sizeof value);
  return value;
}

}  // namespace

void ask_for_stack_copies(perf_event_attr& attr, std::uint32_t size) {
  attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  attr.sample_regs_user = register_mask;
  attr.sample_stack_user = size;
}

// The record ends with the size of the room, the room, and how much of it is used.
std::string_view without_unused_room(std::string_view record, const perfdata::Sample& sample,
                                     std::string& storage) {
  if (sample.user_stack.data() == nullptr) return record;
  const std::uint64_t used = sample.user_stack.size() / 8 * 8;
  storage.assign(record.data(), sample.user_stack.data() - sizeof used);
  perfdata::append(storage, used);
  if (used > 0) perfdata::append(storage.append(sample.user_stack, 0, used), used);
  perfdata::overwrite(storage, offsetof(perf_event_header, size), static_cast<std::uint16_t>(storage.size()));
  return storage;
}

std::optional<unwind::Snapshot> snapshot_of(const perfdata::Sample& sample) {
  const std::string_view registers = sample.user_registers;
  if (registers.size() != std::popcount(register_mask) * sizeof(std::uint64_t)) return std::nullopt;
  // Threads that the kernel starts within a process, such as io_uring's, have no user code.
  if (register_in(registers, perf_registers[arch::program_counter]) == 0) return std::nullopt;
  if (arch::is_32_bit_sample(register_in(registers, arch::perf_mode_register))) return std::nullopt;
  unwind::Snapshot snapshot{.stack = sample.user_stack};
  for (std::size_t i = 0; i < perf_registers.size(); ++i)
    snapshot.registers[i] = register_in(registers, perf_registers[i]);
  return snapshot;
}

}  // namespace lockfilter::record
