#include "kallsyms/symbols.hpp"

#include <algorithm>
#include <tuple>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace lockfilter::kallsyms {
namespace {

/// No static variable or function comes near this, so a longer gap is a hole in the layout.
constexpr Address largest_symbol = 8 << 20;

std::string_view take_word(std::string_view& line) {
  const auto* end = std::find_if(line.begin(), line.end(), [](char c) { return c == ' ' || c == '\t'; });
  const std::string_view word(line.begin(), end);
  line = trim({end, line.end()});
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
std::shared_ptr<const std::string> copy_names(std::vector<Symbol>& symbols) {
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
  std::vector<Symbol> symbols;
  symbols.reserve(text.size() / 36);
  std::string_view rest = text;
  const char line_end = rest.find('\n') == std::string_view::npos ? '\r' : '\n';
  for (std::size_t number = 1; !rest.empty(); ++number) {
    const std::size_t length = std::min(rest.find(line_end), rest.size());
    const std::string_view line = trim(rest.substr(0, length));
    rest.remove_prefix(std::min(length + 1, rest.size()));
    if (line.empty() || line.starts_with('#') || is_undefined(line)) continue;
    if (line.ends_with("-dbg package")) {
      throw usage_error(origin + " is Debian's placeholder, not a System.map",
                        "the real one comes with linux-image-$(uname -r)-dbg");
    }
    const auto symbol = parse_line(line);
    if (!symbol) {
      throw usage_error(
          formatted("{}, line {}: '{}' is not ADDRESS TYPE NAME", origin, number, line.substr(0, 60)),
          rest.empty() && number > 1 ? "the file seems truncated; copy it again"
                                     : "give a copy of /proc/kallsyms, or a System.map");
    }
    if (!is_function_prefix(symbol->name) && (with_generated_code || !is_generated_code(*symbol)))
      symbols.push_back(*symbol);
  }
  if (symbols.empty()) {
    throw usage_error(origin + " lists no symbols", "copy /proc/kallsyms with cat, as root");
  }
  auto names = copy_names(symbols);
  return {std::move(symbols), {std::move(names)}};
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
  const auto aliases = at(after[-1].address);
  const Symbol& best = *std::ranges::min_element(aliases, {}, unlikeliness);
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
