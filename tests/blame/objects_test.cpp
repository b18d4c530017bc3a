// From a lock's address to its object. The module, which the kernel's own headers built, is the judge.
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <linux/futex.h>
#include <sys/syscall.h>
#include <csignal>
#include <filesystem>
#include <list>

#include "base/file.hpp"
#include "base/text.hpp"
#include "kernel/objects.hpp"
#include "tests/blame/scene.hpp"
#include "tests/held/truth.hpp"
#include "tests/record/recording.hpp"
#include "tests/support/disk.hpp"

namespace lockfilter::test {
namespace {

using testing::AnyOf;
using testing::StartsWith;

class GuestObjects : public testing::Test {
 protected:
  /// Its class and its name, whichever kind of lock it is taken for.
  std::set<std::string> names_at(Address address, std::string_view caller = "") {
    std::set<std::string> names;
    for (const LockKind kind : {LockKind::mutex, LockKind::rwsem, LockKind::percpu_rwsem, LockKind::semaphore,
                                LockKind::spinlock, LockKind::raw_spinlock, LockKind::rwlock}) {
      // The spinlock inside a lock that sleeps can be at the same address.
      const auto object = objects.around({address, kind, {}, caller, "waiter[1]"}, nullptr);
      if (object && !object->lock_class.ends_with(".wait_lock"))
        names.insert(formatted("{} {}", object->lock_class, object->name));
    }
    return names;
  }

  void expect_name(Address address, const std::string& name) {
    EXPECT_THAT(names_at(address), testing::ElementsAre(name));
  }
  void expect_name(const std::string& lock_class, const Fd& file, const std::string& name) {
    expect_name(true_address(lock_class, file ? file.get() : -1), formatted("{} {}", lock_class, name));
  }
  Address member_of(Address object, std::string_view type, std::string_view member) const {
    return object + machine->kernel().types().offset_of(type, member);
  }

