#include "grammar/parse.hpp"

#include <algorithm>
#include <tao/pegtl.hpp>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "grammar/tokens.hpp"

namespace lockfilter::grammar {
namespace {

namespace pegtl = tao::pegtl;

enum class Missing {
  predicate,
  operation,
  value,
  lock,
  kind,
  member,
  file,
  inode_member,
  locked_file,
  variable,
  process,
  closing_quote,
  closing_parenthesis,
  end
};

// No rule backtracks over a token, so actions can build the tree as they go.
namespace rules {
using namespace tao::pegtl;

template <Token PredicateTokens::*Member, class... Rules>
struct token : seq<Rules...> {};
template <Missing What>
struct missing : success {};
template <class Rule, Missing What>
struct expect : sor<Rule, missing<What>> {};
using T = PredicateTokens;

struct blanks : star<space> {};
template <class... Rules>
struct spaced : seq<blanks, Rules..., blanks> {};
struct arrow : string<'-', '>'> {};
struct word : plus<sor<identifier_other, one<'.', '$'>, seq<not_at<arrow>, one<'-'>>>> {};
struct mode_ahead : at<spaced<one<':'>>, alpha, spaced<>, sor<one<')'>, eof>> {};

struct member : seq<identifier, opt<one<'['>, plus<digit>, one<']'>>> {};
struct quoted
    : seq<one<'"'>, star<sor<seq<one<'\\'>, any>, not_one<'"'>>>, expect<one<'"'>, Missing::closing_quote>> {
};
struct members : token<&T::path, list<expect<member, Missing::member>, sor<arrow, one<'.'>>>> {};
struct path : seq<TAO_PEGTL_STRING("current"), arrow, members> {};
struct inode
    : seq<TAO_PEGTL_STRING("inode"), spaced<one<'('>>, expect<token<&T::file, quoted>, Missing::file>, blanks,
          expect<one<')'>, Missing::closing_parenthesis>, expect<arrow, Missing::inode_member>, members> {};
struct typed : seq<at<identifier, two<':'>>, token<&T::type, identifier>, two<':'>, members> {};
struct slab : seq<one<'&'>, blanks, expect<token<&T::slab, word>, Missing::lock>> {};
struct module : seq<at<word, not_at<mode_ahead>, one<':'>, word>, token<&T::module, word>, one<':'>> {};
struct offset : seq<spaced<one<'+'>>, expect<token<&T::offset, plus<alnum>>, Missing::value>> {};
struct process : seq<one<'@'>, expect<token<&T::process, plus<alnum>>, Missing::value>> {};
struct symbol : seq<opt<module>, token<&T::symbol, word>, opt<sor<offset, process>>> {};
struct flock : seq<TAO_PEGTL_STRING("flock"), spaced<one<'('>>,
                   expect<token<&T::locked_file, quoted>, Missing::locked_file>, blanks,
                   expect<one<')'>, Missing::closing_parenthesis>> {};
struct variable : token<&T::variable, plus<sor<identifier_other, one<'.', '$'>, two<':'>>>> {};
struct pthread
    : seq<TAO_PEGTL_STRING("pthread"), spaced<one<'('>>, expect<variable, Missing::variable>, opt<offset>,
          blanks, expect<one<')'>, Missing::closing_parenthesis>, expect<process, Missing::process>> {};
struct stated_kind : seq<spaced<TAO_PEGTL_KEYWORD("as")>, expect<token<&T::kind, word>, Missing::kind>> {};
struct lock : token<&T::lock, sor<path, inode, flock, pthread, typed, slab, symbol>, opt<stated_kind>> {};
template <Token PredicateTokens::*Member>
struct mode : seq<blanks, token<Member, one<':'>, blanks, star<alnum>>> {};

struct operation : token<&T::op, not_at<two<'&'>>, plus<one<'=', '!', '<', '>', '&', '~'>>> {};
struct bare : plus<not_at<space>, not_one<',', '(', ')', '|', '&'>> {};
struct value : expect<token<&T::value, sor<quoted, bare>>, Missing::value> {};

struct call : one<'('> {};
struct lock_test : seq<call, blanks, expect<lock, Missing::lock>, opt<mode<&T::inner_mode>>, blanks,
                       expect<one<')'>, Missing::closing_parenthesis>, opt<mode<&T::outer_mode>>,
                       opt<spaced<operation>, value>> {};
struct comparison : seq<expect<operation, Missing::operation>, blanks, value> {};
struct predicate : seq<token<&T::name, identifier>, blanks, sor<lock_test, comparison>> {};

struct operand;
struct list_start : success {};
template <Connective How, class Item, class Separator>
struct joined : seq<list_start, list<Item, spaced<Separator>>> {};
struct alternatives : joined<Connective::any, joined<Connective::all, operand, two<'&'>>, two<'|'>> {};
template <char Opener>
struct deeper : one<Opener> {};
struct group : seq<deeper<'('>, spaced<alternatives>, expect<one<')'>, Missing::closing_parenthesis>> {};
struct negation : seq<deeper<'!'>, blanks, operand> {};
struct operand : expect<sor<negation, group, predicate>, Missing::predicate> {};
struct filter : seq<spaced<joined<Connective::all, alternatives, one<','>>>, expect<eof, Missing::end>> {};
}  // namespace rules

[[noreturn]] void reject_leftover(const Token& next, std::string_view rest, bool in_parentheses) {
  const auto starts_word = [rest](std::string_view word) { return rest.starts_with(formatted("{} ", word)); };
  if (rest.starts_with('|') || starts_word("or")) next.reject("unknown operator", "did you mean ||?");
  if (rest.starts_with('&') || starts_word("and")) next.reject("unknown operator", "did you mean &&?");
  if (rest.starts_with(',')) next.reject("',' only works at the top level", "use && inside parentheses");
  if (rest.starts_with(')')) next.reject("stray )", "remove it, or add the ( that it should close");
  if (in_parentheses) next.reject("missing )", "add it here");
  next.reject("operator expected", "join predicates with && or ||");
}

class Builder {
 public:
  Builder(std::string_view text, const std::vector<Field>& event_fields)
      : text_(text), event_fields_(event_fields) {}

