#pragma once

#include "filter/attach/slab_caches.hpp"
#include "session/cgroups.hpp"
#include "session/lock_names.hpp"
#include "session/symbols.hpp"
#include "waits/kernel.hpp"

namespace lockfilter::blame {

/// Answers the ledger's questions from the running kernel.
class LiveKernel : public waits::KernelFacts {
 public:
  explicit LiveKernel(const LiveMachine& machine);

  bool is_realtime() const override { return is_realtime_; }
  const kallsyms::Functions& functions() override { return symbols_.known(); }
  std::string function_at(Address address) override;
  std::string slab_cache_at(Address address) override { return slab_caches_.name_at(address); }
  std::string cgroup_path(std::uint64_t id) override { return cgroups_.path_of(id); }
  session::NamedLock name(session::LockId lock) override { return names_.name(lock); }

 private:
  bool is_realtime_;
  session::Symbols symbols_;
  SlabCaches slab_caches_;
  session::Cgroups cgroups_;
  session::LockNames names_;
};

}  // namespace lockfilter::blame
