// What user space knows about x86-64. arch/kernel.hpp and arch/user_code.hpp say what each name is for.
#pragma once

#include <linux/types.h>

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace lockfilter::arch::x86 {

inline constexpr std::string_view direct_map_base = "page_offset_base", vmemmap_base = "vmemmap_base";
inline constexpr std::string_view preempt_count = "__preempt_count", per_cpu_offset = "this_cpu_off",
                                  hot_variables = "pcpu_hot";
inline constexpr std::array<std::string_view, 2> return_thunks{"__x86_return_thunk", "srso_safe_ret"};
inline constexpr int words_saved_below_return_address = 6, words_saved_above_return_address = 0;
inline constexpr bool pmu_interrupt_is_nmi = true;

/// So it is if the kernel takes itself for a guest.
inline bool may_not_queue_spinners() {
  constexpr unsigned hypervisor_bit = 1U << 31;
  unsigned features = hypervisor_bit;
#ifdef __x86_64__
  unsigned unused = 0;
  __get_cpuid(1, &unused, &unused, &features, &unused);
#endif
  return (features & hypervisor_bit) != 0;
}

inline constexpr std::uint8_t frame_pointer = 6, stack_pointer = 7, program_counter = 16, register_count = 17;
inline constexpr std::uint8_t return_address = program_counter;

/// ax, dx, cx, bx, si, di, bp, sp, r8 to r15, and ip.
inline constexpr std::array<int, register_count> perf_registers{0,  3,  2,  1,  4,  5,  6,  7, 16,
                                                                17, 18, 19, 20, 21, 22, 23, 8};
inline constexpr std::array<int, register_count> saved_registers{10, 12, 11, 5, 13, 14, 4, 19, 9,
                                                                 8,  7,  6,  3, 2,  1,  0, 16};
inline constexpr std::array<int, 4> saved_arguments{14, 13, 12, 7};
inline constexpr int saved_function_argument = 14;

/// Both are cs.
inline constexpr int saved_mode_register = 17, perf_mode_register = 10;
constexpr bool is_32_bit_mode(std::uint64_t value) { return static_cast<std::uint16_t>(value) == 0x23; }
constexpr bool is_32_bit_sample(std::uint64_t value) { return is_32_bit_mode(value); }

inline std::span<const __u64> latest_interrupt_in(std::span<const __u64> words, __u64 start) {
  constexpr std::size_t size = 21, flags = 18;
  constexpr __u64 kernel_code = 0x10, always_set = 2, alignment = 16;
  for (std::size_t end = words.size(); end >= size; --end) {
    const std::span registers = words.subspan(end - size);
    if (static_cast<__u16>(registers[saved_mode_register]) == kernel_code &&
        (registers[flags] & always_set) != 0 &&
        registers[saved_registers[stack_pointer]] - (start + end * sizeof(__u64)) < alignment)
      return registers;
  }
  return {};
}

inline constexpr bool frame_record_ends_frame = true;
constexpr std::uint64_t without_signature(std::uint64_t address) { return address; }

inline constexpr std::uint8_t sframe_abi = 3;
inline constexpr std::uint8_t plt_entry_size = 16;

/// The call has pushed a word. To bind a symbol, its entry in .plt pushes another, then jumps to the first
/// entry, which pushes a third.
constexpr int stack_used_in_plt(std::uint64_t offset, bool is_lazy) {
  if (!is_lazy) return 8;
  if (offset < plt_entry_size) return offset >= 6 ? 24 : 16;
  return offset % plt_entry_size >= 11 ? 16 : 8;
}

/// It swaps the number 2 into a word, and then loads that number once more, as for a call.
constexpr bool is_like_rusts_mutex(std::string_view code) {
  constexpr std::string_view two("\x02\0\0\0", 4), two_and_swap("\x02\0\0\0\x87", 5);
  const std::size_t swap = code.rfind(two_and_swap);
  return swap != std::string_view::npos && code.find(two, swap + 1) != std::string_view::npos;
}

/// It has the mask of the low 30 bits as an operand.
constexpr bool is_like_rusts_rwlock(std::string_view code) {
  return code.find("\xff\xff\xff\x3f") != std::string_view::npos;
}

}  // namespace lockfilter::arch::x86
