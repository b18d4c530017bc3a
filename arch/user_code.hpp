// What unwinding a user stack has to know about the processor.
#pragma once

#include "arch/host.hpp"

namespace lockfilter::arch {

/// Registers, by their DWARF numbers. Where a call pushes the return address, that is the program counter.
LF_FROM_HOST(frame_pointer);
LF_FROM_HOST(stack_pointer);
LF_FROM_HOST(program_counter);
LF_FROM_HOST(return_address);
LF_FROM_HOST(register_count);

/// perf's number for each of them, and where each is in a struct pt_regs, in words.
LF_FROM_HOST(perf_registers);
LF_FROM_HOST(saved_registers);
/// The same for the first four arguments of a system call.
LF_FROM_HOST(saved_arguments);

/// The register that tells a 32-bit task, in a struct pt_regs and in a sample, and the test of its value.
LF_FROM_HOST(saved_mode_register);
LF_FROM_HOST(is_32_bit_mode);
LF_FROM_HOST(perf_mode_register);
LF_FROM_HOST(is_32_bit_sample);

/// A frame pointer points to a record of two words: the caller's frame pointer, and the return address. These
/// are their offsets from that record's end.
inline constexpr int saved_frame_pointer_offset = -16, return_address_offset = -8;
/// Whether the caller's stack pointer is that end too. If not, only an unwind table tells it.
LF_FROM_HOST(frame_record_ends_frame);

/// A return address from a user stack, without the signature that pointer authentication gives it.
LF_FROM_HOST(without_signature);

LF_FROM_HOST(sframe_abi);
LF_FROM_HOST(plt_entry_size);
/// How many bytes below its caller's the stack pointer is, at an offset in a PLT that binds lazily or not.
LF_FROM_HOST(stack_used_in_plt);

/// Whether machine code is like that with which Rust's standard library waits for a lock.
LF_FROM_HOST(is_like_rusts_mutex);
LF_FROM_HOST(is_like_rusts_rwlock);

}  // namespace lockfilter::arch
