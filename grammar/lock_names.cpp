#include "grammar/lock_names.hpp"

#include <algorithm>
#include <cctype>

#include "base/text.hpp"

namespace lockfilter {
namespace grammar {

const std::vector<LockWord>& lock_words() {
  static const std::vector<LockWord> words{
      {"mutex", LockForm::kind, LockKind::mutex},
      {"rt-mutex", LockForm::kind, LockKind::rt_mutex, {"rtmutex", "rt_mutex"}},
      {"rwsem", LockForm::kind, LockKind::rwsem},
      {"percpu-rwsem", LockForm::kind, LockKind::percpu_rwsem, {"pcpu-sem", "percpu_rwsem"}},
      {"semaphore", LockForm::kind, LockKind::semaphore},
      {"spinlock", LockForm::kind, LockKind::spinlock},
      {"raw-spinlock", LockForm::kind, LockKind::raw_spinlock, {"raw_spinlock"}},
      {"rwlock", LockForm::kind, LockKind::rwlock},
      {"srcu", LockForm::kind, LockKind::srcu},
      {"vma", LockForm::kind, LockKind::vma},
      {"socket", LockForm::kind, LockKind::socket},
      {"folio", LockForm::kind, LockKind::folio},
      {"flock", LockForm::kind, LockKind::flock},
      {"futex", LockForm::kind, LockKind::futex},
      {"any", LockForm::any},
      {"mmap_lock", LockForm::mmap_lock, {}, {"mmap_sem"}},
      {"siglock", LockForm::siglock},
      {"rq_lock", LockForm::rq_lock},
      {"zone_lock", LockForm::zone_lock},
      {"rcu", LockForm::rcu, {}, {"rcu_read_lock"}},
      {"rcu-trace", LockForm::rcu_trace, {}, {"rcu_trace", "rcu_read_lock_trace"}},
  };
  return words;
}

const LockWord* find_lock_word(std::string_view word) {
  for (const LockWord& candidate : lock_words()) {
    if (candidate.name == word || std::ranges::count(candidate.aliases, word) > 0) return &candidate;
  }
  return nullptr;
}

bool can_be_spelled(std::string_view name) {
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '$';
  };
  return std::ranges::all_of(name, is_allowed) && name.find_first_of("0123456789") != 0;
}

bool reads_as_other_lock(std::string_view symbol) {
  const bool looks_like_address = symbol.size() == 16 && parse_unsigned(symbol, 16);
  return find_lock_word(symbol) != nullptr || looks_like_address;
}

}  // namespace grammar

std::string_view to_string(LockKind kind) {
  if (kind == LockKind::runtime) return "runtime";
  const auto word = std::ranges::find(grammar::lock_words(), kind, &grammar::LockWord::kind);
  return word == grammar::lock_words().end() ? "rcu" : word->name;
}

}  // namespace lockfilter
