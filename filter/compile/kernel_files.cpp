// A kernel that is known only by its files.
#include "base/errors.hpp"
#include "base/file.hpp"
#include "filter/compile/internals.hpp"
#include "kallsyms/symbol_file.hpp"
#include "kallsyms/vmlinux.hpp"

namespace lockfilter {
namespace {

using kallsyms::SymbolTable;
using kallsyms::Types;
using kallsyms::Vmlinux;

template <class Value>
std::function<Value()> given(std::optional<Value> value, const std::string& what,
                             const std::string& options) {
  return [value = std::move(value), what, options]() mutable {
    if (!value) throw usage_error(formatted("no file gives the kernel's {}", what), "add " + options);
    return std::move(*value);  // It is asked for once.
  };
}

std::optional<Types> read_types(const KernelFiles& files, const Vmlinux* image) {
  if (!files.btf.empty() && Vmlinux::is_elf(files.btf))
    return Types(Vmlinux(files.btf).section(".BTF"), files.btf);
  const std::string_view own = image ? image->section(".BTF") : "";
  if (files.btf.empty()) return own.empty() ? std::nullopt : std::optional(Types(own, files.vmlinux));
  const std::string bytes = read_file(files.btf);
  Types types(bytes, files.btf);
  if (!own.empty() && own != bytes) {
    throw usage_error(formatted("{} is from another kernel than {}", files.btf, files.vmlinux),
                      "leave out --btf");
  }
  return types;
}

std::optional<SymbolTable> read_symbols(const KernelFiles& files, Vmlinux* image) {
  if (files.kallsyms.empty()) return image ? std::optional(image->symbols()) : std::nullopt;
  SymbolTable listed = kallsyms::read_symbol_list(files.kallsyms);
  if (!image || listed.addresses_hidden()) return listed;
  if (image->section(".symtab").empty()) {
    const kallsyms::Symbol* start = listed.unique("_stext");
    image->move_by(start ? start->address - image->text_address() : 0);
    return listed;
  }
  const SymbolTable linked = image->symbols();
  const Address slide = kallsyms::slide_between(listed, linked, files.vmlinux);
  image->move_by(slide);
  return listed.with_variables_of(linked, slide);
}

}  // namespace

// All is read at once, so that a bad file is an error even if the filter does not need it.
Kernel Kernel::from_files(const KernelFiles& files) {
  const auto image = files.vmlinux.empty() ? nullptr : std::make_shared<Vmlinux>(files.vmlinux);
  auto symbols = read_symbols(files, image.get());
  auto types = read_types(files, image.get());
  if (symbols && types && symbols->unique("mutex_unlock") &&
      types->is_realtime() != (symbols->unique("rt_spin_unlock") != nullptr)) {
    throw usage_error("the symbols and the BTF are from different kernels: only one is PREEMPT_RT",
                      "give files of the same kernel");
  }
  std::optional<std::shared_ptr<const kallsyms::Memory>> memory;
  if (image) memory = image;
  return Kernel(std::make_shared<Machine>(
      kallsyms::KernelView::Sources{given(std::move(symbols), "symbols", "--kallsyms or --vmlinux"),
                                    given(std::move(types), "types", "--btf or --vmlinux"),
                                    given(memory, "code, as --vmlinux would", "--vmlinux")}));
}

}  // namespace lockfilter