  PredicateTokens tokens;

  Token token(std::string_view piece) const {
    const std::size_t begin = piece.data() - text_.data();
    return {piece, {begin, begin + piece.size()}};
  }

  void add_predicate(const Token& whole) {
    if (++predicates_ > max_predicates) {
      whole.reject(formatted("more than {} predicates", max_predicates),
                   "use ranges, globs or kinds of lock");
    }
    if (tokens.lock) {
      const LockTest test = read_lock_test(tokens);
      nodes_.push_back({test, {}, whole.span});
      if (!test.length && comparison_negates(tokens)) negate(whole);
    } else {
      nodes_.push_back({read_comparison(tokens, event_fields_), {}, whole.span});
    }
    tokens = {};
  }

  void start_list() { list_starts_.push_back(nodes_.size()); }

  void end_list(Connective how, const Token& whole) {
    const auto first = nodes_.begin() + list_starts_.back();
    list_starts_.pop_back();
    if (nodes_.end() - first == 1) return;
    Node joined{how, {}, whole.span};
    for (auto item = first; item != nodes_.end(); ++item) {
      if (is(*item, how)) {
        std::ranges::move(item->children, std::back_inserter(joined.children));
      } else {
        joined.children.push_back(std::move(*item));
      }
    }
    nodes_.erase(first, nodes_.end());
    nodes_.push_back(std::move(joined));
  }

  void enter(const Token& opener) {
    if (++depth_ > max_nesting)
      opener.reject(formatted("nesting deeper than {}", max_nesting), "flatten the filter");
  }
  void leave() { --depth_; }

  void end_negation(const Token& whole) {
    const std::string_view operand = trim(whole.text.substr(1));
    if (std::holds_alternative<Comparison>(nodes_.back().content) && !operand.starts_with('(') &&
        !operand.starts_with('!')) {
      whole.reject("! does not apply to a field", formatted("use parentheses: !({})", operand));
    }
    negate(whole);
    leave();
  }

