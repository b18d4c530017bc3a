#include "profile/unwind/unwinder.hpp"

#include <cstring>

namespace lockfilter::unwind {
namespace {

constexpr FrameRule frame_pointer_rule;

/// The unwinding of one snapshot. A step that cannot go on sets `ending_`, and its results mean nothing.
class Walk {
 public:
  Walk(const AddressSpace& space, const Snapshot& snapshot, RuleCache& rules, std::span<Frame> frames)
      : space_(space), snapshot_(snapshot), rules_(rules), frames_(frames), top_(frames.data()) {
    const auto& registers = snapshot.registers;
    *top_ = {.pc = registers[reg::pc],
             .sp = registers[reg::sp],
             .fp = registers[reg::fp],
             .region = space.find(registers[reg::pc]),
             .interrupted = true};
  }

  [[gnu::flatten]] Stack run() {
    while (step()) continue;
    if (ending_ == Ending::too_deep) follow_chain();
    return {{frames_.data(), top_ + 1}, ending_};
  }

 private:
  bool end(Ending ending) {
    if (ending_ == Ending::complete) ending_ = ending;
    return false;
  }

  const FrameRule& rule_of(const Frame& frame) {
    if (!frame.region || !frame.region->binary) return frame_pointer_rule;
    return rules_.rule_at(*frame.region->binary, frame.region->offset_of(frame.code()));
  }

  bool step() {
    Frame& frame = *top_;
    const FrameRule& rule = rule_of(frame);
    frame.source = rule.source;
    if (rule.outermost) return false;
    if (rule.source == RuleSource::frame_pointer) {
      // The ABI has the outermost frame clear the frame pointer. So may any function that does not keep one.
      if (frame.fp == 0 && !is_leaf(frame) && frame.sp == (&frame - 1)->fp + 16) return false;
      if (frame.fp < frame.sp || frame.fp % 8 != 0) return end(Ending::no_caller);
    }
    // A signal handler returns to the start of this frame's code, which never called it.
    frame.interrupted |= rule.signal;

    // A frame pointer may not have told where the callee's frame ended, and so not this one's stack pointer.
    const bool lacks_stack_pointer = !arch::frame_record_ends_frame && !is_leaf(frame) &&
                                     (&frame - 1)->source == RuleSource::frame_pointer;
    frame.cfa =
        lacks_stack_pointer && rule.has_frame_record() ? frame.fp - rule.fp.offset : compute(rule.cfa, frame);
    const std::uint64_t pc = arch::without_signature(compute(rule.pc, frame));
    const std::uint64_t sp = compute(rule.sp, frame);
    const std::uint64_t fp = restore(reg::fp, rule.fp, frame);
    if (ending_ != Ending::complete || pc == 0) return false;
    if (sp <= frame.sp && !frame.interrupted) return end(Ending::no_caller);
    return push(pc, sp, fp, rule.signal);
  }

  bool push(std::uint64_t pc, std::uint64_t sp, std::uint64_t fp, bool interrupted) {
    const std::uint64_t code = interrupted ? pc : pc - 1;
    const auto* region = top_->region && top_->region->contains(code) ? top_->region : space_.find(code);
    if (!region) return end(Ending::no_caller);
    if (top_ == &frames_.back()) return end(Ending::too_deep);
    *++top_ = {.pc = pc, .sp = sp, .fp = fp, .region = region, .interrupted = interrupted};
    return true;
  }

  bool is_leaf(const Frame& frame) const { return &frame == frames_.data(); }

  std::uint64_t load(std::uint64_t address) {
    const std::uint64_t offset = address - frames_.front().sp;
    std::uint64_t word = 0;
    if (offset < snapshot_.stack.size() && snapshot_.stack.size() - offset >= sizeof word) {
      std::memcpy(&word, snapshot_.stack.data() + offset, sizeof word);
    } else {
      end(Ending::too_deep);
    }
    return word;
  }

  std::uint64_t compute(const Recovery& recovery, const Frame& frame) {
    const std::uint64_t sum = value_of(recovery.base, frame) + recovery.offset;
    return (recovery.load ? load(sum) : sum) + recovery.addend;
  }

  /// The caller's value of a register that `frame` may have saved.
  std::uint64_t restore(std::uint8_t number, const Recovery& recovery, const Frame& frame) {
    // In an epilogue, tables still name the slot of a register that has been popped.
    if (frame.interrupted && recovery.load) {
      const std::uint64_t slot = value_of(recovery.base, frame) + recovery.offset;
      const bool in_frame = slot >= frame.sp && (slot < frame.cfa || recovery.base == reg::sp);
      if (!in_frame) return value_of(number, frame);
    }
    return compute(recovery, frame);
  }

  std::uint64_t value_of(std::uint8_t number, const Frame& frame) {
    if (number == reg::cfa) return frame.cfa;
    if (number == reg::sp) return frame.sp;
    if (number == reg::fp) return frame.fp;
    return other_register(number, frame);
  }

  /// Few rules name any other register, so those are not tracked but looked for in the frames below.
  [[gnu::cold, gnu::noinline]] std::uint64_t other_register(std::uint8_t number, const Frame& frame) {
    if (is_leaf(frame)) return snapshot_.registers[number];
    const Frame& callee = *(&frame - 1);
    std::optional<Recovery> recovery;
    if (callee.region && callee.region->binary && --lookups_left_ > 0) {
      recovery = callee.region->binary->recovery(callee.region->offset_of(callee.code()), number);
    }
    return recovery ? restore(number, *recovery, callee) : end(Ending::no_caller);
  }

  void follow_chain() {
    // The kernel's chain is only ours if it passed through the frame at which the copy ran out.
    std::size_t next = 1;
    std::uint64_t link = frames_.front().fp;
    for (; link != top_->fp && next < snapshot_.frame_pointer_chain.size(); ++next) link = load(link);

    for (; next < snapshot_.frame_pointer_chain.size() && rule_of(*top_).keeps_frame_pointer(); ++next) {
      if (!push(arch::without_signature(snapshot_.frame_pointer_chain[next]), 0, 0, false)) return;
    }
    if (rule_of(*top_).outermost) ending_ = Ending::complete;
  }

  const AddressSpace& space_;
  const Snapshot& snapshot_;
  RuleCache& rules_;
  std::span<Frame> frames_;
  Frame* top_;  ///< The last frame found.
  Ending ending_ = Ending::complete;
  int lookups_left_ = Unwinder::max_frames;
};

}  // namespace

Stack Unwinder::unwind(const AddressSpace& space, const Snapshot& snapshot) {
  return Walk{space, snapshot, rules_, frames_}.run();
}

}  // namespace lockfilter::unwind
