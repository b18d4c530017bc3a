#include "filter/attach/engine.hpp"

#include <bpf/bpf.h>

#include "filter/compile/internals.hpp"

namespace lockfilter {

Engine::Engine(const Program& program)
    : plan_(Internals::plan(program)),
      tracker_(plan_, plan_->needs.holds ? Tracker::Own::hooks : Tracker::Own::nothing),
      globs_(create_array<lf_glob>("lf_globs", plan_->globs.size(), BPF_F_RDONLY_PROG)) {
  for (__u32 index = 0; index < plan_->globs.size(); ++index) store(globs_.get(), index, plan_->globs[index]);
}

void Engine::prepare(bpf_object* object) const {
  tracker_.prepare(object);
  set_constants(object, LF_PROGRAM_SECTION, plan_->program);
  share_maps(object, {{"lf_globs", globs_}});
}

}  // namespace lockfilter
