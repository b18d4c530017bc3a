#include "grammar/parse.hpp"

#include <gmock/gmock.h>

#include "base/text.hpp"

namespace lockfilter::grammar {
namespace {

using testing::HasSubstr;

std::string canonical_of(std::string_view text, const std::vector<Field>& event_fields = {}) {
  return canonical(parse(text, event_fields));
}

Error rejection_of(std::string_view text) {
  try {
    parse(text);
  } catch (const Error& error) {
    return error;
  }
  return {ErrorKind::failure, "accepted"};
}

std::string repeated(std::string_view piece, std::size_t times) {
  std::string text;
  while (times-- > 0) text += piece;
  return text;
}

TEST(Parse, SpellingsOfOneFilterShareItsCanonicalText) {
  const std::vector<std::pair<std::string, std::vector<std::string>>> spellings{
      {"lock_held(x):W",
       {"lock_held(x:W)", "lock_held_write(x)", "lock_held_exclusive(x)", "lock_held_write(x:W)",
        "lock_held ( x ) :W", "lock_held(x):w", "lock_held(x):W == 1", "lock_held( x : W )"}},
      {"held_for(x):W > 2s", {"held_for(x:W)>2000ms", "held_for_write(x) > 2000000000"}},
      {"!(held_for(x) <= 1500us)", {"!held_for(x) <= 1500000ns"}},
      {"lock_held(x):R", {"lock_held(x:R)", "lock_held_read(x)", "lock_held_shared(x)"}},
      {"lock_held(x)",
       {"lock_held(x) == 1", "lock_held(x) != 0", "lock_held(x) > 0", "lock_held(x) >= 1", "lock_held(x) & 1",
        "((lock_held(x)))", "!!lock_held(x)", "\tlock_held(x)\r\n"}},
      {"!lock_held(x)",
       {"lock_held(x) == 0", "lock_held(x) != 1", "lock_held(x) < 1", "lock_held(x) <= 0", "! lock_held(x)"}},
      {"period > 1000 && cpu == 1", {"period > 1000, cpu == 1", "period>1000&&cpu==1"}},
      {"(mem_op == load || mem_op == store) && mem_lvl > l1",
       {"mem_op == load || mem_op == store, mem_lvl > l1", "mem_op == 2 || mem_op == 4, mem_lvlnum > 1"}},
      {"cpu == 0 || cpu == 1 && pid == 2", {"cpu == 0 || (cpu == 1 && pid == 2)"}},
      {"(cpu == 0 || cpu == 1) && pid == 2", {"cpu == 0 || cpu == 1, pid == 2"}},
      {"cpu == 0 && cpu == 1 && cpu == 2", {"cpu == 0 && (cpu == 1 && cpu == 2)"}},
      {"period > 10", {"period > 010"}},
      {"period > 16", {"period > 0X10"}},
      {"data_pgsz >= 2097152", {"data_pgsz >= 2MiB"}},
      {"time > 5000000000", {"time > 5s", "time > 5000ms"}},
      {"mem_dtlb & any_miss && weight2 > 30", {"mem_dtlb & any_miss, ins_lat > 30"}},
      {"mem_snoop == fwd || mem_snoop == peer", {"mem_snoop == 0x20 || mem_snoop == 0x40"}},
      {"lock_held(0xffff888100a1c040)", {"lock_held(ffff888100a1c040)", "lock_held(0xFFFF888100A1C040)"}},
      {R"(cgroup == "/a=b")", {"cgroup == /a=b", "(cgroup == a=b/)"}},
      {R"(cgroup == "/")", {"cgroup == /"}},
      {R"(comm == "a\"\x1b\\")", {"comm == \"a\\x22\033\\\\\""}},
      {"lock_held(mmap_lock)", {"lock_held(mmap_sem)"}},
      {R"x(lock_held(inode("/a\"\x1b)")->i_rwsem):W)x",
       {"lock_held_write(inode ( \"/a\\x22\033)\" )->i_rwsem)"}},
      {"lock_held(inode::i_rwsem):R", {"lock_held(inode::i_rwsem:R)"}},
      {"syscall == write", {"syscall == 1"}},
      {"lock_held(percpu-rwsem):W", {"lock_held(pcpu-sem:W)"}},
      {"lock_held(rcu):R", {"lock_held(rcu_read_lock)"}},
      {"lock_held(rcu-trace)", {"lock_held(rcu_trace)", "lock_held(rcu_read_lock_trace)"}},
      {"lock_held(rt-mutex)", {"lock_held(rtmutex)"}},
      {"lock_held(veth:lock):W", {"lock_held(veth:lock:W)"}},
      {"lock_held(nf_nat:lock+16)", {"lock_held(nf-nat:lock + 0x10)"}},
      {"lock_held(rcu):W || lock_held(srcu)", {"lock_held_write(rcu) || lock_held(srcu)"}},
      {"(lock_held(rwsem):R || lock_held(&dentry)) && period > 100",
       {"lock_held(rwsem:R) == 1 || lock_held(&dentry) != 0, period > 100"}},
  };
  for (const auto& [expected, others] : spellings) {
    EXPECT_EQ(canonical_of(expected), expected);
    for (const std::string& other : others) EXPECT_EQ(canonical_of(other), expected) << other;
  }
}

