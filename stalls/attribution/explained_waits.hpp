// Single long waits with everything named, so that they outlast the attributor or the snapshot that they came
// from.
#pragma once

#include "stalls/attribution/lanes.hpp"

namespace lockfilter::stalls {

/// Who held up a wait, in the part of it that was seen. It also serves other waits that had all of that part.
struct Explanation {
  std::optional<LockBlame> lock;  ///< Nothing if the wait is for no lock.
  Chain chain;                    ///< It leads to the root that has most of the wait.
  std::uint64_t sampled_ns = 0;   ///< 0 if it comes from one snapshot.
  std::vector<Lane> holders;
  /// The time that it is known to hold for. A snapshot knows that its holder has not run since `from`.
  std::uint64_t from = 0, until = 0;

  /// For another wait for the same lock, of which it tells nothing.
  Explanation without_holders() const;
};

struct ExplainedWait {
  /// Several waits of one task for one lock, which lie between `began` and `ended`.
  struct Sum {
    std::uint64_t count = 0, waited_ns = 0, longest_ns = 0;
    std::uint64_t next_by = 0;  ///< In a storm: if that goes on, another sum will have come by then.
  };

  Task victim;
  Request request;
  std::uint64_t began = 0, ended = 0;  ///< If it goes on, it has lasted until then.
  std::shared_ptr<const Explanation> explanation;
  bool is_over = false;
  /// All the time for which its holder has been seen, by this explanation or by earlier ones.
  std::uint64_t seen_from = 0, seen_until = 0;

  std::optional<Sum> sum;

  std::uint64_t length() const { return sum ? sum->waited_ns : ended - began; }
  Sum as_sum() const { return sum.value_or(Sum{1, length(), length()}); }
  /// The part that its explanation may stand for. As in Account::divide(), that is at most twice what was
  /// seen.
  std::uint64_t explained_ns() const;
};

/// Each total is one wait. Waits for one lock share an explanation only if they went on at much the same
/// time.
std::vector<ExplainedWait> explain_each(std::span<const lf_wait_total> waits, const Attributor& attributor,
                                        KernelFacts& kernel, const Run& run);

/// Each total is a sum of the waits that have ended between those two times.
std::vector<ExplainedWait> explain_sums(std::span<const lf_wait_total> sums, std::uint64_t begin,
                                        std::uint64_t end, const Attributor& attributor, KernelFacts& kernel,
                                        const Run& run);

/// The waits of those of `began` that a snapshot at the time `now` has found blocked. Its keys are thread
/// IDs.
std::vector<ExplainedWait> explain_each(const std::map<std::uint32_t, std::uint64_t>& began,
                                        const Snapshot& snapshot, std::uint64_t now);

/// Blame's report for these waits alone, with its lists cut short.
Report report_of(const std::vector<const ExplainedWait*>& waits);

}  // namespace lockfilter::stalls
