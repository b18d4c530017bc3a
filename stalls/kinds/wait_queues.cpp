#include "stalls/kinds/wait_queues.hpp"

namespace lockfilter::stalls::snapshot {

WaitQueues::Entry WaitQueues::entry_of(const Sleeper& sleeper) const {
  const StructReader& structs = table_.structs;
  for (std::size_t i = 0; i < sleeper.words.size(); ++i) {
    if (sleeper.words[i] != sleeper.view.task) continue;
    const Address entry =
        structs.container_of(sleeper.view.stack_start + i * sizeof(Address), "wait_queue_entry", "private");
    const std::string_view function =
        table_.function_starting_at(structs.read(entry, "wait_queue_entry", "func"));
    if (function.empty()) continue;
    // One from an earlier wait has left its queue, and its neighbours no longer point back.
    const Address link = entry + structs.types.offset_of("wait_queue_entry", "entry");
    const Address next = structs.read(link, "list_head", "next"),
                  previous = structs.read(link, "list_head", "prev");
    if (next != link && structs.read(next, "list_head", "prev") == link &&
        structs.read(previous, "list_head", "next") == link)
      return {entry, function};
  }
  return {};
}

Address WaitQueues::head_of(const Sleeper& sleeper) {
  constexpr std::size_t longest_queue = 1 << 20;
  const StructReader& structs = table_.structs;
  std::vector<Address> passed;
  Address head = 0;
  for (Address entry = entry_of(sleeper).address; entry != 0 && head == 0 && passed.size() < longest_queue;) {
    if (const auto known = heads_.find(entry); known != heads_.end()) return known->second;
    passed.push_back(entry);
    const Address link = structs.read(entry, "wait_queue_entry", "entry.next");
    entry = structs.container_of(link, "wait_queue_entry", "entry");
    // Where an entry has its function, the head has its spinlock.
    if (table_.function_starting_at(structs.read(entry, "wait_queue_entry", "func")).empty())
      head = structs.container_of(link, "wait_queue_head", "head");
    if (entry == passed.front()) break;
  }
  for (const Address entry : passed) heads_[entry] = head;
  return head;
}

Address WaitQueues::folio_of(const Sleeper& sleeper) const {
  const Entry entry = entry_of(sleeper);
  if (entry.wake_function != "wake_page_function") return 0;
  return table_.structs.read(table_.structs.container_of(entry.address, "wait_page_queue", "wait"),
                             "wait_page_queue", "folio");
}

}  // namespace lockfilter::stalls::snapshot
