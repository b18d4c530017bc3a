#include "filter/attach/process_variables.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>

#include "base/errors.hpp"
#include "base/process.hpp"
#include "base/suggest.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "kallsyms/build_id.hpp"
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

constexpr std::size_t largest_table = 256 << 20, largest_note = 1 << 20, max_files = 256;

/// As a filter can spell it: demangled if that is no more than a qualified name.
std::string spelling_of(const std::string& symbol) {
  std::string name = demangled(symbol);
  constexpr std::string_view anonymous = "(anonymous namespace)::";
  if (const std::size_t at = name.find(anonymous); at != std::string::npos) name.erase(at, anonymous.size());
  return name.find_first_of(" (<[{") == std::string::npos ? name : symbol;
}

/// The file's owner could have put a device there, which merely opening would disturb.
Fd open_regular_file(const std::string& path, std::optional<std::uint64_t> inode = std::nullopt) {
  const Fd place{::open(path.c_str(), O_PATH | O_CLOEXEC)};
  struct stat status {};
  if (::fstat(place.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
      static_cast<std::uint32_t>(status.st_ino ^ inode.value_or(status.st_ino)) != 0)
    return {};
  return Fd{::open(formatted("/proc/self/fd/{}", place.get()).c_str(), O_RDONLY | O_CLOEXEC)};
}

std::string folder_of(int pid) { return live_folder(formatted("/proc/{}", pid)); }

Fd open_mapped_file(int pid, const UserMapping& file) {
  // The last is the very file, even if it has been replaced, but takes mmap_lock and more privilege.
  const std::string process = folder_of(pid);
  for (const std::string& path :
       {formatted("{}/root{}", process, file.path), process + "/exe", file.path,
        formatted("{}/map_files/{}-{}", process, hex(file.start).substr(2), hex(file.end).substr(2))}) {
    if (Fd opened = open_regular_file(path, file.inode)) return opened;
  }
  return {};
}

std::unique_ptr<Elf, int (*)(Elf*)> open_elf(int file) {
  elf_version(EV_CURRENT);
  return {elf_begin(file, ELF_C_READ, nullptr), elf_end};
}

/// The first of its sections for which `is_wanted` says so.
Elf_Scn* find_section(Elf* elf, const std::function<bool(const GElf_Shdr&)>& is_wanted) {
  GElf_Shdr header{};
  Elf_Scn* section = elf_nextscn(elf, nullptr);
  while (section != nullptr && (gelf_getshdr(section, &header) == nullptr || !is_wanted(header)))
    section = elf_nextscn(elf, section);
  return section;
}

/// Empty if there is no such section.
std::string_view section_named(Elf* elf, std::string_view wanted) {
  std::size_t names = 0;
  elf_getshdrstrndx(elf, &names);
  const Elf_Data* data =
      elf_rawdata(find_section(elf,
                               [&](const GElf_Shdr& header) {
                                 const char* name = elf_strptr(elf, names, header.sh_name);
                                 return name != nullptr && name == wanted && header.sh_size <= largest_note;
                               }),
                  nullptr);
  return data != nullptr && data->d_buf != nullptr
             ? std::string_view(static_cast<const char*>(data->d_buf), data->d_size)
             : "";
}

std::string build_id_of(Elf* elf) { return kallsyms::build_id_in(section_named(elf, ".note.gnu.build-id")); }

void add_symbols(Elf* elf, GElf_Word table, ElfVariables& variables) {
  for (const auto& [name, symbol] : kallsyms::elf_symbols(elf, table, largest_table)) {
    variables.is_stripped &= table != SHT_SYMTAB;
    if (GELF_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_size >= sizeof(int))
      variables.symbols.push_back({symbol.st_value, symbol.st_size, spelling_of(name)});
  }
}

ElfVariables read_variables(int pid, const UserMapping& mapping) {
  const Fd file = open_mapped_file(pid, mapping);
  const auto elf = open_elf(file.get());
  ElfVariables variables;
  GElf_Phdr segment{};
  for (int i = 0; gelf_getphdr(elf.get(), i, &segment) != nullptr; ++i) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0) variables.code.push_back(segment);
  }
  for (const GElf_Word table : {SHT_SYMTAB, SHT_DYNSYM}) add_symbols(elf.get(), table, variables);

  const std::string build_id = build_id_of(elf.get());
  const std::string_view link = section_named(elf.get(), ".gnu_debuglink");
  for (const auto& place :
       kallsyms::debug_file_places(build_id, mapping.path, link.substr(0, link.find('\0')))) {
    for (const std::string& root : {folder_of(pid) + "/root", std::string()}) {
      if (!variables.is_stripped || build_id.empty()) return variables;
      const Fd debug_file = open_regular_file(root + place.native());
      if (const auto debug = open_elf(debug_file.get()); build_id_of(debug.get()) == build_id)
        add_symbols(debug.get(), SHT_SYMTAB, variables);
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
    if (is_new) known->second = read_variables(pid, file);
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

std::vector<std::string> ProcessVariables::constants_at(int pid, Address mm,
                                                        const std::vector<Address>& addresses) {
  // A file's constants lie after its code too.
  const std::vector<UserMapping>& code = code_of(pid, mm);
  const auto next = addresses.empty()
                        ? code.begin()
                        : std::ranges::upper_bound(code, addresses.front(), {}, &UserMapping::start);
  if (next == code.begin()) return {};
  const auto read = [files = files_, pid, file = next[-1], addresses] {
    const Address bias = files->variables_of(pid, file).bias_in(file).value_or(0);
    const Fd opened = open_mapped_file(pid, file);
    const auto elf = open_elf(opened.get());
    return transformed(addresses, [&](Address address) {
      Address offset = 0;
      const Elf_Data* data =
          elf_getdata(find_section(elf.get(),
                                   [&](const GElf_Shdr& header) {
                                     offset = address - bias - header.sh_addr;
                                     return header.sh_type == SHT_PROGBITS && offset < header.sh_size;
                                   }),
                      nullptr);
      if (data == nullptr || offset >= data->d_size) return std::string();
      const char* text = static_cast<const char*>(data->d_buf) + offset;
      return std::string(text, ::strnlen(text, std::min<std::size_t>(data->d_size - offset, NAME_MAX)));
    });
  };
  if (auto texts = helper_.try_call(read)) return std::move(*texts);
  files_ = std::make_shared<Files>();
  return {};
}

bool ProcessVariables::runs_go(int pid) {
  const auto check = [pid] {
    const Fd program{::open(formatted("/proc/{}/exe", pid).c_str(), O_RDONLY | O_CLOEXEC)};
    return !section_named(open_elf(program.get()).get(), ".go.buildinfo").empty();
  };
  return helper_.try_call(check).value_or(false);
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
