// The words that the language reserves for locks.
#pragma once

#include <string_view>
#include <vector>

#include "grammar/syntax.hpp"

namespace lockfilter::grammar {

struct LockWord {
  std::string_view name;
  LockForm form;
  std::optional<LockKind> kind;  ///< For LockForm::kind.
  std::vector<std::string_view> aliases;
};

const std::vector<LockWord>& lock_words();
/// By name or alias; null if `word` is free to name a symbol.
const LockWord* find_lock_word(std::string_view word);

/// Whether a filter can spell a symbol or a module of this name at all.
bool can_be_spelled(std::string_view name);
/// Whether a symbol of this name needs "vmlinux:" to be read as a symbol.
bool reads_as_other_lock(std::string_view symbol);

}  // namespace lockfilter::grammar
