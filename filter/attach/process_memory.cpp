#include "filter/attach/process_memory.hpp"

#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <algorithm>
#include <set>

#include "base/file.hpp"
#include "base/process.hpp"
#include "base/suggest.hpp"
#include "base/text.hpp"

namespace lockfilter {

struct ElfVariable {
  Address address;
  std::uint64_t size;
  std::string name;
};

/// Its addresses count from its first segment.
struct ElfVariables {
  std::vector<ElfVariable> symbols;
  bool is_stripped = true;
};

namespace {

constexpr std::size_t largest_table = 256 << 20, most_files = 256;

/// As a filter can spell it: demangled if that is no more than a qualified name.
std::string spelling_of(const std::string& symbol) {
  std::string name = demangled(symbol);
  constexpr std::string_view anonymous = "(anonymous namespace)::";
  if (const std::size_t at = name.find(anonymous); at != std::string::npos) name.erase(at, anonymous.size());
  return name.find_first_of(" (<[{") == std::string::npos ? name : symbol;
}

void add_symbols(Elf* elf, Elf_Scn* section, const GElf_Shdr& header, Address base, ElfVariables& variables) {
  GElf_Shdr names{};
  if (header.sh_size > largest_table || !gelf_getshdr(elf_getscn(elf, header.sh_link), &names) ||
      names.sh_size > largest_table)
    return;
  variables.is_stripped &= header.sh_type != SHT_SYMTAB;
  Elf_Data* data = elf_getdata(section, nullptr);
  GElf_Sym symbol{};
  for (int i = 0; gelf_getsym(data, i, &symbol) != nullptr; ++i) {
    const char* name = elf_strptr(elf, header.sh_link, symbol.st_name);
    if (name && GELF_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_shndx != SHN_UNDEF &&
        symbol.st_size >= sizeof(int))
      variables.symbols.push_back({symbol.st_value - base, symbol.st_size, spelling_of(name)});
  }
}

ElfVariables read_variables(int file) {
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_begin(file, ELF_C_READ, nullptr), elf_end);
  GElf_Phdr segment{};
  for (int i = 0; gelf_getphdr(elf.get(), i, &segment) != nullptr && segment.p_type != PT_LOAD; ++i) continue;
  ElfVariables variables;
  GElf_Shdr header{};
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf.get(), section)) != nullptr;) {
    if (gelf_getshdr(section, &header) && (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM))
      add_symbols(elf.get(), section, header, segment.p_vaddr - segment.p_offset, variables);
  }
  return variables;
}

}  // namespace

std::string read_memory(HelperThread& helper, int tid, Address address, std::size_t size) {
  const auto read = [=] {
    std::string bytes(size, '\0');
    const iovec local{bytes.data(), size},
        remote{reinterpret_cast<void*>(address), size};  // NOLINT(*int-to-ptr): it is another's.
    return bytes.erase(std::max<ssize_t>(::process_vm_readv(tid, &local, 1, &remote, 1, 0), 0));
  };
  return helper.try_call(read).value_or("");
}

struct ProcessVariables::Files {
  struct Loaded {
    Address start;
    std::string range, identity, path;
  };

  /// The files that it runs code from, in order of address. The answer is kept for a moment.
  const std::vector<Loaded>& loaded_by(int pid) {
    const auto now = std::chrono::steady_clock::now();
    if (pid == listed_pid && now - listed_at < std::chrono::milliseconds{500}) return loaded;
    loaded.clear();
    std::map<std::string, Loaded> starts;
    const std::string listing = read_file(live_folder(concat("/proc/", pid)) + "/maps");
    for (const std::string_view line : split(listing, '\n')) {
      const auto words = split(line, ' ');  // "7f00-7f80 r-xp 1000 fe:00 42   /usr/lib/x"
      if (words.size() < 6 || !words[5].starts_with('/')) continue;
      const std::string identity = concat(words[3], " ", words[4]);
      if (parse_unsigned(words[2], 16) == 0) {
        starts[identity] = {parse_unsigned(words[0].substr(0, words[0].find('-')), 16).value_or(0),
                            std::string(words[0]), identity, std::string(line.substr(line.find('/')))};
      }
      if (auto start = words[1][2] == 'x' ? starts.extract(identity) : decltype(starts)::node_type{})
        loaded.push_back(std::move(start.mapped()));
    }
    listed_pid = pid;
    listed_at = now;
    return loaded;
  }

