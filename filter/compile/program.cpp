// The public face of the compiler.
#include "filter/compile/compiler.hpp"
#include "grammar/parse.hpp"
#include "kallsyms/catalog.hpp"

namespace lockfilter {

const std::string& Program::text() const { return plan_->text; }
const std::vector<Lock>& Program::locks() const { return plan_->locks; }
const std::vector<std::string>& Program::warnings() const { return plan_->warnings; }

Program compile(std::string_view filter, const Kernel& kernel) { return compile(filter, kernel, {}); }

std::string canonical_text(std::string_view filter) { return canonical(grammar::parse(filter)); }

LockList Kernel::locks(const std::string& glob) const {
  LockList list;
  list.locks = kallsyms::list_locks(machine_->kernel(), glob, list.warnings);
  for (std::string& warning : machine_->warnings()) list.warnings.push_back(std::move(warning));
  return list;
}

}  // namespace lockfilter
