// Translates a process's addresses as an x86-64 processor does, through the kernel's map of all memory.
#pragma once

#include <cstdint>
#include <optional>

#include "arch/addresses.h"

namespace lockfilter::arch {

/// KASLR moves the direct map in steps of this.
inline constexpr std::uint64_t direct_map_alignment = 1 << 30;

/// Where the direct map has the byte at a user address. Nothing if its page is not in memory. `top` is the
/// mm's pgd, and `word_at` reads a word of the kernel's, or gives 0.
template <class Read>
std::optional<std::uint64_t> translate(std::uint64_t top, std::uint64_t direct_map, std::uint64_t address,
                                       const Read& word_at) {
  constexpr std::uint64_t present = 1, huge = 1 << 7, no_access = 1 << 8;
  constexpr int bits_of_level = 9, largest_page_shift = 30;
  // Only with five levels does the direct map start this low.
  const bool has_five_levels = direct_map < 0xffff800000000000;
  // The bit that marks encrypted memory is above those of the frame.
  const std::uint64_t frame_bits = (std::uint64_t{1} << (has_five_levels ? 51 : 46)) - 1;

  std::uint64_t table = top;
  for (int shift = has_five_levels ? 48 : 39;; shift -= bits_of_level) {
    const std::uint64_t entry = word_at(table + (address >> shift) % (1 << bits_of_level) * sizeof entry);
    const bool is_page = shift == LF_PAGE_SHIFT || (shift <= largest_page_shift && (entry & huge) != 0);
    if ((entry & (is_page ? present | no_access : present)) == 0) return std::nullopt;
    // NUMA balancing takes away access to idle pages, and the kernel then stores the frame inverted.
    const std::uint64_t frame = ((entry & present) != 0 ? entry : ~entry) & frame_bits;
    const std::uint64_t size = std::uint64_t{1} << (is_page ? shift : LF_PAGE_SHIFT);
    table = direct_map + frame / size * size;
    if (is_page) return table + address % size;
  }
}

}  // namespace lockfilter::arch