  const ElfVariables& variables_of(int pid, const Loaded& file) {
    if (by_identity.size() >= most_files) by_identity.clear();
    const auto [known, is_new] = by_identity.try_emplace(file.identity);
    if (!is_new) return known->second;
    // The first is the very file, even if it has been replaced, but takes more privilege.
    for (const std::string& path :
         {concat("/proc/", pid, "/map_files/", file.range.substr(file.range.find_first_not_of('0'))),
          concat("/proc/", pid, "/root", file.path)}) {
      // Its owner could have put a device there, which only opening would disturb.
      const Fd place{::open(path.c_str(), O_PATH | O_CLOEXEC)};
      struct stat status {};
      if (::fstat(place.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
          !file.identity.ends_with(concat(" ", status.st_ino)))
        continue;
      const Fd opened{::open(concat("/proc/self/fd/", place.get()).c_str(), O_RDONLY | O_CLOEXEC)};
      if (opened) return known->second = read_variables(opened.get());
    }
    return known->second;
  }

  std::map<Address, std::uint64_t> all_named(int pid, const std::string& name) {
    std::map<Address, std::uint64_t> sizes;
    for (const Loaded& file : loaded_by(pid)) {
      for (const ElfVariable& symbol : variables_of(pid, file).symbols) {
        if (symbol.name == name) sizes[file.start + symbol.address] = symbol.size;
      }
    }
    return sizes;
  }

  Error lack_of(int pid, const std::string& name) {
    const std::string cause = concat("process ", pid, " has no variable named ", name);
    constexpr std::string_view by_address = "give its address instead, which lockfilter blame prints";
    if (loaded_by(pid).empty()) return {ErrorKind::usage, cause, std::string(by_address)};
    const ElfVariables& program = variables_of(pid, loaded.front());
    if (program.is_stripped)
      return {ErrorKind::usage, concat(cause, ": ", loaded.front().path, " is stripped"),
              std::string(by_address)};
    std::vector<std::string_view> names;
    names.reserve(program.symbols.size());
    for (const ElfVariable& symbol : program.symbols) names.push_back(symbol.name);
    return {ErrorKind::usage, cause, did_you_mean(name, names, concat("if it is on the heap, ", by_address))};
  }

  int listed_pid = 0;
  std::chrono::steady_clock::time_point listed_at;
  std::vector<Loaded> loaded;
  std::map<std::string, ElfVariables> by_identity;
};

ProcessVariables::ProcessVariables() : files_(std::make_shared<Files>()) {}

Machine::Variable ProcessVariables::named(int pid, const std::string& name) {
  const auto find = [files = files_, pid, name] {
    const auto sizes = files->all_named(pid, name);
    if (sizes.empty()) throw files->lack_of(pid, name);
    std::vector<std::string> addresses;
    addresses.reserve(sizes.size());
    for (const auto& [address, size] : sizes) addresses.push_back(hex(address));
    if (sizes.size() > 1) {
      throw Error(ErrorKind::usage, concat("process ", pid, " has ", sizes.size(), " variables named ", name),
                  "give one's address: " + first_few(addresses, ", "));
    }
    return Machine::Variable{sizes.begin()->first, sizes.begin()->second};
  };
  if (const auto variable = helper_.try_call(find)) return *variable;
  files_ = std::make_shared<Files>();
  throw Error(ErrorKind::failure, concat("the memory map or the files of process ", pid, " do not answer"),
              "give the mutex's address");
}

std::string ProcessVariables::name_at(int pid, Address address) {
  const auto find = [files = files_, pid, address]() -> std::string {
    const std::vector<Files::Loaded>& loaded = files->loaded_by(pid);
    const auto next = std::ranges::upper_bound(loaded, address, {}, &Files::Loaded::start);
    if (next == loaded.begin()) return {};
    const std::vector<ElfVariable>& symbols = files->variables_of(pid, next[-1]).symbols;
    const Address place = address - next[-1].start;
    const auto symbol = std::ranges::find_if(
        symbols, [&](const ElfVariable& each) { return place - each.address < each.size; });
    if (symbol == symbols.end()) return {};
    const auto is_namesake = [&](const ElfVariable& other) {
      return other.name == symbol->name && other.address != symbol->address;
    };
    if (std::ranges::any_of(symbols, is_namesake)) return {};
    // One that is larger than any lock has it inside.
    constexpr std::uint64_t largest_lock = 56;
    return place == symbol->address && symbol->size <= largest_lock
               ? symbol->name
               : concat(symbol->name, "+", place - symbol->address);
  };
  try {
    if (const auto name = helper_.try_call(find)) return *name;
    files_ = std::make_shared<Files>();
  } catch (const Error&) {
    return {};  // It has ended, or is another user's.
  }
  return {};
}

}  // namespace lockfilter
