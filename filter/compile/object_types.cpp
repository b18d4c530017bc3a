#include "filter/compile/object_types.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/suggest.hpp"
#include "base/text.hpp"
#include "filter/compile/member_path.hpp"

namespace lockfilter {

const std::vector<ObjectType>& object_types() {
  using Check = std::pair<std::string_view, std::string_view>;
  constexpr Check has_inode{"vfs_inode.i_data.host", "vfs_inode"};
  constexpr Check has_user{"*user->uidhash_node.pprev", "user->uidhash_node"};
  // clang-format off
  static const std::vector<ObjectType> table{
    {"address_space",    {{"host->i_data", ""}}, "host", "i_data."},
    {"inode",            {{"i_data.host", ""}, {"i_sb->s_root->d_sb", "i_sb"}}, "", ""},
    {"super_block",      {{"s_root->d_sb", ""}, {"s_root->d_parent", "s_root"}}, "", "i_sb->"},
    {"dentry",           {{"d_parent->d_sb", "d_sb"}, {"d_sb->s_root->d_sb", "d_sb"}}, ""},
    {"file",             {{"f_inode->i_data.host", "f_inode"}, {"f_path.dentry->d_inode", "f_inode"}}, "f_path.dentry"},
    {"kernfs_root",      {{"kn->dir.root", ""}, {"*kn->id", "1"}}, ""},
    {"shmem_inode_info", {has_inode, {"*vfs_inode.i_sb->s_magic", "0x1021994"}}, "vfs_inode"},
    {"ext4_inode_info",  {has_inode, {"*vfs_inode.i_sb->s_magic", "0xef53"}}, "vfs_inode", {}, "ext4"},
    {"ext4_sb_info",     {{"s_sb->s_fs_info", ""}, {"*s_sb->s_magic", "0xef53"}}, "s_sb", {}, "ext4"},
    {"journal_s",        {{"j_sb_buffer->b_data", "j_superblock"}, {"j_sb_buffer->b_bdev", "j_dev"}},
                         "j_fs_dev->bd_disk", {}, "jbd2"},
    {"xfs_inode",        {{"i_vnode.i_data.host", "i_vnode"}, {"i_mount->m_super", "i_vnode.i_sb"}}, "i_vnode", {}, "xfs"},
    {"xfs_buf",          {{"b_target->bt_mount", "b_mount"}, {"b_mount->m_super->s_fs_info", "b_mount"}},
                         "b_mount->m_super", {}, "xfs"},
    {"xfs_mount",        {{"m_super->s_fs_info", ""}, {"m_log->l_mp", ""}}, "m_super", {}, "xfs"},
    {"xlog",             {{"l_mp->m_log", ""}, {"l_cilp->xc_log", ""}}, "l_mp->m_super", {}, "xfs"},
    {"xfs_cil",          {{"xc_log->l_cilp", ""}, {"xc_log->l_mp->m_log", "xc_log"}},
                         "xc_log->l_mp->m_super", {}, "xfs"},
    {"xfs_ail",          {{"ail_log->l_ailp", ""}, {"ail_log->l_mp->m_ail", ""}},
                         "ail_log->l_mp->m_super", {}, "xfs"},
    {"ovl_inode",        {has_inode, {"*vfs_inode.i_sb->s_magic", "0x794c7630"}}, "vfs_inode", {}, "overlay"},
    {"btrfs_inode",      {has_inode, {"root->fs_info->sb", "vfs_inode.i_sb"}}, "vfs_inode", {}, "btrfs"},
    {"btrfs_fs_info",    {{"sb->s_fs_info", ""}, {"tree_root->fs_info", ""}}, "sb", {}, "btrfs"},
    {.name = "extent_buffer", .subject = "fs_info->sb", .module = "btrfs", .array = LF_IN_SLAB_CACHE,
     .cache = "btrfs_extent_buffer"},
    {"bdi_writeback",    {{"bdi->wb.bdi", "bdi"}, {"dwork.work.func", "bdi->wb.dwork.work.func"}}},
    {"gendisk",          {{"part0->bd_disk", ""}, {"queue->disk", ""}}, ""},
    {"request_queue",    {{"disk->queue", ""}, {"disk->part0->bd_disk", "disk"}}, "disk"},
    {"sock",             {{"sk_socket->sk", ""}}, ""},
    {"unix_sock",        {{"sk.sk_socket->sk", ""}, {"*sk.__sk_common.skc_family", "1"}}, "sk", {}, "unix"},
    {"socket",           {{"sk->sk_socket", ""}}, "sk"},
    {"net_device",       {{"_tx->dev", ""}, {"_rx->dev", ""}}, ""},
    {"mm_struct",        {{"owner->mm", ""}}, "owner"},
    {"signal_struct",    {{"curr_target->signal", ""}}, "curr_target"},
    {"task_struct",      {{"group_leader->signal", "signal"}, {"signal->curr_target->signal", "signal"}}, ""},
    {"rq",               {{"cfs.rq", ""}, {"idle->group_leader", "idle"}}, ""},
    {"zone",             {{"zone_pgdat->node_zones[0].zone_pgdat", "zone_pgdat"}}, ""},
    {"lruvec",           {{"pgdat->node_zones[0].zone_pgdat", "pgdat"}}, ""},
    {.name = "files_struct",    .checks = {{"fdtab.fd", "fd_array"}}, .is_waiters_own = true},
    {.name = "eventpoll",       .checks = {{"file->private_data", ""}, has_user}, .is_waiters_own = true},
    {.name = "pipe_inode_info", .checks = {has_user, {"*ring_size", "*max_usage"}, {"*ring_size", "*nr_accounted"}},
     .is_waiters_own = true},
    {.name = "mm_struct",       .array = LF_IN_SLAB_CACHE, .cache = "mm_struct"},
    {.name = "sighand_struct",  .array = LF_IN_SLAB_CACHE, .cache = "sighand_cache"},
    {.name = "cpu_fbatches",     .per_cpu_variable = "cpu_fbatches"},
    {.name = "hrtimer_cpu_base", .per_cpu_variable = "hrtimer_bases"},
    {.name = "softnet_data",     .per_cpu_variable = "softnet_data"},
    // A page table's lock is in the descriptor of its page, which since 6.6 has a type of its own.
    {.name = "ptdesc",          .array = LF_IN_VMEMMAP},
    {.name = "page",            .array = LF_IN_VMEMMAP},
    {.name = "futex_hash_bucket", .checks = {{"chain.node_list.next->prev", "chain.node_list"}}, .alignment = 64,
     .taken_by = "futex_", .is_waiters_own = true},
  };
  // clang-format on
  return table;
}

namespace {

/// A CPU's variables lie at fixed distances from its run queue, which can be recognised.
KnownType beside_run_queue(const KnownType& type, const Machine& machine) {
  const auto variable = type.types->find_per_cpu_variable(type.facts.per_cpu_variable);
  const auto run_queue = type.types->find_per_cpu_variable("runqueues");
  if (!variable || !run_queue)
    throw unsupported_error(formatted("this kernel's BTF lacks {}", type.facts.per_cpu_variable));
  KnownType known = KnownType::named("rq", machine);
  known.facts.name = type.facts.name;
  known.id = type.id;
  known.test.member = static_cast<std::int32_t>(variable->offset - run_queue->offset);
  return known;
}

}  // namespace

std::pair<lf_value, kallsyms::Types::Id> KnownType::value_of(std::string_view path) const {
  if (const auto number = path.starts_with("0x") ? parse_unsigned(path.substr(2), 16) : parse_unsigned(path))
    return {{.offset = static_cast<__u32>(*number)}, 0};

  const bool is_read = path.starts_with('*');
  lf_location place{};
  const auto type =
      path.empty() ? tested : follow_member_path(path.substr(is_read ? 1 : 0), tested, *types, place);
  lf_value value{.mask = UINT64_MAX};
  if (is_read) {
    place.hops[place.hop_count++] = std::exchange(place.address, 0);
    value.mask >>= 64 - 8 * std::clamp<std::size_t>(types->size_of(type), 1, sizeof value.mask);
  }
  if (place.hop_count > LF_VALUE_HOPS || std::ranges::max(place.hops) > UINT16_MAX)
    throw unsupported_error(formatted("{} is too far from its struct", path));
  std::copy_n(place.hops, place.hop_count, value.hops);
  value.hop_count = place.hop_count;
  value.offset = place.address;
  return {value, type};
}

KnownType KnownType::of(const ObjectType& facts, const Machine& machine) {
  KnownType known{facts, &machine.kernel().types()};
  if (!known.types->find_struct(facts.name) && !facts.module.empty())
    known.types = machine.module_types(std::string(facts.module));
  const auto id = known.types ? known.types->find_struct(facts.name) : std::nullopt;
  if (!id) {
    throw usage_error(formatted("this kernel has no struct {}", facts.name),
                      facts.module.empty() ? "" : formatted("it comes with the module {}", facts.module));
  }
  known.id = known.tested = *id;
  if (!facts.per_cpu_variable.empty()) return beside_run_queue(known, machine);

  lf_object_test& test = known.test;
  for (const auto& [one, other] : facts.checks) {
    test.checks[test.check_count][0] = known.value_of(one).first;
    test.checks[test.check_count++][1] = known.value_of(other).first;
  }
  test.array = facts.array;
  test.stride = facts.alignment;
  if (facts.array == LF_IN_VMEMMAP) {
    known.vmemmap = machine.vmemmap();
    test.stride = known.types->size_of(*known.types->find_struct("page"));
  } else if (facts.array == LF_IN_SLAB_CACHE) {
    const Machine::SlabCache cache = machine.slab_cache(std::string(facts.cache));
    if (!cache.merged_as.empty() || cache.stride < known.types->size_of(*id)) {
      throw unsupported_error(formatted("the slab cache {} holds other objects too", facts.cache),
                              "booting with slab_nomerge parts them");
    }
    test.cache = cache.address;
    test.first = cache.first;
    test.stride = cache.stride;
    known.direct_map = cache.direct_map;
    known.vmemmap = cache.vmemmap;
  }
  return known;
}

KnownType KnownType::named(std::string_view name, const Machine& machine) {
  std::optional<Error> refusal;
  std::vector<std::string_view> names;
  for (const ObjectType& facts : object_types()) {
    names.push_back(facts.name);
    try {
      if (facts.name == name) return of(facts, machine);
    } catch (const Error& error) {
      refusal = error;
    }
  }
  if (refusal) throw Error(*refusal);
  if (!machine.kernel().types().find_struct(name)) {
    throw usage_error(formatted("this kernel has no struct {}", name),
                      did_you_mean(name, names, "the manual lists the types, under lock names"));
  }
  try {
    return of({.name = name, .array = LF_IN_SLAB_CACHE, .cache = name}, machine);
  } catch (const Error& error) {
    throw unsupported_error(formatted("a struct {} cannot be told from other memory: {}", name, error.what()),
                            "name the lock by its address, or by a path from current or from an inode");
  }
}

}  // namespace lockfilter