  const Kernel& with_module = guest_kernel();
  std::shared_ptr<const LiveMachine> machine = LiveMachine::open("");
  kernel::Cgroups cgroups{*machine};
  kernel::Objects objects{*machine, cgroups};
};

TEST_F(GuestObjects, OfFilesAreNamedByTheirPathsOnAnyFileSystem) {
  const Disk ext4("ext4"), xfs("xfs");
  load_module("overlay");
  for (const std::string& mount : {ext4.path(), xfs.path(), std::string("/dev/shm")}) {
    const std::string folder = mount + "/spool", path = folder + "/a\n\xff";
    ::mkdir(folder.c_str(), 0700);
    const Fd root = open_for_reading(mount), file{::open(path.c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600)};
    for (const char* lock_class :
         {"inode::i_rwsem", "inode::i_lock", "address_space::i_mmap_rwsem", "address_space::i_pages.xa_lock",
          "dentry::d_lockref.lock", "file::f_pos_lock"})
      expect_name(lock_class, file, path);
    for (const char* lock_class : {"inode::i_rwsem", "super_block::s_umount",
                                   "super_block::s_vfs_rename_mutex", "super_block::s_writers.rw_sem[1]"})
      expect_name(lock_class, root, mount);

    // What blame prints for it is that very lock in a filter.
    for (const auto& [lock_class, descriptor] : {std::pair("inode::i_rwsem", file.get()),
                                                 {"address_space::invalidate_lock", file.get()},
                                                 {"super_block::s_umount", root.get()}}) {
      const Address address = true_address(lock_class, descriptor);
      const std::string label = objects.around({address, LockKind::rwsem}, nullptr)->exact_name;
      EXPECT_EQ(compile(formatted("lock_held({}):W", label), with_module).locks().at(0).address, address)
          << label;
    }

    const Address rwsem = true_address("inode::i_rwsem", file.get());
    ASSERT_EQ(::mount("none", folder.c_str(), "tmpfs", 0, nullptr), 0);
    EXPECT_THAT(objects.around({rwsem, LockKind::rwsem}, nullptr)->name, StartsWith("/spool/a\n\xff on "));
    EXPECT_EQ(objects.around({rwsem, LockKind::rwsem}, nullptr)->exact_name, "");
    ::umount(folder.c_str());
    ::unlink(path.c_str());
    expect_name("inode::i_rwsem", file, path + " (deleted)");
    EXPECT_EQ(objects.around({rwsem, LockKind::rwsem}, nullptr)->exact_name, "");
  }

  // With those modules loaded, no row is lost to a member that this kernel names otherwise.
  for (const ObjectType& type : object_types()) {
    if (type.module == "btrfs" || (type.name == "ptdesc" && !machine->kernel().types().find_struct("ptdesc")))
      continue;
    EXPECT_NO_THROW(KnownType::named(type.name, *machine).value_of(type.subject.value_or(""))) << type.name;
  }
}

TEST_F(GuestObjects, OfProcessesSocketsAndMemory) {
  load_module("xfs");  // For more types that they could be mistaken for.
  const std::string self = formatted("blame_test[{}]", ::getpid());
  for (const char* lock_class : {"mm_struct::mmap_lock", "mm_struct::page_table_lock",
                                 "signal_struct::exec_update_lock", "task_struct::alloc_lock"})
    expect_name(lock_class, {}, self);
  expect_name("sighand_struct::siglock", {}, "");
  expect_name("files_struct::file_lock", {}, "waiter[1]");
  expect_name("zone::lock", {}, "node 0 zone DMA32");
  expect_name("lruvec::lru_lock", {}, "/");
  EXPECT_THAT(names_at(true_address("unknown", -1)), testing::IsEmpty());
  if (!is_realtime()) {
    EXPECT_THAT(names_at(true_address("ptl", -1)), testing::ElementsAre(AnyOf("ptdesc::ptl ", "page::ptl ")));
  }

  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  const Fd pipe{ends[0]}, pipe_end{ends[1]}, tcp{::socket(AF_INET, SOCK_STREAM, 0)},
      local{::socket(AF_UNIX, SOCK_STREAM, 0)};
  const sockaddr_in address{AF_INET, htons(8123), {htonl(INADDR_LOOPBACK)}};
  ASSERT_EQ(::bind(tcp.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  expect_name("pipe_inode_info::mutex", pipe, "waiter[1]");
  expect_name("sock::sk_lock.slock", tcp, "TCP 127.0.0.1:8123");
  expect_name("unix_sock::iolock", local,
              std::filesystem::read_symlink(formatted("/proc/self/fd/{}", local.get())));

  const auto pipe_after = [&](const char* waiter, const auto& before) {
    return objects.around(
        {true_address("pipe_inode_info::mutex", pipe.get()), LockKind::mutex, {}, "", waiter}, before);
  };
  EXPECT_EQ(pipe_after("one[1]", pipe_after("one[1]", nullptr))->name, "one[1]");
  EXPECT_EQ(pipe_after("other[2]", pipe_after("one[1]", nullptr))->name, "");

  // The headers do not have these structs, so BTF leads the way to them from a descriptor or from the task.
  const Fd epoll{::epoll_create1(0)}, cgroup = open_for_reading("/sys/fs/cgroup");
  expect_name(member_of(machine->object_behind(epoll.get()), "eventpoll", "mtx"), "eventpoll::mtx waiter[1]");
  const Address node = machine->read(machine->read(machine->file_behind(cgroup.get()), "file", "f_inode"),
                                     "inode", "i_private");
  expect_name(member_of(machine->read(node, "kernfs_node", "dir.root"), "kernfs_root", "kernfs_rwsem"),
              "kernfs_root::kernfs_rwsem /sys/fs/cgroup");
  std::thread([&] {
    pin_to_cpu(1);
    const Address queue = machine->read(
        machine->read(machine->memory().current_task(), "task_struct", "se.cfs_rq"), "cfs_rq", "rq");
    expect_name(member_of(queue, "rq", "__lock"), "rq::__lock CPU 1");
    const kallsyms::Types& types = machine->kernel().types();
    expect_name(queue - types.find_per_cpu_variable("runqueues")->offset +
                    types.find_per_cpu_variable("hrtimer_bases")->offset,
                "hrtimer_cpu_base::lock CPU 1");
  }).join();
}

TEST_F(GuestObjects, MemoryBesideALockIsNotTakenForIt) {
  const Fd file = open_for_reading("/proc/self/exe");
  std::map<Address, std::string> truth;
  for (const TrueLock& lock : true_locks()) truth[lock.address] = lock.lock_class;
  for (const auto& [address, lock_class] : truth) {
    for (const int distance : {-64, -8, 4, 8}) {
      if (truth.contains(address + distance)) continue;
      EXPECT_THAT(names_at(address + distance), testing::Not(testing::Contains(StartsWith(lock_class + " "))))
          << distance;
    }
  }
}

/// Each step of a process that shares a folder and a file with others.
void do_mixed_work(const std::string& mount, int shared, unsigned step) {
  const std::string own = formatted("{}/spool/{}-{}", mount, ::getpid(), step % 8),
                    moved = formatted("{}/done/{}", mount, ::getpid());
  const std::string block(16 << 10, 'x');
  const Fd file{::open(own.c_str(), O_CREAT | O_RDWR, 0600)};
  std::ignore = ::write(file.get(), block.data(), block.size());
  std::ignore = ::write(shared, block.data(), block.size());
  if (void* mapped = ::mmap(nullptr, block.size(), PROT_READ, MAP_SHARED | MAP_POPULATE, shared, 0);
      mapped != MAP_FAILED)
    ::munmap(mapped, block.size());
  if (step % 4 == 0) ::fsync(file.get());
  if (step % 16 == 0) std::ignore = ::ftruncate(shared, 0);
  if (step % 8 == 0) std::ignore = numbered_entries(mount + "/spool");
  step % 2 == 0 ? ::rename(own.c_str(), moved.c_str()) : ::unlink(own.c_str());
}

/// For structs that the module cannot see: the slab cache that holds them, or how their locks' takers are
/// named.
bool is_borne_out(const Json& lock) {
  const std::string lock_class = lock.at("class"), type = lock_class.substr(0, lock_class.find(':'));
  const std::string cache = lock.at("slab_cache").dump(), taker = lock.at("waited_in").dump();
  const auto any_in = [](const std::string& text, const Words& parts) {
    return std::ranges::any_of(parts,
                               [&](const std::string& part) { return text.find(part) != std::string::npos; });
  };
  const std::map<std::string, Words> caches{{"inode", {"inode"}},
                                            {"address_space", {"inode"}},
                                            {"ext4_inode_info", {"ext4_inode_cache"}},
                                            {"xfs_inode", {"xfs_inode"}},
                                            {"shmem_inode_info", {"shmem_inode_cache"}},
                                            {"dentry", {"dentry"}},
                                            {"xfs_buf", {"xfs_buf"}},
                                            {"anon_vma", {"anon_vma"}},
                                            {"task_struct", {"task_struct"}},
                                            {"sighand_struct", {"sighand_cache"}}};
  const std::map<std::string, Words> takers{{"journal_s",
                                             {"jbd2", "journal", "start_this_handle", "stop_this_handle",
                                              "transaction", "do_get_write_access", "ext4_", "wait", "wake"}},
                                            {"ext4_sb_info", {"ext4_", "es_"}},
                                            {"xfs_cil", {"xlog_", "xfs_"}},
                                            {"xlog", {"xlog_", "xfs_", "wait", "wake"}},
                                            {"xfs_ail", {"xfs", "xlog_"}},
                                            {"xfs_mount", {"xfs_"}},
                                            {"xfs_buf", {"xfs_buf"}},
                                            {"rq", {"rq_lock"}},
                                            {"cpu_fbatches", {"folio", "lru_"}},
                                            {"bdi_writeback", {"wb", "writeback", "inode"}},
                                            {"hrtimer_cpu_base", {"hrtimer"}},
                                            {"lruvec", {"lruvec", "lru"}},
                                            {"zone", {"rmqueue", "free_", "alloc"}}};
  return lock.at("slab_cache") == type || (caches.contains(type) && any_in(cache, caches.at(type))) ||
         (takers.contains(type) && any_in(taker, takers.at(type)));
}

TEST(GuestMixedLoad, NearlyAllWaitingOnTheHeapHasAClassAndNoneAWrongOne) {
  const Disk ext4("ext4"), xfs("xfs");
  const Scratch tmpfs;
  std::vector<Fd> files;
  files.push_back(open_for_reading("/tmp"));
  std::list<Process> workers;
  std::string pids;
  for (const std::string& mount : {ext4.path(), xfs.path(), tmpfs.path()}) {
    for (const char* folder : {"/spool", "/done"}) ::mkdir((mount + folder).c_str(), 0700);
    files.push_back(open_for_reading(mount));
    const int shared =
        files.emplace_back(::open((mount + "/log").c_str(), O_CREAT | O_RDWR | O_APPEND, 0600)).get();
    for (int i = 0; i < 3; ++i) {
      const auto step = [mount, shared, count = 0U]() mutable {
        do_mixed_work(mount, shared, count++);
        ::usleep(1000);
      };
      pids += formatted("{} ", workers.emplace_back(looping("worker", step)).pid());
    }
  }
  std::map<Address, std::string> truth;
  for (const TrueLock& lock : true_locks()) truth[lock.address] = lock.lock_class;

  // Blame would be slow to start, and to print, beside that load.
  const auto signal_all = [&](int number) {
    for (const Process& worker : workers) worker.signal(number);
  };
  signal_all(SIGSTOP);
  const Blame blame({"-p", pids, "--top", "0"}, [&](const Process&) {
    signal_all(SIGCONT);
    for (const Process& worker : workers) await_waits(worker.pid(), 2);
    EXPECT_TRUE(eventually([&] { return switches_of(workers.front().pid()) > 500; }));
    signal_all(SIGSTOP);
  });
  workers.clear();
  double all = 0, classified = 0, judged_by_module = 0;
  std::map<std::string, double> by_class;
  for (const Json& lock : blame.json.at("locks")) {
    const Address address = std::stoull(lock.at("address").get<std::string>(), nullptr, 16);
    if (lf_may_be_static_address(address) || lock.at("kind") == "folio") continue;  // Neither is on the heap.
    const double wait_ns = lock.at("wait_ns");
    all += wait_ns;
    by_class[lock.at("class").is_null() ? "none, in " + lock.at("waited_in").dump()
                                        : lock.at("class").get<std::string>()] += wait_ns;
    if (lock.at("class").is_null()) continue;
    classified += wait_ns;

    Json brief = lock;
    for (const char* key : {"holders", "victims"}) brief.erase(key);
    if (truth.contains(address)) {
      EXPECT_EQ(lock.at("class"), truth[address]) << brief;
      judged_by_module += wait_ns;
    } else if (!lock.at("name").get<std::string>().starts_with("mmap_lock@")) {
      EXPECT_TRUE(is_borne_out(lock)) << brief;
    }
  }
  std::cout << "has a class: " << 100 * classified / all
            << "%; judged by the module: " << 100 * judged_by_module / all << "%\n";
  EXPECT_GE(classified, 0.95 * all) << Json(by_class);
  EXPECT_GE(by_class.size(), 5U) << Json(by_class);
}

TEST(GuestFutexes, ABucketIsKnownByItsWaiter) {
  // The kernel reports a spinlock's waiters from the second on, so this takes three CPUs.
  const Process fighters([] {
    static int word = 0;
    std::list<std::jthread> threads;
    for (int i = 0; i < 4; ++i) {
      threads.emplace_back([] {
        for (;;) ::syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 1, nullptr);
      });
    }
    return 0;
  });
  const Blame blame({"--top", "0", "-p", std::to_string(fighters.pid()), "--duration", "2s"});
  double in_futex_code = 0, classified = 0;
  for (const Json& lock : blame.json.at("locks")) {
    const bool is_bucket = lock.at("class") == "futex_hash_bucket::lock";
    EXPECT_TRUE(!is_bucket || lock.at("waited_in").get<std::string>().starts_with("futex_"));
    if (lock.at("waited_in").dump().starts_with("\"futex_"))
      in_futex_code += lock.at("wait_ns").get<double>();
    if (is_bucket) classified += lock.at("wait_ns").get<double>();
  }
  EXPECT_GT(classified, 0.5 * in_futex_code) << blame;
}

/// "waiter" waits for the position of the open `file`, while a thread of that name reads `bytes` from it.
void contend_for_position(const Fd& file, const char* holder, std::size_t bytes) {
  static std::vector<char> buffer(64 << 20);
  std::atomic<bool> has_read = false;
  const std::jthread reader([&] {
    ::prctl(PR_SET_NAME, holder);
    pin_to_cpu(1);
    std::ignore = ::read(file.get(), buffer.data(), bytes);
    has_read = true;
  });
  while (!has_read) ::lseek(file.get(), 0, SEEK_CUR);
}

// A struct file goes to the next open at once, and its lock with it.
TEST(NativeObjects, AHolderIsNotChargedToTheFileThatWasAtThatAddressBefore) {
  const Scratch scratch;
  const std::string first = scratch.write("first", ""), second = scratch.write("second", "");
  for (const std::string& path : {first, second}) std::filesystem::resize_file(path, 64 << 20);
  const Process waiter(looping("waiter", [&] {
    pin_to_cpu(0);
    contend_for_position(open_for_reading(first), "of-first", 2 << 20);
    contend_for_position(open_for_reading(second), "of-second", 64 << 20);
    ::usleep(20'000);
  }));

  const Blame blame({"-p", std::to_string(waiter.pid()), "--duration", "1s", "--top", "0"});
  std::map<std::string, std::set<std::string>> files_at, holders_of;
  for (const Json& lock : blame.json.at("locks")) {
    if (lock.at("class") != "file::f_pos_lock") continue;
    files_at[lock.at("address")].insert(lock.at("object"));
    for (const Json& holder : lock.at("holders")) holders_of[lock.at("object")].insert(holder.at("comm"));
  }
  EXPECT_THAT(files_at, testing::Contains(testing::Pair(testing::_, testing::SizeIs(2))));
  EXPECT_THAT(holders_of[first], testing::Not(testing::Contains("of-second")));
  EXPECT_THAT(holders_of[second], testing::Not(testing::Contains("of-first")));
  EXPECT_THAT(holders_of[second], testing::Contains("of-second"));
}

// The build machine's kernel may list no variables, and so have no slab caches to go by.
TEST(NativeObjects, AFileIsNamedWhateverItsBytesAndTheNameWorksAsALock) {
  const Scratch scratch;
  const std::string path = scratch.write("it's \"a\\\x1b[2J\xff log", ""), bulk(8 << 20, 'x');
  const Fd file{::open(path.c_str(), O_WRONLY | O_CLOEXEC)};
  const Process writer(
      looping("writer", [&] { std::ignore = ::pwrite(file.get(), bulk.data(), bulk.size(), 0); }));
  const Process victim(looping("victim", [&] {
    ::fchmod(file.get(), 0600);
    ::usleep(500);
  }));
  const std::string label =
      formatted("inode(\"{}{}", scratch.path(), R"(it's \"a\\\x1b[2J\xff log")->i_rwsem)");

  const Blame blame({"-p", std::to_string(victim.pid()), "--duration", "1s"});
  EXPECT_EQ(blame.lock().at("label"), label) << blame;
  EXPECT_EQ(blame.lock().at("class"), "inode::i_rwsem");
  EXPECT_EQ(blame.lock().at("object"), printable(path));
  EXPECT_THAT(blame.lock().at("name").get<std::string>(), testing::EndsWith(" as rwsem"));
  EXPECT_EQ(blame.holder().at("operation"), "pwrite64") << blame;
  EXPECT_EQ(blame.lock().at("victims").at(0).at("operation"), "fchmod");
  EXPECT_EQ(blame.lock().at("victims").at(0).at("mode"), "W");

  for (const std::string& lock : {label, std::string("inode::i_rwsem")}) {
    const Outcome text =
        run_lockfilter({"blame", "-p", std::to_string(victim.pid()), "--duration", "500ms", "--lock", lock});
    EXPECT_THAT(text.out, testing::HasSubstr(label + "  rwsem  waited")) << text;
    EXPECT_EQ(text.out.find('\x1b'), std::string::npos);
  }

  const Recording recording({formatted("lock_held({}):W && syscall == pwrite64", label), "-g", "-p",
                             formatted("{},{}", writer.pid(), victim.pid()), "--duration", "500ms"});
  EXPECT_GT(recording.samples(has_whole_kernel_stack), 10U);
  for (const report::Row& row : recording.rows()) {
    EXPECT_EQ(row.comm, "writer");
    EXPECT_EQ(row.operation, "pwrite64");
    EXPECT_EQ(row.lock, label);
    if (!has_whole_kernel_stack(row)) continue;
    EXPECT_TRUE(std::ranges::any_of(*row.stack, [](const report::Frame* frame) {
      return frame->function.find("write_iter") != std::string::npos;
    })) << recording;
  }
}

TEST(NativeObjects, BadNamesAreRefusedWithACaret) {
  const std::vector<std::tuple<std::string, std::string, std::string>> cases{
      {R"(inode("/no/such")->i_rwsem)", "cannot find /no/such: No such file", R"("/no/such")"},
      {R"(inode("/")->i_rwsm)", "did you mean i_rwsem?", "i_rwsm"},
      {R"(inode("/")->i_sb->s_umont)", "did you mean s_umount?", "s_umont"},
      {"inode::i_size", "the locks of a struct inode are i_lock, i_rwsem", "inode::i_size"},
      {"inod::i_rwsem", "did you mean inode?", "inod"},
      {"list_head::next", "cannot be told from other memory", "list_head"},
      {"inode::i_sb", "not a lock", "inode::i_sb"}};
  for (const auto& [lock, cause, fault] : cases) {
    const std::string caret =
        std::string(lock.find(fault), ' ') + "^" + std::string(fault.size() - 1, '~') + "\n";
    const Outcome compiled = run_lockfilter({"compile", formatted("lock_held({})", lock)});
    EXPECT_THAT(compiled.err,
                testing::AllOf(testing::HasSubstr(cause), testing::HasSubstr("\n            " + caret)));
    const Outcome blamed = run_lockfilter({"blame", "-p", std::to_string(::getpid()), "--lock", lock});
    EXPECT_THAT(blamed.err, testing::AllOf(testing::HasSubstr(cause), testing::HasSubstr("\n  " + caret)));
    EXPECT_EQ(blamed.status, compiled.status);
  }
}

}  // namespace
}  // namespace lockfilter::test
