// Waits for a FUSE server. No request names it, so it is the process that has the connection's device open.
#include <linux/fuse.h>
#include <linux/magic.h>

#include "base/vectors.hpp"
#include "stalls/kinds/wait_queues.hpp"

namespace lockfilter::stalls::snapshot {
namespace {

std::string_view name_of_opcode(std::uint32_t opcode) {
  static const std::map<std::uint32_t, std::string_view> names{{FUSE_LOOKUP, "lookup"},
                                                               {FUSE_GETATTR, "getattr"},
                                                               {FUSE_SETATTR, "setattr"},
                                                               {FUSE_MKDIR, "mkdir"},
                                                               {FUSE_RENAME, "rename"},
                                                               {FUSE_READ, "read"},
                                                               {FUSE_WRITE, "write"},
                                                               {FUSE_STATFS, "statfs"},
                                                               {FUSE_FSYNC, "fsync"},
                                                               {FUSE_FLUSH, "flush"},
                                                               {FUSE_READDIR, "readdir"},
                                                               {FUSE_CREATE, "create"},
                                                               {FUSE_READDIRPLUS, "readdirplus"}};
  const auto name = names.find(opcode);
  return name != names.end() ? name->second : "request";
}

class FuseFinder : public Finder {
 public:
  using Finder::Finder;

  bool suits(const Sleeper& sleeper) const override {
    return sleeper.activity.cause == Cause::fuse || is_fuse(super_block_of(folio_of(sleeper)));
  }

  std::optional<Wait> find(const Sleeper& sleeper) override {
    const Address folio = folio_of(sleeper);
    Address super_block = super_block_of(folio);
    const auto fuse = table_.structs_for(fuse_kind.reader);
    if (!fuse) return std::nullopt;

    const Address request =
        folio == 0 ? fuse->container_of(queues_.head_of(sleeper), "fuse_req", "waitq") : 0;
    const Address requested = super_block_of(request, *fuse);
    if (!is_fuse(super_block))
      super_block = is_fuse(requested) ? requested : sleeper.view.stack.objects.super_block;
    if (!is_fuse(super_block)) return std::nullopt;

    const std::string mount = table_.names.mount_of(super_block);
    const std::string_view opcode =
        is_fuse(requested) ? name_of_opcode(fuse->read<std::uint32_t>(request, "fuse_req", "in.h.opcode"))
                           : "";
    const std::string unanswered =
        opcode.empty() ? "" : formatted(", where a {} waits for its answer", opcode);
    const auto [servers, is_new] = servers_.try_emplace(super_block);
    if (is_new) servers->second = servers_of(super_block, *fuse);
    WaitsFor what = WaitsFor::fuse_server_of(mount);
    what.role += unanswered;
    return Wait{.what = what,
                .cause = Cause::fuse,
                .cause_object = mount,
                .holders = servers->second,
                .certainty = Certainty::one_of};
  }

 private:
  Address folio_of(const Sleeper& sleeper) const {
    return sleeper.is_in("folio_") || sleeper.is_in("__folio_") ? queues_.folio_of(sleeper) : 0;
  }

  Address super_block_of(Address folio) const {
    return structs_.read(structs_.read(structs_.read(folio, "folio", "mapping"), "address_space", "host"),
                         "inode", "i_sb");
  }

  bool is_fuse(Address super_block) const {
    return structs_.read(super_block, "super_block", "s_magic") == FUSE_SUPER_MAGIC;
  }

  /// In 7.3 a request and a device belong to the connection's channel.
  static Address super_block_of(Address request, const StructReader& fuse) {
    if (const Address mount = fuse.read(request, "fuse_req", "fm"))
      return fuse.read(mount, "fuse_mount", "sb");
    const Address connection = fuse.read(fuse.read(request, "fuse_req", "chan"), "fuse_chan", "conn");
    return fuse.read(
        fuse.container_of(fuse.read(connection, "fuse_conn", "mounts.next"), "fuse_mount", "fc_entry"),
        "fuse_mount", "sb");
  }

  /// All their threads.
  std::vector<Address> servers_of(Address super_block, const StructReader& fuse) const {
    const Address connection =
        fuse.read(structs_.read(super_block, "super_block", "s_fs_info"), "fuse_mount", "fc");
    const Address channel = fuse.read(connection, "fuse_conn", "chan");
    const auto is_its_device = [&](Address file) {
      constexpr dev_t dev_fuse = 10 << 20 | 229;
      if (structs_.read<std::uint32_t>(structs_.read(file, "file", "f_inode"), "inode", "i_rdev") != dev_fuse)
        return false;
      const Address device = structs_.read(file, "file", "private_data");
      return channel != 0 ? fuse.read(device, "fuse_dev", "chan") == channel
                          : fuse.read(device, "fuse_dev", "fc") == connection;
    };

    return addresses_of(table_.tasks_with(is_its_device));
  }

  WaitQueues queues_{table_};
  std::map<Address, std::vector<Address>> servers_;  ///< By superblock.
};

}  // namespace

const WaitKind fuse_kind{
    {"waits for FUSE servers",
     wait_queue_members + open_file_members +
         "folio.mapping address_space.host inode.i_sb inode.i_rdev file.f_inode file.private_data "
         "super_block.s_magic super_block.s_fs_info fuse_req.waitq fuse_req.in.h.opcode "
         "fuse_req.fm|fuse_req.chan fuse_mount.sb fuse_mount.fc fuse_mount.fc_entry fuse_conn.mounts.next "
         "fuse_dev.fc|fuse_dev.chan fuse_dev.fc|fuse_conn.chan fuse_dev.fc|fuse_chan.conn",
     "fuse", "fuse_req"},
    make_finder<FuseFinder>};

}  // namespace lockfilter::stalls::snapshot
