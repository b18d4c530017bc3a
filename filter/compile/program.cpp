// The public face of the compiler.
#include "filter/compile/compiler.hpp"
#include "filter/compile/internals.hpp"
#include "grammar/parse.hpp"
#include "kallsyms/catalog.hpp"

namespace lockfilter {

static_assert(grammar::max_predicates == LF_MAX_STEPS);

const std::string& Program::text() const { return plan_->text; }
const std::vector<Lock>& Program::locks() const { return plan_->locks; }
const std::vector<std::string>& Program::warnings() const { return plan_->warnings; }

Program compile(std::string_view filter, const Kernel& kernel,
                const std::vector<grammar::Field>& event_fields, RecorderNeeds needs) {
  return Internals::program(
      make_plan(grammar::parse(filter, event_fields), Internals::machine(kernel), needs));
}

Program compile(std::string_view filter, const Kernel& kernel) { return compile(filter, kernel, {}); }

std::string canonical_text(std::string_view filter) { return canonical(grammar::parse(filter)); }

LockList Kernel::locks(const std::string& glob) const {
  LockList list;
  list.locks = kallsyms::list_locks(machine_->kernel(), glob, list.warnings);
  for (std::string& warning : machine_->warnings()) list.warnings.push_back(std::move(warning));
  return list;
}

}  // namespace lockfilter
