// Waits for another task that looks up the same name. The dentry does not say which task that is.
#include "stalls/kinds/kinds.hpp"

namespace lockfilter::stalls::snapshot {
namespace {

/// An open and the reading of a folder may look up a name too.
bool looks_up_names(const Activity& activity) {
  return activity.passes_through({"lookup", "open", "readdir", "iterate_dir"});
}

class LookupFinder : public Finder {
 public:
  using Finder::Finder;

  bool suits(const Sleeper& sleeper) const override {
    return sleeper.is_blocked() && (sleeper.is_in("d_alloc_parallel") || sleeper.is_in("__d_alloc_parallel"));
  }

  std::optional<Wait> find(const Sleeper& sleeper) override {
    const auto dentry =
        std::ranges::find_if(sleeper.words, [this](Address word) { return is_being_looked_up(word); });
    if (dentry == sleeper.words.end()) return std::nullopt;

    const std::string folder =
        table_.names.name_of("struct dentry", structs_.read(*dentry, "dentry", "d_parent"), structs_).text;
    const std::string path =
        formatted("{}{}{}", folder, folder.ends_with('/') ? "" : "/",
                  table_.machine.memory().text_at(structs_.read(*dentry, "dentry", "d_name.name")));
    return Wait{.what = {"lookup", path, "a lookup of " + printable(path), "looks up " + printable(path)},
                .clues = Clues{.held = *dentry, .holders = 1, .may_hold = looks_up_names}};
  }

 private:
  bool is_being_looked_up(Address dentry) const {
    const Address super_block = structs_.read(dentry, "dentry", "d_sb");
    if (super_block == 0 ||
        structs_.read(structs_.read(super_block, "super_block", "s_root"), "dentry", "d_sb") != super_block)
      return false;
    // 7.3 has taken the link out of its named union.
    const Address link = structs_.read(dentry, "dentry", "d_u.d_in_lookup_hash.pprev") |
                         structs_.read(dentry, "dentry", "d_in_lookup_hash.pprev");
    return link != 0 && structs_.read(dentry, "dentry", "d_inode") == 0 &&
           structs_.read(structs_.read(dentry, "dentry", "d_parent"), "dentry", "d_sb") == super_block;
  }
};

}  // namespace

const WaitKind lookup_kind{
    {"waits for lookups of names",
     "dentry.d_parent dentry.d_name.name dentry.d_sb dentry.d_inode super_block.s_root "
     "dentry.d_u.d_in_lookup_hash.pprev|dentry.d_in_lookup_hash.pprev"},
    make_finder<LookupFinder>};

}  // namespace lockfilter::stalls::snapshot
