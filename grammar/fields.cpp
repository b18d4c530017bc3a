#include "grammar/fields.hpp"

#include <linux/perf_event.h>
#include "arch/syscalls.hpp"
#include "base/vectors.hpp"

namespace lockfilter::grammar {
namespace {

constexpr unsigned snoop_bits = 5;

Field memory_field(std::string name, std::string_view meaning, unsigned shift, unsigned width,
                   std::vector<Constant> constants, std::vector<std::string_view> aliases = {}) {
  return {std::move(name),      meaning, FieldType::number,    LF_DATA_SOURCE,    shift, width,
          PERF_SAMPLE_DATA_SRC, "-d",    std::move(constants), std::move(aliases)};
}

Field snoop_field() {
  Field field = memory_field("mem_snoop", "snoop result", 0, snoop_bits + 2,
                             {{"na", PERF_MEM_SNOOP_NA},
                              {"none", PERF_MEM_SNOOP_NONE},
                              {"hit", PERF_MEM_SNOOP_HIT},
                              {"miss", PERF_MEM_SNOOP_MISS},
                              {"hitm", PERF_MEM_SNOOP_HITM},
                              {"fwd", PERF_MEM_SNOOPX_FWD << snoop_bits},
                              {"peer", PERF_MEM_SNOOPX_PEER << snoop_bits}});
  field.word = LF_SNOOP;
  return field;
}

std::vector<Constant> syscalls() {
  std::vector<Constant> constants{{"none", LF_NO_SYSCALL}};
  for (const auto& [number, name] : arch::syscall_names()) constants.push_back({name, number});
  return constants;
}

std::vector<Field> make_fields() {
  using enum FieldType;
  constexpr std::uint64_t any_weight = PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT;
  // clang-format off
  return {
    {"ip", "instruction pointer", address, LF_IP},
    {"id", "the event's ID", number, LF_ID},
    {"pid", "process, as the caller numbers it", number, LF_PID_TID, 32, 32},
    {"tid", "thread, as the caller numbers it", number, LF_PID_TID, 0, 32},
    {"comm", "the thread's name", text, LF_COMM},
    {"uid", "real user", number, LF_GID_UID, 0, 32},
    {"gid", "real group", number, LF_GID_UID, 32, 32},
    {"cgroup", "path in cgroup v2, without its descendants", cgroup, LF_CGROUP},
    {"cpu", "CPU number", number, LF_CPU},
    {"context", "what the sample interrupted", choice, LF_CONTEXT, 0, 64, 0, "",
     {{"task", LF_IN_TASK}, {"softirq", LF_IN_SOFTIRQ}, {"hardirq", LF_IN_HARDIRQ}}},
    {"time", "the event's clock", nanoseconds, LF_TIME, 0, 64, PERF_SAMPLE_TIME, "-T"},
    {"period", "events that the sample stands for", number, LF_PERIOD},
    {"addr", "data address", address, LF_ADDR, 0, 64, PERF_SAMPLE_ADDR, "-d"},
    {"phys_addr", "physical data address", address, LF_PHYS_ADDR, 0, 64, PERF_SAMPLE_PHYS_ADDR, "--phys-data"},
    {"code_pgsz", "size of the page at ip", bytes, LF_CODE_PAGE_SIZE, 0, 64, PERF_SAMPLE_CODE_PAGE_SIZE,
     "--code-page-size"},
    {"data_pgsz", "size of the page at addr", bytes, LF_DATA_PAGE_SIZE, 0, 64, PERF_SAMPLE_DATA_PAGE_SIZE,
     "--data-page-size"},
    {"txn", "transaction flags", number, LF_TXN, 0, 64, PERF_SAMPLE_TRANSACTION, "--transaction"},
    {"weight", "cost, all 64 bits", number, LF_WEIGHT, 0, 64, any_weight, "-W"},
    {"weight1", "first part of the weight", number, LF_WEIGHT, 0, 32, any_weight, "-W"},
    {"weight2", "second part of the weight", number, LF_WEIGHT, 32, 16, PERF_SAMPLE_WEIGHT_STRUCT, "-W", {},
     {"ins_lat"}},
    {"weight3", "third part of the weight", number, LF_WEIGHT, 48, 16, PERF_SAMPLE_WEIGHT_STRUCT, "-W", {},
     {"p_stage_cyc", "retire_lat"}},
    memory_field("mem_op", "kind of access", PERF_MEM_OP_SHIFT, 5,
      {{"na", PERF_MEM_OP_NA}, {"load", PERF_MEM_OP_LOAD}, {"store", PERF_MEM_OP_STORE},
       {"pfetch", PERF_MEM_OP_PFETCH}, {"exec", PERF_MEM_OP_EXEC}}),
    memory_field("mem_lvl", "level that served it", PERF_MEM_LVLNUM_SHIFT, 4,
      {{"l1", PERF_MEM_LVLNUM_L1}, {"l2", PERF_MEM_LVLNUM_L2}, {"l3", PERF_MEM_LVLNUM_L3},
       {"l4", PERF_MEM_LVLNUM_L4}, {"cxl", PERF_MEM_LVLNUM_CXL}, {"io", PERF_MEM_LVLNUM_IO},
       {"any_cache", PERF_MEM_LVLNUM_ANY_CACHE}, {"lfb", PERF_MEM_LVLNUM_LFB}, {"ram", PERF_MEM_LVLNUM_RAM},
       {"pmem", PERF_MEM_LVLNUM_PMEM}, {"na", PERF_MEM_LVLNUM_NA}},
      {"mem_lvlnum"}),
    snoop_field(),
    memory_field("mem_remote", "served by another node", PERF_MEM_REMOTE_SHIFT, 1,
      {{"remote", PERF_MEM_REMOTE_REMOTE}}),
    memory_field("mem_lock", "locked instruction", PERF_MEM_LOCK_SHIFT, 2,
      {{"na", PERF_MEM_LOCK_NA}, {"locked", PERF_MEM_LOCK_LOCKED}}),
    memory_field("mem_dtlb", "data TLB result", PERF_MEM_TLB_SHIFT, 7,
      {{"na", PERF_MEM_TLB_NA},
       {"l1_hit", PERF_MEM_TLB_L1 | PERF_MEM_TLB_HIT}, {"l1_miss", PERF_MEM_TLB_L1 | PERF_MEM_TLB_MISS},
       {"l2_hit", PERF_MEM_TLB_L2 | PERF_MEM_TLB_HIT}, {"l2_miss", PERF_MEM_TLB_L2 | PERF_MEM_TLB_MISS},
       {"any_hit", PERF_MEM_TLB_HIT}, {"any_miss", PERF_MEM_TLB_MISS}, {"walk", PERF_MEM_TLB_WK},
       {"fault", PERF_MEM_TLB_OS}, {"os", PERF_MEM_TLB_OS}}),
    memory_field("mem_blk", "why the load was blocked", PERF_MEM_BLK_SHIFT, 3,
      {{"na", PERF_MEM_BLK_NA}, {"by_data", PERF_MEM_BLK_DATA}, {"by_addr", PERF_MEM_BLK_ADDR}}),
    memory_field("mem_hops", "distance to the memory", PERF_MEM_HOPS_SHIFT, 3,
      {{"hops0", PERF_MEM_HOPS_0}, {"hops1", PERF_MEM_HOPS_1}, {"hops2", PERF_MEM_HOPS_2},
       {"hops3", PERF_MEM_HOPS_3}}),
    {"syscall", "the system call that the task is in", choice, LF_SYSCALL, 0, 16, 0, "", syscalls()},
    {"reclaim", "whose memory the task is reclaiming", choice, LF_RECLAIM, 0, 64, 0, "",
     {{"none", LF_NO_RECLAIM}, {"global", LF_GLOBAL_RECLAIM}, {"cgroup", LF_CGROUP_RECLAIM}}},
  };
  // clang-format on
}

}  // namespace

std::vector<std::string_view> Field::some_constants() const {
  constexpr std::size_t most = 12, few = 4;
  auto names = transformed<std::string_view>(constants, &Constant::name);
  if (names.size() > most) {
    names.resize(few);
    names.emplace_back("...");
  }
  return names;
}

const std::vector<Field>& built_in_fields() {
  static const std::vector<Field> fields = make_fields();
  return fields;
}

}  // namespace lockfilter::grammar