TEST(Parse, CanonicalTextIsLeftAlone) {
  for (const char* text : {
           "!(lock_held(a) || lock_held(b))",
           "!lock_held(a) || lock_held(b)",
           "!(period > 1)",
           "lock_held(vmlinux:mutex)",
           "lock_held(mutex)",
           "lock_held(rq_lock) || lock_held(spinlock)",
           "lock_held(lock.3)",
           "lock_held(audit_cmd_mutex+0)",
           "lock_held(mmap_lock@1234):R",
           "lock_held(mmap_lock@any)",
           "lock_held(current->files->file_lock)",
           "lock_held(current->fs->pwd.mnt->mnt_sb->s_writers.rw_sem[1])",
           "lock_held(0xffff888100a1c040 as rwsem):W",
           "lock_held(&kmalloc-64)",
           "lock_held(inode)",
           "lock_held(inode:lock)",
           "lock_held(super_block::s_writers.rw_sem[1])",
           "syscall != none && reclaim == cgroup",
           "lock_blocking(any) && context == task",
           "lock_waiting(rtnl_mutex)",
           "comm ~ \"kworker/*\" && uid != 0",
           "ip < 0xffffffff00000000",
           "period > 0 || code_pgsz > 4096",
       }) {
    EXPECT_EQ(canonical_of(text), text);
  }
}

