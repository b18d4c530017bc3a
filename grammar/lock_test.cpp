// Gives a meaning to lock_held(L):MODE and its kin.
#include <array>
#include <cctype>
#include <climits>

#include "base/suggest.hpp"
#include "base/text.hpp"
#include "grammar/lock_names.hpp"
#include "grammar/tokens.hpp"

namespace lockfilter::grammar {
namespace {

constexpr std::array<std::pair<std::string_view, Mode>, 5> function_suffixes{{{"", Mode::either},
                                                                              {"_read", Mode::read},
                                                                              {"_shared", Mode::read},
                                                                              {"_write", Mode::write},
                                                                              {"_exclusive", Mode::write}}};

void narrow_mode(LockTest& test, Mode mode, const Token& token) {
  if (test.mode != Mode::either && test.mode != mode) {
    token.reject("contradictory modes", "give one mode, or none for either");
  }
  test.mode = mode;
}

void read_mode(LockTest& test, const Token& token) {
  if (!token) return;
  const std::string_view letter = trim(token.text.substr(1));
  const bool reads = letter == "R" || letter == "r";
  if (!reads && letter != "W" && letter != "w") token.reject("a mode is R or W", "write :R or :W");
  narrow_mode(test, reads ? Mode::read : Mode::write, token);
}

LockKind read_kind(const Token& kind) {
  if (const LockWord* word = find_lock_word(kind.text); word && word->kind) return *word->kind;
  std::vector<std::string_view> kinds;
  for (const LockWord& word : lock_words()) {
    if (word.kind) kinds.push_back(word.name);
  }
  kind.reject(formatted("unknown kind of lock '{}'", kind.text),
              did_you_mean(kind.text, kinds, "the kinds are " + join(kinds, ", ")));
}

int read_pid(const Token& process, std::string hint) {
  const auto pid = parse_unsigned(process.text);
  if (!pid || *pid == 0 || *pid > INT_MAX)
    process.reject(formatted("'{}' is not a pid", process.text), std::move(hint));
  return static_cast<int>(*pid);
}

std::string read_path(const Token& file) {
  std::string path = read_text(file);
  if (path.empty()) file.reject("the path is empty", "name a file or a folder");
  return path;
}

LockName read_word(const PredicateTokens& tokens) {
  const Token& symbol = tokens.symbol;
  const LockWord* word = tokens.module ? nullptr : find_lock_word(symbol.text);
  if (tokens.process) {
    if (!word || word->form != LockForm::mmap_lock)
      tokens.lock.reject("only mmap_lock and pthread(...) take @", "remove it");
    if (tokens.process.text == "any") return {LockForm::mmap_lock_any};
    return {.form = LockForm::mmap_lock_of_process,
            .number = read_pid(tokens.process, "write mmap_lock@1234 or mmap_lock@any")};
  }
  std::optional<std::uint64_t> offset;
  if (tokens.offset) offset = read_plain_number(tokens.offset);
  if (word && !offset) return {.form = word->form, .kind = word->kind};

  std::optional<std::uint64_t> address;
  if (symbol.text.starts_with("0x") || symbol.text.starts_with("0X")) address = read_plain_number(symbol);
  if (!address && symbol.text.size() == 16 && !tokens.module) address = parse_unsigned(symbol.text, 16);
  if (address) return {.form = LockForm::address, .number = *address + offset.value_or(0)};
  if (std::isdigit(static_cast<unsigned char>(symbol.text[0])) != 0) {
    symbol.reject(formatted("'{}' is not a lock", symbol.text),
                  "an address starts with 0x, or has 16 hex digits");
  }

  LockName lock{LockForm::symbol, std::string(symbol.text), std::string(tokens.module.text), offset};
  std::replace(lock.module.begin(), lock.module.end(), '-', '_');  // as the kernel does
  return lock;
}

LockName read_members(const PredicateTokens& tokens) {
  LockName lock{
      .form = LockForm::path, .name = std::string(tokens.path.text), .members_span = tokens.path.span};
  if (tokens.file) {
    lock.form = LockForm::inode;
    lock.owner = read_path(tokens.file);
    lock.owner_span = tokens.file.span;
  } else if (tokens.type) {
    lock.form = LockForm::member;
    lock.owner = tokens.type.text;
    lock.owner_span = tokens.type.span;
    if (lock.name.find("->") != std::string::npos)
      tokens.path.reject("a type's member cannot lie behind a pointer", "name the type that it points to");
  }
  return lock;
}

LockName read_user_lock(const PredicateTokens& tokens) {
  if (const Token& file = tokens.locked_file)
    return {.form = LockForm::flock, .owner = read_path(file), .owner_span = file.span};
  const int pid = read_pid(tokens.process, "write pthread(cache_mutex)@1234");
  LockName lock{.form = LockForm::pthread, .owner_span = tokens.variable.span, .process = pid};
  const std::uint64_t offset = tokens.offset ? read_plain_number(tokens.offset) : 0;
  if (std::isdigit(static_cast<unsigned char>(tokens.variable.text[0])) != 0) {
    lock.number = read_plain_number(tokens.variable) + offset;
  } else {
    lock.name = tokens.variable.text;
    if (tokens.offset) lock.number = offset;
  }
  return lock;
}

LockName read_lock(const PredicateTokens& tokens) {
  LockName lock = tokens.locked_file || tokens.variable ? read_user_lock(tokens)
                  : tokens.path                         ? read_members(tokens)
                  : tokens.slab ? LockName{LockForm::slab, std::string(tokens.slab.text)}
                                : read_word(tokens);
  lock.span = tokens.lock.span;
  if (tokens.kind) {
    using enum LockForm;
    if (lock.form != symbol && lock.form != address && !tokens.path && lock.form != slab) {
      tokens.kind.reject("'as' applies to a symbol, an address, a member or a slab cache", "remove it");
    }
    lock.kind = read_kind(tokens.kind);
  }
  return lock;
}

Length read_length(const PredicateTokens& tokens) {
  const std::string example = "such as held_for(mmap_lock):W > 10ms";
  if (!tokens.op) tokens.name.reject("held_for is compared with a time", example);
  const Length length{read_operator(tokens.op), read_nanoseconds(tokens.value, held_for_spelling)};
  if (length.op == Operator::has_bits || length.op == Operator::matches)
    tokens.op.reject(formatted("{} does not apply to held_for", tokens.op.text), "compare it, " + example);
  if ((length.op == Operator::less && length.nanoseconds == 0) ||
      (length.op == Operator::greater && length.nanoseconds == UINT64_MAX)) {
    tokens.value.reject("no hold has such a length", example);
  }
  return length;
}

bool holds(std::uint64_t left, Operator op, std::uint64_t right) {
  switch (op) {
    case Operator::unequal: return left != right;
    case Operator::less: return left < right;
    case Operator::at_most: return left <= right;
    case Operator::greater: return left > right;
    case Operator::at_least: return left >= right;
    case Operator::has_bits: return (left & right) != 0;
    default: return left == right;
  }
}

}  // namespace

LockTest read_function(const Token& name) {
  std::vector<std::string_view> functions(relation_spellings.begin(), relation_spellings.end());
  functions.push_back(held_for_spelling);
  std::vector<std::string> known;
  for (std::size_t index = 0; index < functions.size(); ++index) {
    for (const auto& [suffix, mode] : function_suffixes) {
      if (known.emplace_back(formatted("{}{}", functions[index], suffix)) != name.text) continue;
      if (functions[index] == held_for_spelling) return {.mode = mode, .length = Length{}};
      return {.relation = static_cast<Relation>(index), .mode = mode};
    }
  }
  name.reject(formatted("unknown predicate '{}'", name.text),
              did_you_mean(name.text, {known.begin(), known.end()}, "use " + join(functions, ", ")));
}

LockTest read_lock_test(const PredicateTokens& tokens) {
  LockTest test = read_function(tokens.name);
  test.lock = read_lock(tokens);
  if (test.lock.form == LockForm::any && test.relation == Relation::held) {
    tokens.lock.reject(formatted("{} does not take 'any'", test.length ? held_for_spelling : "lock_held"),
                       "name a kind, such as mutex, or use lock_blocking(any)");
  }
  if (test.lock.form == LockForm::rcu && tokens.symbol.text == "rcu_read_lock") {
    narrow_mode(test, Mode::read, tokens.symbol);
  }
  read_mode(test, tokens.inner_mode);
  read_mode(test, tokens.outer_mode);
  if (test.length) test.length = read_length(tokens);
  return test;
}

bool comparison_negates(const PredicateTokens& tokens) {
  if (!tokens.op) return false;
  const Operator op = read_operator(tokens.op);
  if (op == Operator::has_bits && std::isdigit(static_cast<unsigned char>(tokens.value.text[0])) == 0) {
    tokens.op.reject("& tests bits", "did you mean &&?");
  }
  const std::uint64_t value = read_plain_number(tokens.value);
  if (op == Operator::matches || value > 1 || holds(0, op, value) == holds(1, op, value)) {
    const Token comparison{{}, {tokens.op.span.begin, tokens.value.span.end}};
    comparison.reject("a predicate is 0 or 1, so this comparison cannot tell them apart",
                      "leave the comparison out, or put ! in front");
  }
  return holds(0, op, value);
}

}  // namespace lockfilter::grammar
