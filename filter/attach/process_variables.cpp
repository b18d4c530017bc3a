#include "filter/attach/process_variables.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "base/errors.hpp"
#include "base/process.hpp"
#include "base/suggest.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "kallsyms/elf_symbols.hpp"

namespace lockfilter {

struct ElfVariable {
  Address address;
  std::uint64_t size;
  std::string name;
};

struct ElfVariables {
  std::vector<ElfVariable> symbols;
  std::vector<GElf_Phdr> code;
  bool is_stripped = true;

  /// What to add to its addresses, where that is a mapping of its code.
  std::optional<Address> bias_in(const UserMapping& mapping) const {
    const auto segment = std::ranges::find_if(code, [&](const GElf_Phdr& each) {
      return mapping.file_offset + LF_PAGE_SIZE > each.p_offset &&
             mapping.file_offset < each.p_offset + each.p_filesz;
    });
    if (segment == code.end()) return std::nullopt;
    return mapping.start - mapping.file_offset + segment->p_offset - segment->p_vaddr;
  }
};

namespace {

constexpr std::size_t largest_table = 256 << 20, max_files = 256;

/// As a filter can spell it: demangled if that is no more than a qualified name.
std::string spelling_of(const std::string& symbol) {
  std::string name = demangled(symbol);
  constexpr std::string_view anonymous = "(anonymous namespace)::";
  if (const std::size_t at = name.find(anonymous); at != std::string::npos) name.erase(at, anonymous.size());
  return name.find_first_of(" (<[{") == std::string::npos ? name : symbol;
}

ElfVariables read_variables(int file) {
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_begin(file, ELF_C_READ, nullptr), elf_end);
  ElfVariables variables;
  GElf_Phdr segment{};
  for (int i = 0; gelf_getphdr(elf.get(), i, &segment) != nullptr; ++i) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0) variables.code.push_back(segment);
  }
  for (const GElf_Word table : {SHT_SYMTAB, SHT_DYNSYM}) {
    for (const auto& [name, symbol] : kallsyms::elf_symbols(elf.get(), table, largest_table)) {
      variables.is_stripped &= table != SHT_SYMTAB;
      if (GELF_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_size >= sizeof(int))
        variables.symbols.push_back({symbol.st_value, symbol.st_size, spelling_of(name)});
    }
  }
  return variables;
}

}  // namespace

struct ProcessVariables::Files {
  using Code = std::vector<UserMapping>;

  const ElfVariables& variables_of(int pid, const UserMapping& file) {
    if (by_identity.size() >= max_files) by_identity.clear();
    const auto [known, is_new] =
        by_identity.try_emplace({file.device_major, file.device_minor, file.inode, file.file_version});
    if (!is_new) return known->second;
    // The last is the very file, even if it has been replaced, but takes mmap_lock and more privilege.
    const std::string process = live_folder(formatted("/proc/{}", pid));
    for (const std::string& path :
         {formatted("{}/root{}", process, file.path), process + "/exe", file.path,
          formatted("{}/map_files/{}-{}", process, hex(file.start).substr(2), hex(file.end).substr(2))}) {
      // The file's owner could have put a device there, which merely opening would disturb.
      const Fd place{::open(path.c_str(), O_PATH | O_CLOEXEC)};
      struct stat status {};
      if (::fstat(place.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
          static_cast<std::uint32_t>(status.st_ino ^ file.inode) != 0)
        continue;
      const Fd opened{::open(formatted("/proc/self/fd/{}", place.get()).c_str(), O_RDONLY | O_CLOEXEC)};
      if (opened) return known->second = read_variables(opened.get());
    }
    return known->second;
  }

  std::map<Address, std::uint64_t> all_named(int pid, const Code& code, const std::string& name) {
    std::map<Address, std::uint64_t> sizes;
    for (const UserMapping& file : code) {
      const ElfVariables& variables = variables_of(pid, file);
      const auto bias = variables.bias_in(file);
      for (const ElfVariable& symbol : variables.symbols) {
        if (bias && symbol.name == name) sizes[*bias + symbol.address] = symbol.size;
      }
    }
    return sizes;
  }

  Error lack_of(int pid, const Code& code, const std::string& name) {
    const std::string cause = formatted("process {} has no variable named {}", pid, name);
    constexpr std::string_view by_address = "give its address instead, which lockfilter blame prints";
    if (code.empty()) return {ErrorKind::usage, cause, std::string(by_address)};
    const ElfVariables& program = variables_of(pid, code.front());
    if (program.is_stripped)
      return {ErrorKind::usage, formatted("{}: {} is stripped", cause, code.front().path),
              std::string(by_address)};
    const auto names = transformed<std::string_view>(program.symbols, &ElfVariable::name);
    return {ErrorKind::usage, cause,
            did_you_mean(name, names, formatted("if it is on the heap, {}", by_address))};
  }

  std::map<std::array<std::uint64_t, 4>, ElfVariables> by_identity;
};

ProcessVariables::ProcessVariables(const UserMemory& memory)
    : memory_(memory), files_(std::make_shared<Files>()) {}

const std::vector<UserMapping>& ProcessVariables::code_of(int pid, Address mm) {
  const auto now = std::chrono::steady_clock::now();
  if (listed_ == std::pair(pid, mm) && now - listed_at_ < std::chrono::milliseconds{500}) return code_;
  listed_ = {pid, mm};
  listed_at_ = now;
  code_ = memory_.code_of(mm);
  std::erase_if(code_, [](const UserMapping& mapping) { return mapping.inode == 0; });
  return code_;
}

Machine::Variable ProcessVariables::named(int pid, Address mm, const std::string& name) {
  const auto find = [files = files_, pid, code = code_of(pid, mm), name] {
    const auto sizes = files->all_named(pid, code, name);
    if (sizes.empty()) throw files->lack_of(pid, code, name);
    if (sizes.size() > 1) {
      const auto addresses = transformed(sizes, [](const auto& each) { return hex(each.first); });
      throw usage_error(formatted("process {} has {} variables named {}", pid, sizes.size(), name),
                        "give one's address: " + first_few(addresses, ", "));
    }
    return Machine::Variable{sizes.begin()->first, sizes.begin()->second};
  };
  if (const auto variable = helper_.try_call(find)) return *variable;
  files_ = std::make_shared<Files>();
  throw Error(ErrorKind::failure, formatted("the files of process {} do not answer", pid),
              "give the mutex's address");
}

std::string ProcessVariables::name_at(int pid, Address mm, Address address) {
  // A file's variables lie after its code.
  const std::vector<UserMapping>& code = code_of(pid, mm);
  const auto next = std::ranges::upper_bound(code, address, {}, &UserMapping::start);
  if (next == code.begin()) return {};
  const auto find = [files = files_, pid, file = next[-1], address]() -> std::string {
    const ElfVariables& variables = files->variables_of(pid, file);
    const auto bias = variables.bias_in(file);
    if (!bias) return {};
    const std::vector<ElfVariable>& symbols = variables.symbols;
    const Address place = address - *bias;
    const auto symbol = std::ranges::find_if(
        symbols, [&](const ElfVariable& each) { return place - each.address < each.size; });
    if (symbol == symbols.end()) return {};
    const auto is_namesake = [&](const ElfVariable& other) {
      return other.name == symbol->name && other.address != symbol->address;
    };
    if (std::ranges::any_of(symbols, is_namesake)) return {};
    // A variable that is larger than any lock has the lock inside it.
    constexpr std::uint64_t largest_lock = 56;
    return place == symbol->address && symbol->size <= largest_lock
               ? symbol->name
               : formatted("{}+{}", symbol->name, place - symbol->address);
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
