#include "kallsyms/symbols.hpp"

#include <algorithm>
#include <tuple>

#include "base/errors.hpp"
#include "base/file.hpp"
#include "base/text.hpp"

namespace lockfilter::kallsyms {
namespace {

/// No static variable or function comes near this, so a longer gap is a hole in the layout.
constexpr Address largest_symbol = 8 << 20;

std::string_view take_word(std::string_view& line) {
  std::string_view word = line.substr(0, line.find(' '));
  word = word.substr(0, word.find('\t'));
  line = trim(line.substr(word.size()));
  return word;
}

std::optional<Symbol> parse_line(std::string_view line) {
  const auto address = parse_unsigned(take_word(line), 16);
  const std::string_view type = take_word(line);
  const std::string_view name = take_word(line);
  const bool in_module = line.starts_with('[') && line.ends_with(']');
  if (!address || type.size() != 1 || name.empty() || !(line.empty() || in_module)) return std::nullopt;
  const bool is_function = std::string_view("tTwW").find(type[0]) != std::string_view::npos;
  return Symbol{*address, name, in_module ? line.substr(1, line.size() - 2) : "", 0, is_function};
}

/// What nm prints for a symbol that has no address.
bool is_undefined(std::string_view line) { return line.starts_with("U ") || line.starts_with("w "); }

bool is_generated_code(const Symbol& symbol) {
  return symbol.module == "bpf" || symbol.module.starts_with("__builtin__");
}

/// A merge sort that is linear on long runs that are in order already, as a symbol list mostly is.
void sort_by_address(std::vector<Symbol>::iterator begin, std::vector<Symbol>::iterator end) {
  const auto by_address = [](const Symbol& a, const Symbol& b) { return a.address < b.address; };
  if (std::is_sorted(begin, end, by_address)) return;
  const auto middle = begin + (end - begin) / 2;
  sort_by_address(begin, middle);
  sort_by_address(middle, end);
  std::inplace_merge(std::upper_bound(begin, middle, *middle, by_address), middle,
                     std::lower_bound(middle, end, middle[-1], by_address), by_address);
}

/// Ranks the names of one address. All but one are the linker's marks, such as __bss_start, or variables that
/// take no room, which without lockdep each lock_class_key is.
std::tuple<std::size_t, bool, bool> unlikeliness(const Symbol& symbol) {
  const std::string_view name = symbol.name.substr(0, symbol.name.find('.'));
  const auto ends_in_any = [name](std::initializer_list<std::string_view> endings) {
    return std::ranges::any_of(endings, [name](std::string_view suffix) { return name.ends_with(suffix); });
  };
  return {name.find_first_not_of('_'), ends_in_any({"key", "keys", "_class"}),
          !symbol.is_function && !ends_in_any({"lock", "mutex", "sem", "srcu"})};
}

/// Points the symbols into a copy of their names alone, which is a third as large as the list.
std::shared_ptr<const std::string> copy_names(std::span<Symbol> symbols) {
  std::size_t size = 0;
  for (const Symbol& symbol : symbols) size += symbol.name.size() + symbol.module.size();
  auto names = std::make_shared<std::string>();
  names->reserve(size);
  for (Symbol& symbol : symbols) {
    for (std::string_view* name : {&symbol.name, &symbol.module}) {
      names->append(*name);
      *name = std::string_view(*names).substr(names->size() - name->size());
    }
  }
  return names;
}

/// Takes a list in pieces, so that all of its text need not be in memory at once.
class Parser {
 public:
  Parser(const std::string& origin, bool with_generated_code, std::size_t likely_count)
      : origin_(origin), with_generated_code_(with_generated_code) {
    symbols_.reserve(likely_count);
  }

  void add(std::string_view lines) {
    const std::size_t count_before = symbols_.size();
    const char line_end = lines.find('\n') == std::string_view::npos ? '\r' : '\n';
    while (!lines.empty()) {
      const std::size_t length = std::min(lines.find(line_end), lines.size());
      const std::string_view line = trim(lines.substr(0, length));
      lines.remove_prefix(std::min(length + 1, lines.size()));
      add_line(line, lines.empty());
    }
    names_.push_back(copy_names(std::span(symbols_).subspan(count_before)));
  }

  SymbolTable finish() {
    if (symbols_.empty())
      throw usage_error(origin_ + " lists no symbols", "copy /proc/kallsyms with cat, as root");
    return {std::move(symbols_), std::move(names_)};
  }

 private:
  void add_line(std::string_view line, bool is_last) {
    ++line_number_;
    if (line.empty() || line.starts_with('#') || is_undefined(line)) return;
    if (line.ends_with("-dbg package")) {
      throw usage_error(origin_ + " is Debian's placeholder, not a System.map",
                        "the real one comes with linux-image-$(uname -r)-dbg");
    }
    const auto symbol = parse_line(line);
    if (!symbol) {
      throw usage_error(
          formatted("{}, line {}: '{}' is not ADDRESS TYPE NAME", origin_, line_number_, line.substr(0, 60)),
          is_last && line_number_ > 1 ? "the file seems truncated; copy it again"
                                      : "give a copy of /proc/kallsyms, or a System.map");
    }
    if (!is_function_prefix(symbol->name) && (with_generated_code_ || !is_generated_code(*symbol)))
      symbols_.push_back(*symbol);
  }