  [[noreturn]] void reject(Missing what, const char* position) const {
    const std::string_view rest = text_.substr(position - text_.data());
    constexpr const char* inode_example = R"(such as inode("/srv")->i_rwsem)";
    constexpr const char* pthread_example = "such as pthread(cache_mutex)@1234";
    const Token next = token(rest.substr(0, 1));
    switch (what) {
      case Missing::predicate: next.reject("predicate expected", "such as lock_held(mmap_lock) or cpu == 0");
      case Missing::operation:
        if (tokens.name.text.starts_with("lock_")) next.reject("( expected", "such as lock_held(mmap_lock)");
        if (tokens.name.text == held_for_spelling)
          next.reject("( expected", "such as held_for(mmap_lock) > 10ms");
        next.reject(
            "operator expected",
            formatted("compare a field with a value, or write lock_held({}) for a lock", tokens.name.text));
      case Missing::value: next.reject("value expected", "add one here");
      case Missing::lock: next.reject("lock expected", "lockfilter locks lists them");
      case Missing::kind: next.reject("kind of lock expected", "such as: as mutex");
      case Missing::member:
        next.reject("member expected", tokens.file   ? inode_example
                                       : tokens.type ? "such as inode::i_rwsem"
                                                     : "such as current->files->file_lock");
      case Missing::file: next.reject("a path in double quotes is expected", inode_example);
      case Missing::inode_member:
        next.reject("an inode has several locks: -> and a member are expected", inode_example);
      case Missing::locked_file:
        next.reject("a path in double quotes is expected", R"(such as flock("/run/xtables.lock"))");
      case Missing::variable: next.reject("a variable or an address is expected", pthread_example);
      case Missing::process: next.reject("@ and the mutex's process are expected", pthread_example);
      case Missing::closing_quote: next.reject("unclosed string", "end it with \"");
      case Missing::closing_parenthesis:
        if (tokens.lock || tokens.file || tokens.locked_file || tokens.variable)
          next.reject("missing )", "add it here");
        break;
      case Missing::end: break;
    }
    reject_leftover(next, rest, what == Missing::closing_parenthesis);
  }

  Node finish() { return std::move(nodes_.back()); }

 private:
  static bool is(const Node& node, Connective how) {
    const auto* connective = std::get_if<Connective>(&node.content);
    return connective != nullptr && *connective == how;
  }

  void negate(const Token& whole) {
    Node operand = std::move(nodes_.back());
    if (is(operand, Connective::negation)) {
      nodes_.back() = std::move(operand.children.front());
    } else {
      nodes_.back() = {Connective::negation, {}, whole.span};
      nodes_.back().children.push_back(std::move(operand));
    }
  }

  std::string_view text_;
  const std::vector<Field>& event_fields_;
  std::vector<Node> nodes_;
  std::vector<std::size_t> list_starts_;
  std::size_t predicates_ = 0;
  std::size_t depth_ = 0;
};

template <Token PredicateTokens::*Member, class... Rules>
void on(const rules::token<Member, Rules...>*, Builder& builder, const Token& match) {
  builder.tokens.*Member = match;
}
template <Missing What>
void on(const rules::missing<What>*, Builder& builder, const Token& match) {
  builder.reject(What, match.text.data());
}
template <Connective How, class Item, class Separator>
void on(const rules::joined<How, Item, Separator>*, Builder& builder, const Token& match) {
  builder.end_list(How, match);
}
template <char Opener>
void on(const rules::deeper<Opener>*, Builder& builder, const Token& match) {
  builder.enter(match);
}
void on(const rules::call*, Builder& builder, const Token&) { read_function(builder.tokens.name); }
void on(const rules::predicate*, Builder& builder, const Token& match) { builder.add_predicate(match); }
void on(const rules::list_start*, Builder& builder, const Token&) { builder.start_list(); }
void on(const rules::group*, Builder& builder, const Token&) { builder.leave(); }
void on(const rules::negation*, Builder& builder, const Token& match) { builder.end_negation(match); }

/// Calls the overload of on() for the rule, or for the rule that it derives from, if there is one.
template <class Rule>
struct Action {
  template <class Input>
  static void apply(const Input& input, Builder& builder) {
    constexpr const Rule* rule = nullptr;
    if constexpr (requires { on(rule, builder, Token{}); })
      on(rule, builder, builder.token(input.string_view()));
  }
};

}  // namespace

Node parse(std::string_view text, const std::vector<Field>& event_fields) {
  if (text.size() > max_text_bytes) {
    throw usage_error(formatted("the filter is longer than {} KiB", max_text_bytes >> 10), "shorten it");
  }
  if (trim(text).empty()) {
    throw usage_error("empty filter", "try 'lock_held(mmap_lock):W'", Span{0, text.size()});
  }
  Builder builder(text, event_fields);
  pegtl::memory_input<pegtl::tracking_mode::lazy> input(text.data(), text.size(), "filter");
  pegtl::parse<rules::filter, Action>(input, builder);
  return builder.finish();
}

}  // namespace lockfilter::grammar
