#include "filter/attach/relocation_types.hpp"

#include <bpf/btf.h>

#include <memory>
#include <unordered_map>

#include "base/errors.hpp"

namespace lockfilter {
namespace {

bool has_tag(const btf_type* type) {
  return type->name_off != 0 && (btf_is_composite(type) || btf_is_any_enum(type) || btf_is_typedef(type));
}

class TypeCopier {
 public:
  explicit TypeCopier(const btf* source) : source_(source) {}

  /// Returns the ID of the copy.
  __u32 copy(__u32 id) {
    if (id == 0) return 0;
    if (const auto known = copied_.find(id); known != copied_.end()) return known->second;
    const btf_type* original = btf__type_by_id(source_, id);
    const int added = copies_ ? btf__add_type(copies_.get(), source_, original) : -1;
    if (added < 0) throw errno_error("cannot copy the kernel's types");
    copied_.emplace(id, added);
    // Each copy can move the earlier ones in memory.
    const auto ours = [&] { return const_cast<btf_type*>(btf__type_by_id(copies_.get(), added)); };
    if (btf_is_ptr(original)) {
      ours()->type = 0;  // No relocation goes through a pointer.
    } else if (btf_is_typedef(original) || btf_is_mod(original)) {
      const __u32 inner = copy(original->type);
      ours()->type = inner;
    } else if (btf_is_array(original)) {
      const struct btf_array array = *btf_array(original);
      const struct btf_array copied { copy(array.type), copy(array.index_type), array.nelems };
      *btf_array(ours()) = copied;
    }
    for (unsigned i = 0; btf_is_composite(original) && i < btf_vlen(original); ++i) {
      const __u32 member = copy(btf_members(original)[i].type);
      btf_members(ours())[i].type = member;
    }
    return added;
  }

  std::string bytes() const {
    __u32 size = 0;
    const void* data = btf__raw_data(copies_.get(), &size);
    if (data == nullptr) throw errno_error("cannot copy the kernel's types");
    return {static_cast<const char*>(data), size};
  }

 private:
  const btf* source_;
  std::unique_ptr<btf, decltype(&btf__free)> copies_{btf__new_empty(), btf__free};
  std::unordered_map<__u32, __u32> copied_;
};

}  // namespace

std::string relocation_types(const kallsyms::Types& kernel, const btf* program) {
  TypeCopier copier(kernel.raw());
  for (__u32 own = 1, count = btf__type_cnt(program); own < count; ++own) {
    const btf_type* type = btf__type_by_id(program, own);
    if (!has_tag(type)) continue;
    // A suffix such as "___6_1" tells apart the program's versions of one type.
    const std::string_view name = btf__name_by_offset(program, type->name_off);
    for (const __u32 id : kernel.named(name.substr(0, name.find("___", 1)))) {
      if (has_tag(btf__type_by_id(kernel.raw(), id))) copier.copy(id);
    }
  }
  return copier.bytes();
}

}  // namespace lockfilter
