#include "profile/report/elf_functions.hpp"

#include <cxxabi.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <tuple>

#include "base/fd.hpp"
#include "base/system_error.hpp"

namespace lockfilter::report {
namespace {

/// The path comes from a recording, so it may name a device or a FIFO.
Fd open_regular_file(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) throw errno_error("cannot open ", path);
  if (!S_ISREG(status.st_mode)) throw Error(ErrorKind::failure, path + " is not a regular file");
  Fd file{::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  if (!file) throw errno_error("cannot open ", path);
  return file;
}

std::string demangled(const std::string& symbol) {
  std::string name = symbol.substr(0, symbol.find('@'));  // Without a version.
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return plain ? plain.get() : name;
}

}  // namespace

ElfFunctions::ElfFunctions(const std::string& path) {
  static const Dwfl_Callbacks callbacks{.find_debuginfo = dwfl_build_id_find_debuginfo};
  const std::unique_ptr<Dwfl, void (*)(Dwfl*)> session(dwfl_begin(&callbacks), dwfl_end);
  Fd file = open_regular_file(path);
  Dwfl_Module* module = dwfl_report_elf(session.get(), path.c_str(), path.c_str(), file.get(), 0, true);
  if (module == nullptr) throw Error(ErrorKind::failure, concat("cannot read ", path, ": ", dwfl_errmsg(-1)));
  file.release();  // The session closes it.
  dwfl_report_end(session.get(), nullptr, nullptr);

  GElf_Addr bias = 0, address = 0;
  Elf* elf = dwfl_module_getelf(module, &bias);
  GElf_Phdr segment{};
  for (int i = 0; gelf_getphdr(elf, i, &segment) != nullptr; ++i) {
    if (segment.p_type == PT_LOAD)
      segments_.push_back({segment.p_offset, segment.p_filesz, segment.p_vaddr + bias});
  }
  const unsigned char* id = nullptr;
  if (const int size = dwfl_module_build_id(module, &id, &address); size > 0) build_id_.assign(id, id + size);

  const int count = dwfl_module_getsymtab(module);
  for (int i = 0; i < count; ++i) {
    GElf_Sym symbol{};
    const char* name = dwfl_module_getsym_info(module, i, &symbol, &address, nullptr, nullptr, nullptr);
    if (name != nullptr && GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size > 0) {
      functions_.push_back({address, symbol.st_size, name});
    }
  }
  // Of the names for one address, the plainest comes last, where name_at() finds it.
  std::ranges::sort(functions_, {}, [](const Function& function) {
    return std::tuple(function.address, ~function.name.find_first_not_of('_'), ~function.name.size());
  });
}

std::string ElfFunctions::name_at(std::uint64_t file_offset) const {
  const auto segment = std::ranges::find_if(segments_, [&](const Segment& candidate) {
    return file_offset - candidate.file_offset < candidate.size;
  });
  if (segment == segments_.end()) return {};
  const std::uint64_t address = file_offset - segment->file_offset + segment->address;
  const auto next = std::ranges::upper_bound(functions_, address, {}, &Function::address);
  if (next == functions_.begin() || address - next[-1].address >= next[-1].size) return {};
  return demangled(next[-1].name);
}

}  // namespace lockfilter::report
