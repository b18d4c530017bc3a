// Finding a sleeper's lock, in made-up memory that has the layout of this kernel's.
#include "filter/attach/old_waits.hpp"

#include <gmock/gmock.h>

#include "base/file.hpp"
#include "bpf/abi/lock_words.h"

namespace lockfilter::test {
namespace {

class NativeOldWaits : public testing::Test, public kallsyms::Memory {
 public:
  bool read(Address address, std::span<std::uint8_t> bytes) const override {
    const auto word = words_.find(address);
    if (word != words_.end())
      std::memcpy(bytes.data(), &word->second, std::min(bytes.size(), sizeof word->second));
    return word != words_.end();
  }

 protected:
  static constexpr Address in_mutex_lock = 0xffffffff81001104, in_pipe_read = 0xffffffff81000004;
  static constexpr Address first_mutex = 0xffff888000001000, second_mutex = 0xffff888000002000;
  static constexpr Address first_task = 0xffff888000100000, second_task = 0xffff888000200000;

  void set(Address object, std::string_view type, std::string_view path, Address value) {
    words_[object + types_.offset_of(type, path)] = value;
  }

  /// Makes the task the mutex's only waiter.
  void enqueue(Address task, Address mutex) {
    const Address stack = task + 0x10000, waiter = stack + 0x3000;
    const auto head = types_.member("mutex", "wait_list");
    set(task, "task_struct", "stack", stack);
    set(mutex, "mutex", "owner", LF_MUTEX_WAITERS);
    set(mutex, "mutex", head ? "wait_list" : "first_waiter", waiter);
    set(waiter, "mutex_waiter", "task", task);
    set(waiter, "mutex_waiter", "list.next", head ? mutex + head->offset : waiter);
  }

  /// 0 for none.
  Address lock_of(Address task, const std::vector<__u64>& stack) const {
    return OldWaitSearch(types_, *this, functions_)
        .find({.task = task, .words = stack})
        .value_or(OldWait{})
        .address;
  }

 private:
  kallsyms::Types types_{read_file("/sys/kernel/btf/vmlinux"), "this kernel"};
  kallsyms::Functions functions_{
      std::make_shared<kallsyms::SymbolTable>(kallsyms::SymbolTable::parse(R"(
      ffffffff81000000 T pipe_read
      ffffffff81001000 T __sched_text_start
      ffffffff81001100 t __mutex_lock.constprop.0
      ffffffff81002000 T __sched_text_end)",
                                                                           "the test"))};
  std::map<Address, Address> words_;
};

TEST_F(NativeOldWaits, TheLockIsTheOneOnTheStackWhoseQueueHasTheTask) {
  enqueue(first_task, first_mutex);
  enqueue(second_task, second_mutex);
  EXPECT_EQ(lock_of(first_task, {second_mutex, in_mutex_lock, first_mutex}), first_mutex);
  EXPECT_EQ(lock_of(first_task, {second_mutex, in_mutex_lock}), 0U);
  EXPECT_EQ(lock_of(first_task, {first_mutex, in_pipe_read}), 0U);
  set(first_mutex, "mutex", "owner", 0);
  EXPECT_EQ(lock_of(first_task, {in_mutex_lock, first_mutex}), 0U);
}

}  // namespace
}  // namespace lockfilter::test