  const std::string& origin_;
  bool with_generated_code_;
  std::size_t line_number_ = 0;
  std::vector<Symbol> symbols_;
  std::vector<std::shared_ptr<const void>> names_;
};

}  // namespace

std::string_view without_lto_suffix(std::string_view name) {
  const bool ends_in_digit = !name.empty() && name.back() >= '0' && name.back() <= '9';
  return ends_in_digit ? name.substr(0, name.find(".llvm.")) : name;
}

bool is_function_prefix(std::string_view name) {
  return name.starts_with("__pfx_") || name.starts_with("__cfi_") || name.starts_with('$');
}

SymbolTable::SymbolTable(std::vector<Symbol> symbols, std::vector<std::shared_ptr<const void>> storage)
    : symbols_(std::move(symbols)), storage_(std::move(storage)) {
  sort_by_address(symbols_.begin(), symbols_.end());

  // With LTO a variable can have a function's type letter, so the text's bounds decide.
  const Symbol* text_end = unique("_etext");
  const Symbol* init_text = unique("_sinittext");
  const Symbol* init_text_end = unique("_einittext");
  Address next = 0;
  for (std::size_t i = symbols_.size(); i-- > 0;) {
    Symbol& symbol = symbols_[i];
    symbol.is_renamed_by_lto = without_lto_suffix(symbol.name).size() < symbol.name.size();
    if (i + 1 < symbols_.size() && symbols_[i + 1].address > symbol.address) next = symbols_[i + 1].address;
    if (symbol.size == 0 && next != 0 && next - symbol.address <= largest_symbol)
      symbol.size = next - symbol.address;
    if (text_end && init_text && init_text_end && symbol.module.empty() &&
        symbol.address > text_end->address) {
      symbol.is_function &= symbol.address >= init_text->address && symbol.address < init_text_end->address;
    }
  }
  const auto first_function = std::ranges::find_if(symbols_, [](const Symbol& symbol) {
    return symbol.is_function && symbol.module.empty() && lf_is_kernel_address(symbol.address);
  });
  if (first_function != symbols_.end()) text_ = first_function->address;
  lists_variables_ = std::ranges::any_of(symbols_, [](const Symbol& symbol) {
    return !symbol.is_function && !symbol.name.starts_with('_') && symbol.module.empty();
  });
}

SymbolTable SymbolTable::parse(std::string_view text, const std::string& origin, bool with_generated_code) {
  Parser parser(origin, with_generated_code, text.size() / 36);
  parser.add(text);
  return parser.finish();
}

SymbolTable SymbolTable::running() {
  constexpr std::size_t piece_size = 32 << 10, ample_count = 1 << 18;
  const std::string path = "/proc/kallsyms";
  const Fd file = open_for_reading(path);
  Parser parser(path, false, ample_count);
  std::string text;
  for (std::string piece; !(piece = read_at_most(file.get(), piece_size, path)).empty();) {
    const std::size_t whole_lines = text.append(piece).rfind('\n') + 1;
    parser.add(std::string_view(text).substr(0, whole_lines));
    text.erase(0, whole_lines);
  }
  return parser.finish();
}

std::span<const Symbol> SymbolTable::at(Address address) const {
  return {std::ranges::lower_bound(symbols_, address, {}, &Symbol::address),
          std::ranges::upper_bound(symbols_, address, {}, &Symbol::address)};
}

std::vector<const Symbol*> SymbolTable::named(std::string_view name) const {
  std::vector<const Symbol*> found, renamed;
  for (const Symbol& symbol : symbols_) {
    if (symbol.name == name) {
      found.push_back(&symbol);
    } else if (symbol.is_renamed_by_lto && without_lto_suffix(symbol.name) == name) {
      renamed.push_back(&symbol);
    }
  }
  return found.empty() ? renamed : found;
}

const Symbol* SymbolTable::unique(std::string_view name) const {
  auto found = named(name);
  std::erase_if(found, [](const Symbol* symbol) { return !symbol->module.empty(); });
  return found.size() == 1 ? found.front() : nullptr;
}

const Symbol* SymbolTable::containing(Address address) const {
  const auto after = std::ranges::upper_bound(symbols_, address, {}, &Symbol::address);
  if (after == symbols_.begin()) return nullptr;
  auto first = after - 1;
  while (first != symbols_.begin() && first[-1].address == first->address) --first;
  const Symbol& best = *std::ranges::min_element(first, after, {}, unlikeliness);
  const bool inside = address == best.address || address - best.address < best.size;
  return inside && (best.is_function || lists_variables_) ? &best : nullptr;
}

const Symbol* SymbolTable::function_around(Address address) const {
  const Symbol* symbol = containing(address);
  // Without variables in the list, a module's last function seems to go on through its data.
  return symbol && symbol->is_function && (symbol->module.empty() || lists_variables_) ? symbol : nullptr;
}

SymbolTable SymbolTable::functions_only() const {
  std::vector<Symbol> functions;
  std::ranges::copy_if(symbols_, std::back_inserter(functions), &Symbol::is_function);
  return {std::move(functions), storage_};
}

SymbolTable SymbolTable::with_variables_of(const SymbolTable& other, Address slide) const {
  std::vector<Symbol> symbols;
  std::ranges::copy_if(symbols_, std::back_inserter(symbols),
                       [](const Symbol& symbol) { return symbol.is_function || !symbol.module.empty(); });
  for (Symbol symbol : other.symbols_) {
    if (symbol.is_function || !symbol.module.empty()) continue;
    if (lf_is_kernel_address(symbol.address)) symbol.address += slide;  // Not per-CPU offsets.
    symbols.push_back(symbol);
  }
  auto storage = storage_;
  storage.insert(storage.end(), other.storage_.begin(), other.storage_.end());
  return {std::move(symbols), std::move(storage)};
}

}  // namespace lockfilter::kallsyms
