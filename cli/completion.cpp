#include <algorithm>
#include <set>

#include "base/file.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "filter/compile/internals.hpp"
#include "filter/compile/object_types.hpp"
#include "grammar/lock_names.hpp"
#include "kallsyms/well_known_locks.hpp"
#include "lockfilter/kernel.hpp"

namespace lockfilter::cli {
namespace {

using Candidates = std::set<std::string>;

/// A line that ends in a blank has an empty last word. That one may lack its closing quote.
std::vector<std::string> shell_words(std::string_view line) {
  std::vector<std::string> words(1);
  char quote = 0;
  for (std::size_t i = 0; i < line.size(); ++i) {
    const char c = line[i];
    if (c == '\\' && quote != '\'' && i + 1 < line.size()) {
      words.back() += line[++i];
    } else if (quote != 0 ? c == quote : c == '\'' || c == '"') {
      quote = quote != 0 ? 0 : c;
    } else if (quote != 0 || (c != ' ' && c != '\t' && c != '\n')) {
      words.back() += c;
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  return words;
}

std::string answer(std::string_view kind, std::string_view stem = "", const Candidates& candidates = {}) {
  std::string text = formatted("{}\n{}\n", kind, stem);
  for (const std::string& candidate : candidates) {
    // A shell puts a candidate on its command line as it is.
    const bool is_plain =
        printable(candidate) == candidate && candidate.find_first_of("'\"`$\\;&|<>*?! ") == std::string::npos;
    if (is_plain && candidate.starts_with(stem)) text += candidate + "\n";
  }
  return text;
}

/// Most people type without privilege, even before "sudo". kallsyms then still has names to go by.
Candidates likely_lock_names() {
  Candidates names;
  for (const kallsyms::WellKnownLock& lock : kallsyms::well_known_locks()) names.emplace(lock.name);
  const std::string listing = try_read_file("/proc/kallsyms").value_or("");
  if (listing.empty()) return names;
  const auto symbols = kallsyms::SymbolTable::parse(listing, "/proc/kallsyms");
  for (const kallsyms::Symbol& symbol : symbols.all()) {
    const auto ends_its_name = [&](std::string_view suffix) { return symbol.name.ends_with(suffix); };
    constexpr std::string_view suffixes[] = {"lock", "mutex", "_mtx", "sem", "_srcu"};
    if (!symbol.is_function && !symbol.name.starts_with('_') && std::ranges::any_of(suffixes, ends_its_name))
      names.emplace(symbol.name);
  }
  return names;
}

Candidates lock_names() {
  Candidates names;
  try {
    const Kernel kernel = Kernel::running();
    const LockList list = kernel.locks();
    for (const Lock& lock : list.locks) {
      if (!lock.name.starts_with("0x")) names.insert(lock.name);
    }
    if (!list.warnings.empty()) names.merge(likely_lock_names());
  } catch (const Error&) {
    names = likely_lock_names();
  }
  return names;
}

/// The locks of a struct, each after `prefix`.
Candidates locks_in(std::string_view type, std::string_view prefix) try {
  const Kernel kernel = Kernel::running();
  const KnownType known = KnownType::named(type, *Internals::machine(kernel));
  Candidates names;
  for (const auto& member : known.types->locks_in(known.id)) {
    if (!member.path.ends_with("wait_lock")) names.insert(formatted("{}{}", prefix, member.path));
  }
  return names;
} catch (const Error&) {
  return {};
}

/// `typed` may be a whole filter, and ends in the start of a lock. Nothing unless it has got to that lock's
/// members.
std::optional<std::string> complete_members(std::string_view typed) {
  const std::string_view stem = typed.substr(typed.find_last_of(" \t\n(),!&|=<>~") + 1);
  const std::string_view before = typed.substr(0, typed.size() - stem.size());
  if (before.ends_with("\")->")) return answer("parts", stem, locks_in("inode", ""));
  if (before.ends_with("\")->i_sb->")) return answer("parts", stem, locks_in("super_block", ""));
  const std::size_t colons = stem.find("::");
  if (colons == std::string_view::npos) return std::nullopt;
  return answer("parts", stem, locks_in(stem.substr(0, colons), stem.substr(0, colons + 2)));
}

Candidates locks_and_words() {
  Candidates names = lock_names();
  for (const grammar::LockWord& word : grammar::lock_words()) names.emplace(word.name);
  for (const ObjectType& type : object_types()) names.insert(formatted("{}::", type.name));
  names.insert("inode(");
  return names;
}

std::string complete_filter(std::string_view filter) {
  if (auto members = complete_members(filter)) return std::move(*members);
  const std::string_view stem = filter.substr(filter.find_last_of(" \t\n(),!&|=<>~") + 1);
  std::string_view before = trim(filter.substr(0, filter.size() - stem.size()));
  const auto last_word = [](std::string_view text) { return text.substr(text.find_last_of(" (),!&|") + 1); };
  const std::string_view function =
      before.ends_with('(') ? last_word(before.substr(0, before.size() - 1)) : "";
  if (function.starts_with("lock_") || function.starts_with("held_for"))
    return answer("parts", stem, locks_and_words());

  Candidates candidates;
  const bool wants_value = before.ends_with('=');
  if (wants_value) before = trim(before.substr(0, before.find_last_not_of("=!<>") + 1));
  for (const grammar::Field& field : grammar::built_in_fields()) {
    if (!wants_value) candidates.insert(field.name);
    if (!wants_value || field.name != last_word(before)) continue;
    for (const grammar::Constant& constant : field.constants) candidates.emplace(constant.name);
  }
  if (!wants_value) candidates.insert({"lock_held(", "lock_blocking(", "lock_waiting(", "held_for("});
  return answer("parts", stem, candidates);
}

std::string complete_value(const Option& option, std::string_view typed) {
  if (option.names == "EXPR") return complete_filter(typed);
  if (option.names == "GLOB") return answer("words", typed, lock_names());
  if (option.value_name == "LOCK") {
    if (auto members = complete_members(typed)) return std::move(*members);
    const Candidates names = locks_and_words();
    const auto is_whole = [typed](const std::string& name) {
      return name.starts_with(typed) && !name.ends_with(':') && !name.ends_with('(');
    };
    return answer(std::ranges::any_of(names, is_whole) ? "words" : "parts", typed, names);
  }
  if (option.value_name.starts_with("FILE")) return answer("files");
  const bool is_list = option.value_name.ends_with(",...");
  const std::string_view stem = is_list ? typed.substr(typed.rfind(',') + 1) : typed;
  return answer(is_list ? "parts" : "words", stem, {option.choices.begin(), option.choices.end()});
}

const Option* option_named(const Command::Description& command, std::string_view name) {
  const auto found = std::ranges::find_if(command.options, [name](const Option& option) {
    return name.starts_with('-') && std::ranges::count(split(option.names, ','), name) > 0;
  });
  return found == command.options.end() ? nullptr : &*found;
}

/// `words` follow the command's name.
std::string complete_arguments(const Command::Description& command, std::span<const std::string> words) {
  const Option* awaiting = nullptr;
  bool has_positional = false;
  for (const std::string& word : words.first(words.size() - 1)) {
    if (word == "--") return answer("command");
    has_positional |= !awaiting && !word.starts_with('-');
    awaiting = awaiting ? nullptr : option_named(command, word);
    if (awaiting && awaiting->value_name.empty()) awaiting = nullptr;
  }
  const std::string_view typed = words.back();
  if (awaiting) return complete_value(*awaiting, typed);
  if (const std::size_t equals = typed.find('='); equals != std::string_view::npos) {
    if (const Option* option = option_named(command, typed.substr(0, equals)))
      return complete_value(*option, typed.substr(equals + 1));
  }

  Candidates names{"--help", "--verbose"};
  for (const Option& option : command.options) {
    if (option.names.starts_with('-')) {
      names.emplace(split(option.names, ',').back());
    } else if (!has_positional && !typed.starts_with('-')) {
      return complete_value(option, typed);
    }
  }
  return answer("words", typed, names);
}

}  // namespace

std::string complete(const std::vector<Command::Description>& commands, std::string_view line) {
  const std::vector<std::string> words = shell_words(line);
  if (words.size() > 2) {
    const auto command = std::ranges::find(commands, words[1], &Command::Description::name);
    return command == commands.end() ? answer("words")
                                     : complete_arguments(*command, std::span(words).subspan(2));
  }
  Candidates names;
  for (const Command::Description& command : commands) names.insert(command.name);
  if (words.back().starts_with('-')) names = {"--help", "--version"};
  return answer("words", words.back(), names);
}

}  // namespace lockfilter::cli
