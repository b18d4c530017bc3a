#include "kallsyms/kernel_view.hpp"

#include "base/errors.hpp"

namespace lockfilter::kallsyms {

template <class T>
template <class Make>
const T* KernelView::Part<T>::try_get(const Make& make) {
  try {
    if (!value && !failure) value.emplace(make());
  } catch (const Error& error) {
    failure = error;
  }
  return value ? &*value : nullptr;
}

const SymbolTable* KernelView::try_symbols() const {
  return symbols_.try_get([this] {
    SymbolTable symbols = sources_.symbols();
    if (symbols.addresses_hidden()) {
      throw Error(ErrorKind::privilege, "kallsyms shows only zeros for addresses",
                  "reading them takes CAP_SYSLOG and kernel.kptr_restrict below 2; "
                  "mmap_lock, rcu and current->... paths work without them");
    }
    return symbols;
  });
}

const Types* KernelView::try_types() const { return types_.try_get(sources_.types); }

const CallSiteScanner* KernelView::try_scanner() const {
  return scanner_.try_get([this] {
    const SymbolTable& table = symbols();
    memory_ = sources_.memory();
    CallSiteScanner scanner(table, *memory_);
    if (!scanner.readable()) throw unsupported_error("the kernel's code cannot be read");
    return scanner;
  });
}

const SymbolTable& KernelView::symbols() const {
  return try_symbols() ? *symbols_.value : throw Error(*symbols_.failure);
}

const Types& KernelView::types() const { return try_types() ? *types_.value : throw Error(*types_.failure); }

const CallSiteScanner& KernelView::scanner() const {
  return try_scanner() ? *scanner_.value : throw Error(*scanner_.failure);
}

std::string KernelView::why_no_scanner() const { return try_scanner() ? "" : scanner_.failure->what(); }

bool KernelView::is_realtime() const {
  if (const Types* btf = try_types()) return btf->is_realtime();
  return try_symbols() && symbols().unique("rt_spin_lock");
}

}  // namespace lockfilter::kallsyms