TEST(Parse, RejectionsNameTheCauseAndPointAtIt) {
  struct Rejection {
    std::string_view text, cause, culprit;
  };
  const std::vector<Rejection> rejections{
      {"", "empty filter", ""},
      {"lock_held()", "lock expected", ")"},
      {"lock_held(inode(/srv)->i_rwsem)", "a path in double quotes", "/"},
      {R"(lock_held(inode("")->i_rwsem))", "the path is empty", R"("")"},
      {R"(lock_held(inode("a\x00")->i_rwsem))", "zero byte", R"("a\x00")"},
      {R"(lock_held(inode("/")))", "-> and a member", ")"},
      {"lock_held(inode::)", "member expected", ")"},
      {"lock_held(inode::i_sb->s_umount)", "behind a pointer", "i_sb->s_umount"},
      {"syscall == renam", "unknown value", "renam"},
      {"reclaim > none", "does not apply", ">"},
      {"lock_held(x", "missing )", ""},
      {"(period > 1", "missing )", ""},
      {"period > 1)", "stray )", ")"},
      {"period = 5", "did you mean ==", "="},
      {"period => 5", "did you mean >=", "=>"},
      {"period > 1 | ip > 0", "did you mean ||", "|"},
      {"lock_held(x) & lock_held(y)", "did you mean &&", "&"},
      {"cpu == 0 and pid == 1", "did you mean &&", "a"},
      {"period > 1,", "predicate expected", ""},
      {"(cpu == 0, pid == 1) || uid == 0", "use && inside parentheses", ","},
      {"period > -1", "unsigned", "-1"},
      {"period > 1k", "unknown unit", "1k"},
      {"time > 1MiB", "use ns, us, ms, s", "1MiB"},
      {"period > 18446744073709551616", "too large", "18446744073709551616"},
      {"time > 18446744073709551615s", "too large", "18446744073709551615s"},
      {"pid == 4294967296", "too large", "4294967296"},
      {"!period > 1", "use parentheses", "!period > 1"},
      {"lock_held_read(x):W", "contradictory modes", ":W"},
      {"lock_held(x:R):W", "contradictory modes", ":W"},
      {"lock_held(x):X", "mode is R or W", ":X"},
      {"lock_held(x:X)", "mode is R or W", ":X"},
      {"lock_held(x) == 2", "a predicate is 0 or 1", "== 2"},
      {"lock_held(x) >= 0", "a predicate is 0 or 1", ">= 0"},
      {"held_for(x)", "compared with a time", "held_for"},
      {"held_for(x) & 1ms", "does not apply to held_for", "&"},
      {"held_for(x) > 1.5ms", "use a smaller unit", "1.5ms"},
      {"held_for(x) > 1KiB", "use ns, us, ms, s", "1KiB"},
      {"held_for(x) > long", "not a number", "long"},
      {"held_for(x) < 0s", "no hold has such a length", "0s"},
      {"held_for(any) > 1s", "held_for does not take", "any"},
      {"hold_for(x) > 1s", "did you mean held_for", "hold_for"},
      {"lock_hled(x)", "did you mean lock_held", "lock_hled"},
      {"lock_held(x as mutx)", "did you mean mutex", "mutx"},
      {"lock_held(x) lock_held(y)", "operator expected", "l"},
      {"lock_held(any)", "lock_blocking(any)", "any"},
      {"lock_held(x@1)", "only mmap_lock", "x@1"},
      {"lock_held(mmap_lock@me)", "not a pid", "me"},
      {"lock_held(current->)", "member expected", ")"},
      {"lock_held(123)", "starts with 0x", "123"},
      {"comm == \"abc", "unclosed string", ""},
      {"comm > a", "does not apply to comm", ">"},
      {"comm == a-name-that-is-too-long", "\"a-name-that-is-\"", "a-name-that-is-too-long"},
      {"period == load", "load is a mem_op value", "load"},
      {"context == tsak", "did you mean task", "tsak"},
      {"perod > 1", "did you mean period", "perod"},
      {"cgroup_mutex", "lock_held(cgroup_mutex)", ""},
  };
  for (const auto& [text, cause, culprit] : rejections) {
    SCOPED_TRACE(text);
    const Error error = rejection_of(text);
    EXPECT_EQ(error.kind(), ErrorKind::usage);
    EXPECT_THAT(formatted("{}; {}", error.what(), error.hint()), HasSubstr(std::string(cause)));
    EXPECT_NE(error.hint(), "");
    ASSERT_TRUE(error.span());
    EXPECT_EQ(text.substr(error.span()->begin, error.span()->end - error.span()->begin), culprit);
  }
}

TEST(Parse, LimitsAreExact) {
  const auto predicates = [](std::size_t count) { return repeated("cpu == 0 || ", count - 1) + "cpu == 0"; };
  EXPECT_EQ(parse(predicates(256)).children.size(), 256);
  EXPECT_THAT(rejection_of(predicates(257)).what(), HasSubstr("more than 256 predicates"));

  const auto nested = [](std::size_t depth) {
    return repeated("(", depth) + "cpu == 0" + repeated(")", depth);
  };
  EXPECT_EQ(canonical_of(nested(64)), "cpu == 0");
  EXPECT_THAT(rejection_of(nested(65)).what(), HasSubstr("nesting deeper than 64"));
  EXPECT_THAT(rejection_of(repeated("!", 60'000)).what(), HasSubstr("nesting deeper than 64"));

  EXPECT_EQ(canonical_of("cpu == 0" + repeated(" ", 65'536 - 8)), "cpu == 0");
  EXPECT_THAT(rejection_of("cpu == 0" + repeated(" ", 65'536)).what(), HasSubstr("64 KiB"));
}

TEST(Parse, ATracepointAddsFields) {
  const std::vector<Field> fields{{"gfp_flags"}, {"ret", "", FieldType::signed_number}, {"pid"}};
  EXPECT_EQ(canonical_of("gfp_flags & 1024 && ret >= -4", fields), "gfp_flags & 0x400 && ret >= -4");
  EXPECT_EQ(std::get<Comparison>(parse("pid == 1", fields).content).field.word, LF_EVENT_WORD);
}

}  // namespace
}  // namespace lockfilter::grammar
