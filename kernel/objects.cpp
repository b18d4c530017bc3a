#include "kernel/objects.hpp"

#include <algorithm>

#include "bpf/abi/blame.h"
#include "grammar/syntax.hpp"
#include "kallsyms/lock_classes.hpp"

namespace lockfilter::kernel {
namespace {

using kallsyms::StructReader;

/// The bytes of a waiter's sample, and beyond them memory as it is now.
class SampledMemory : public kallsyms::Memory {
 public:
  SampledMemory(const WaiterSample& waiter_sample, const Memory& now)
      : start_(waiter_sample.address - waiter_sample.bytes.size() / 2),
        bytes_(waiter_sample.bytes),
        now_(now) {}

  bool read(Address address, std::span<std::uint8_t> bytes) const override {
    const Address offset = address - start_;
    if (offset > bytes_.size() || bytes.size() > bytes_.size() - offset) return now_.read(address, bytes);
    std::ranges::copy(bytes_.subspan(offset, bytes.size()), bytes.begin());
    return true;
  }

 private:
  Address start_;
  std::span<const std::uint8_t> bytes_;
  const Memory& now_;
};

Address value_from(const lf_value& value, Address object, const StructReader& structs) {
  const auto read = [](const void* reader, __u64 address) -> __u64 {
    return static_cast<const StructReader*>(reader)->word_at(address);
  };
  return lf_value_from(&value, object, read, &structs);
}

/// An address comes back with the next object of its type, so each is told by what that one will not share.
std::array<std::uint64_t, 3> identity_of(std::string_view type, Address subject, const StructReader& then) {
  const auto number = [&](std::string_view member) -> std::uint64_t {
    return then.read<std::uint32_t>(subject, type.substr(type.find(' ') + 1), member);
  };
  if (type == "struct task_struct") {  // A process's threads take turns at standing for it.
    const Address leader = then.read(subject, "task_struct", "group_leader");
    return {number("tgid"), then.read(leader, "task_struct", "start_time")};
  }
  if (type == "struct inode") return {subject, then.read(subject, "inode", "i_ino"), number("i_generation")};
  if (type == "struct dentry") return {subject, then.read(subject, "dentry", "d_name.hash_len")};
  if (type == "struct super_block") return {subject, number("s_dev"), number("s_magic")};
  if (type == "struct gendisk") return {subject, number("diskseq")};
  if (type == "struct net_device") return {subject, number("ifindex")};
  if (type != "struct sock") return {subject};
  const Address socket = then.read(subject, "sock", "sk_socket");
  return {subject, socket, then.read(socket, "socket_alloc", "vfs_inode.i_ino")};
}

/// On PREEMPT_RT the tracepoints report several kinds alike.
LockKind as_reported(LockKind kind, bool is_realtime) {
  if (is_realtime && (kind == LockKind::spinlock || kind == LockKind::rt_mutex)) return LockKind::mutex;
  return is_realtime && kind == LockKind::rwlock ? LockKind::rwsem : kind;
}

}  // namespace

void Objects::add(KnownType type) {
  const KnownType& added = types_.emplace_back(std::move(type));
  for (kallsyms::Types::LockMember& member : added.types->locks_in(added.id)) {
    member.kind = as_reported(member.kind, machine_.kernel().is_realtime());
    candidate_of_class_.emplace(formatted("{}::{}", added.facts.name, member.path), candidates_.size());
    candidates_.push_back({&added, std::move(member)});
  }
}

void Objects::add_missing_types() {
  if (std::chrono::steady_clock::now() < next_try_) return;
  std::set<std::string_view> absent_modules;
  for (const ObjectType& facts : object_types()) {
    if (settled_.contains(&facts)) continue;
    if (!facts.module.empty() && !machine_.kernel().types().find_struct(facts.name) &&
        (absent_modules.contains(facts.module) || !machine_.module_types(std::string(facts.module)))) {
      absent_modules.insert(facts.module);
      continue;
    }
    settled_.insert(&facts);
    try {
      add(KnownType::of(facts, machine_));
    } catch (const Error&) {
      continue;  // This kernel's is not one that we can recognise, so its locks keep their addresses.
    }
  }
  next_try_ = std::chrono::steady_clock::now() + std::chrono::seconds{5};
}

void Objects::add_type_of_cache(const std::string& cache) {
  const auto [name, is_new] = caches_tried_.insert(cache);
  if (!is_new || !machine_.kernel().types().find_struct(cache) ||
      std::ranges::count(object_types(), cache, &ObjectType::name) > 0)
    return;
  try {
    add(KnownType::named(*name, machine_));
  } catch (const Error&) {
    return;  // It is merged with others.
  }
}

bool Objects::fits(const Candidate& candidate, const WaiterSample& waiter_sample, const StructReader& then) {
  const KnownType& type = *candidate.type;
  const Address object = candidate.object_around(waiter_sample.address);
  if (candidate.member.kind != as_reported(waiter_sample.kind, machine_.kernel().is_realtime()) ||
      !waiter_sample.caller.starts_with(type.facts.taken_by))
    return false;

  Address start = type.vmemmap;
  if (type.test.array == LF_IN_SLAB_CACHE) {
    const Slab slab = slabs_.slab_at(waiter_sample.address);
    if (slab.cache != type.test.cache) return false;
    start = slab.start;
  }
  return lf_is_element(&type.test, object, start) &&
         std::ranges::all_of(std::span(type.test.checks, type.test.check_count), [&](const auto& check) {
           const Address value = value_from(check[0], object, then);
           return value != 0 && value == value_from(check[1], object, then);
         });
}

std::shared_ptr<const LockObject> Objects::describe(const Candidate& candidate,
                                                    const WaiterSample& waiter_sample,
                                                    const StructReader& then,
                                                    const std::shared_ptr<const LockObject>& before) {
  const KnownType& type = *candidate.type;
  LockObject object{formatted("{}::{}", type.facts.name, candidate.member.path)};
  object.address = waiter_sample.address - candidate.member.offset;
  std::string subject_type;
  Address subject = 0;
  if (type.facts.subject) {
    const auto [value, id] = type.value_of(*type.facts.subject);
    subject_type = type.types->describe(id);
    subject = value_from(value, candidate.object_around(waiter_sample.address), then);
  }

  object.identity = identity_of(subject_type, subject, then);
  if (before && before->lock_class == object.lock_class && before->identity == object.identity) {
    // With waiters of two processes it is shared, or it is a later object. Either way it is not one's own.
    const bool is_shared = type.facts.is_waiters_own && !before->name.empty() &&
                           !waiter_sample.waiter.empty() && waiter_sample.waiter != before->name;
    return is_shared ? std::make_shared<const LockObject>(std::move(object)) : before;
  }

  const Paths::Path name = names_.name_of(subject_type, subject, then);
  object.name = type.facts.is_waiters_own ? waiter_sample.waiter : name.text;
  if (subject_type == "struct super_block") object.device = names_.device_of(subject);
  if (name.is_reachable && type.facts.from_inode) {
    object.exact_name =
        canonical(grammar::LockName{.form = grammar::LockForm::inode,
                                    .name = formatted("{}{}", *type.facts.from_inode, candidate.member.path),
                                    .owner = name.text});
  }
  return std::make_shared<const LockObject>(std::move(object));
}

/// BPF has found these from their objects, so there is nothing to test.
std::shared_ptr<const LockObject> Objects::around_unreported(const WaiterSample& waiter_sample,
                                                             const StructReader& then,
                                                             std::shared_ptr<const LockObject> before) {
  LockObject object{std::string(to_string(waiter_sample.kind))};
  std::string_view type = "struct inode";
  Address subject = 0;
  if (waiter_sample.kind == LockKind::vma) {
    type = "struct task_struct";
    object.address = then.container_of(waiter_sample.address, "mm_struct", "vma_writer_wait");
    subject = then.read(object.address, "mm_struct", "owner");
  } else if (waiter_sample.kind == LockKind::socket) {
    type = "struct sock";
    subject = object.address = then.container_of(waiter_sample.address, "sock", "sk_lock.owned");
  } else if (waiter_sample.kind == LockKind::folio) {
    // The mapping of anonymous memory has low bits set.
    const Address mapping = then.read(object.address = waiter_sample.address, "folio", "mapping");
    subject = mapping % sizeof(Address) == 0 ? then.read(mapping, "address_space", "host") : 0;
  } else {
    subject = object.address = then.container_of(waiter_sample.address, "inode", "i_flctx");
    object.lock_address = waiter_sample.address;
    object.name_by_address = NamedLock{{waiter_sample.address, waiter_sample.kind}}.text();
  }
  object.identity = identity_of(type, subject, then);
  if (before && before->identity == object.identity) return before;

  const Paths::Path name = names_.name_of(type, subject, then);
  object.name = name.text;
  if (waiter_sample.kind == LockKind::flock && name.is_reachable)
    object.exact_name = canonical(grammar::LockName{.form = grammar::LockForm::flock, .owner = name.text});
  return std::make_shared<const LockObject>(std::move(object));
}

std::shared_ptr<const LockObject> Objects::around(const WaiterSample& waiter_sample,
                                                  std::shared_ptr<const LockObject> before) {
  // Hundreds of types may be tried, and each read of the kernel's memory is a system call.
  if (std::array<std::uint8_t, LF_BYTES_AROUND_LOCK> bytes;
      waiter_sample.bytes.empty() &&
      machine_.memory().read(waiter_sample.address - bytes.size() / 2, bytes)) {
    WaiterSample with_bytes = waiter_sample;
    with_bytes.bytes = bytes;
    return around(with_bytes, std::move(before));
  }
  const SampledMemory memory(waiter_sample, machine_.memory());
  const StructReader then{machine_.kernel().types(), memory};
  if (kallsyms::is_unreported(waiter_sample.kind))
    return around_unreported(waiter_sample, then, std::move(before));
  if (before && candidate_of_class_.contains(before->lock_class)) {
    const Candidate& same = candidates_[candidate_of_class_.at(before->lock_class)];
    if (fits(same, waiter_sample, then)) return describe(same, waiter_sample, then, before);
  }

  add_missing_types();
  add_type_of_cache(slab_cache_at(waiter_sample.address));
  for (const Candidate& candidate : candidates_) {
    if (fits(candidate, waiter_sample, then)) return describe(candidate, waiter_sample, then, before);
  }
  return nullptr;
}

}  // namespace lockfilter::kernel
