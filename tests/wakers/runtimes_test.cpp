// The locks of Debian's CPython, OpenJDK, SQLite and musl, and Go, whose locks cannot be seen.
#include "tests/wakers/scene.hpp"

namespace lockfilter::test {
namespace {

using testing::ElementsAre;

const std::string programs = LOCKFILTER_BINARY_DIR "/tests/wakers";

const char* const python_scenes =
    R"(import concurrent.futures, ctypes, os, queue, sqlite3, sys, threading, time

def start(name, step):
    def loop():
        ctypes.CDLL(None).prctl(15, name.encode())
        is_named.set()
        time.sleep(0.02)
        while True:
            step()
    # The next thread may keep the GIL for ever.
    is_named = threading.Event()
    threading.Thread(target=loop).start()
    is_named.wait()

def ask():
    time.sleep(0.005)
    for _ in range(10):
        os.stat("/")

def count():
    for _ in range(100_000):
        pass

def hold(seconds):
    with lock:
        time.sleep(seconds)
    time.sleep(0.002)

def acquire():
    time.sleep(0.005)
    lock.acquire()
    lock.release()

def write(path, seconds):
    database = sqlite3.connect(path, timeout=1000, isolation_level=None)
    database.execute("begin exclusive")
    time.sleep(seconds)
    database.close()
    time.sleep(0.002 if seconds == 0 else 0.11)

def submit():
    pool.submit(time.sleep, 0.002)
    jobs.put(0.002)
    time.sleep(0.03)

scene, lock, jobs = sys.argv[1], threading.Lock(), queue.Queue()
print("ready", flush=True)
if scene == "pool":
    pool = concurrent.futures.ThreadPoolExecutor(4)
    for _ in range(4):
        start("worker", lambda: time.sleep(jobs.get()))
    start("producer", submit)
    time.sleep(1000)
elif scene in ("with", "acquire"):
    start("culprit", lambda: hold(0.05))
    start("client", acquire if scene == "acquire" else lambda: hold(0))
elif scene in ("Lock", "RLock"):
    lock = getattr(threading, scene)()
    start("bystander", lambda: (hold(0), time.sleep(1000)))
    time.sleep(0.2)
    start("culprit", lambda: hold(1000))
    time.sleep(0.2)
    start("client", acquire if scene == "RLock" else lambda: hold(0))
elif scene == "sqlite":
    start(sys.argv[2], lambda: write(sys.argv[3], float(sys.argv[4])))
else:
    start("client", ask)
    start("culprit", count if scene == "bytecode" else lambda: sum(range(int(sys.argv[2]))))
)";

Words python(const Words& arguments) { return Words{"/usr/bin/python3", "-c", python_scenes} + arguments; }

// The serial collector is the one whose compiled loops have no safepoints.
Words java(const Words& arguments) {
  return Words{"java", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-cp", programs, "Stalls"} + arguments;
}

void expect_lock(const Json& chain, const std::string& lock_class) {
  EXPECT_EQ(waits_for(chain).at("kind"), "runtime") << chain;
  EXPECT_EQ(waits_for(chain).at("class"), lock_class);
}

void expect_holder(const Words& command, const std::string& lock_class,
                   const std::string& duration = "1500ms") {
  const Ready program(command);
  const Blame blame({"-p", program.id(), "--duration", duration});
  expect_lock(expect_culprit(blame), lock_class);
  EXPECT_EQ(blame.lock().at("class"), lock_class);
  EXPECT_GE(blame.json.at("time").at("lock_ns"), blame.lock().at("wait_ns"));
}

/// A wait that is made of retries is found once it has gone on for a while.
Json await_chain(const Ready& program) {
  std::optional<Why> why;
  eventually(
      [&] {
        return why.emplace(Words{"-p", program.id()}).chains.dump().find("client") != std::string::npos;
      },
      std::chrono::seconds{20});
  return chain_of(*why);
}

void expect_hang(const Words& command, const std::string& lock_class, bool is_watched,
                 const std::string& evidence = "owner") {
  const Scratch scratch;
  const Ready program(command);
  Watch watch(scratch.path("dir"), {"-p", program.id()});
  const Json chain = await_chain(program);
  EXPECT_EQ(names_in(chain).back(), "culprit");
  EXPECT_EQ(chain.at("links").back().at("evidence"), evidence);
  expect_lock(chain, lock_class);
  expect_lock(expect_culprit(Blame({"-p", program.id(), "--duration", "500ms"})), lock_class);
  if (is_watched) await_incident(scratch.path("dir"), {{"/class", lock_class}, {"/root/comm", "culprit"}});
  watch.stop();
  EXPECT_EQ(incidents_in(scratch.path("dir")).empty(), !is_watched);
}

TEST(Python, TheGilIsHeldInBytecode) { expect_holder(python({"bytecode"}), "python::gil"); }

TEST(Python, TheGilIsHeldInOneCall) { expect_holder(python({"call", "5000000"}), "python::gil"); }

TEST(Python, TheGilIsNeverLetGo) { expect_hang(python({"call", "1000000000000"}), "python::gil", true); }

TEST(Python, TheGilIsFoundInsideAnotherProgram) {
  Words command = python({"call", "1000000000000"});
  command.front() = programs + "/embedder";
  expect_hang(command, "python::gil", true);
}

TEST(Python, ALockThatStaysLeadsToTheThreadThatIsInItsWith) {
  expect_hang(python({"Lock"}), "python::lock", false, "stack");
}

TEST(Python, AnRLockNamesItsOwnerHoweverItIsAskedFor) {
  const Json chain = await_chain(Ready(python({"RLock"})));
  EXPECT_THAT(names_in(chain), ElementsAre("client", "culprit"));
  EXPECT_EQ(chain.at("links").back().at("evidence"), "owner");
}

TEST(Python, ALockIsTakenByWith) { expect_holder(python({"with"}), "python::lock"); }

TEST(Python, ALockThatIsAcquiredLooksLikeAQueueUntilItsThreadIsNamed) {
  const Ready program(python({"acquire"}));
  const std::string text = text_from({"blame", "-p", program.id(), "--duration", "1s"});
  EXPECT_THAT(text,
              testing::ContainsRegex("\nclient[^\n]* waited [^\n]* for culprit.[0-9]+., and may be idle\n"));
  ASSERT_THAT(text, testing::ContainsRegex("\nnext: lockfilter blame -t [0-9]+\n$"));
  const std::string thread(trim(std::string_view(text).substr(text.rfind(' '))));
  expect_lock(expect_culprit(Blame({"-t", thread, "--duration", "1500ms"})), "python::lock");
}

TEST(Python, LockAndOverTakeItsWaits) {
  const Ready program(python({"with"}));
  const Blame blame({"-p", program.id(), "--lock", "python::lock", "--over", "20ms", "--duration", "500ms"});
  EXPECT_GT(blame.json.at("long_waits").size(), 3U);
  EXPECT_GT(blame.share("culprit"), 0.8) << blame;
  EXPECT_THAT(Blame({"-p", program.id(), "--lock", "java::lock", "--duration", "300ms"}).json.at("locks"),
              testing::IsEmpty());
}

TEST(Python, ACalmPoolIsIdle) { expect_calm(Ready(python({"pool"})).pid()); }

TEST(Sqlite, ASecondWriterWaitsForTheFileAndItsHolder) {
  const Scratch scratch;
  const Ready first(python({"sqlite", "culprit", scratch.path("db"), "1000"}));
  await_long_sleep(first.pid(), "culprit");
  const Ready second(python({"sqlite", "client", scratch.path("db"), "0"}));
  const Watch watch(scratch.path("dir"), {"-p", second.id()});
  const auto is_first = [&](const Json& link) { return link.at("pid") == first.pid(); };
  for (const Json& chain :
       {await_chain(second),
        expect_culprit(Blame({"-p", second.id(), "--duration", "1s"}), is_named("client"), is_first)}) {
    EXPECT_TRUE(is_first(chain.at("links").back())) << chain;
    EXPECT_EQ(waits_for(chain).at("kind"), "flock");
    EXPECT_EQ(waits_for(chain).at("object"), scratch.path("db"));
  }
  await_incident(scratch.path("dir"), {{"/class", "flock"}, {"/root/pid", first.pid()}, {"/repeats", 1}});
}

TEST(Sqlite, AWriterThatSleepsOnItsOwnIsIdle) {
  const Scratch scratch;
  expect_calm(Ready(python({"sqlite", "writer", scratch.path("db"), "0.05"})).pid());
}

TEST(Java, AMonitorIsHeld) { expect_holder(java({"monitor"}), "java::monitor"); }

TEST(Java, AMonitorIsNeverLetGo) { expect_hang(java({"monitor", "stays"}), "java::monitor", true); }

TEST(Java, AMonitorIsFoundWhateverTheLaunchersName) {
  const Scratch scratch;
  must_run({"sh", "-ec",
            "cd $0; jdk=$(realpath $(command -v java)); mkdir bin; cp $jdk bin/shop; ln -s ${jdk%/bin/*}/lib",
            scratch.path()});
  Words command = java({"monitor", "stays"});
  command.front() = scratch.path("bin/shop");
  expect_hang(command, "java::monitor", true);
}

TEST(Java, AReentrantLockIsHeld) { expect_holder(java({"lock"}), "java::lock"); }

TEST(Java, AReentrantLockIsNeverLetGo) { expect_hang(java({"lock", "stays"}), "java::lock", false); }

TEST(Java, ALoopDelaysASafepoint) { expect_holder(java({"safepoint"}), "java::safepoint", "4s"); }

TEST(Java, ASafepointThatNeverBeginsLeadsToTheThreadThatRuns) {
  expect_hang(java({"safepoint", "stays"}), "java::safepoint", true, "stack");
}

TEST(Java, TwoMonitorsMakeADeadlock) {
  const Ready program(java({"deadlock"}));
  for (const Json& chain :
       {await_chain(program), Blame({"-p", program.id(), "--duration", "300ms"}).json.at("chains").at(0)}) {
    EXPECT_EQ(chain.at("cycle"), true) << chain;
    EXPECT_THAT(names_in(chain), testing::UnorderedElementsAre("client", "culprit"));
  }
}

TEST(Java, APerfMapNamesTheHoldersMethod) {
  Words command = java({"monitor"});
  command.insert(command.begin() + 1,
                 {"-XX:+PreserveFramePointer", "-Xcomp", "-XX:TieredStopAtLevel=1", "-XX:-Inline"});
  const Ready program(command);
  const AtEnd remove{[&] { std::filesystem::remove(formatted("/tmp/perf-{}.map", program.pid())); }};
  must_run({"jcmd", program.id(), "Compiler.perfmap"});
  const Blame blame({"-p", program.id(), "--duration", "500ms"});
  EXPECT_GT(share_in(blame, "culprit", "Stalls.withMonitor"), 0.5) << blame;
}

TEST(Java, ACalmPoolIsIdle) { expect_calm(Ready(java({"pool"})).pid()); }

TEST(Musl, AMutexIsNamedByItsRelease) {
  const Ready program({programs + "/musl_mutex"});
  EXPECT_EQ(waits_for(expect_culprit(Blame({"-p", program.id(), "--duration", "1s"}))).at("kind"), "futex");
}

// That program has Rust's newer kind of mangled names.
TEST(ParkingLot, AMutexIsNamedByItsReleaseAndOneThatStaysIsStuck) {
  const std::string program = programs + "/release/parked";
  {
    const Ready stalling({program});
    const Json chain = expect_culprit(Blame({"-p", stalling.id(), "--duration", "1s"}));
    EXPECT_THAT(chain.at("links").back().at("user_stack"), testing::Contains("parked::refresh_cache"));
  }
  const Json chain = await_chain(Ready({program, "stays"}));
  EXPECT_THAT(names_in(chain), ElementsAre("client"));
  EXPECT_EQ(chain.at("may_be_idle"), false);
}

TEST(Go, ItsLocksAreSaidToBeUnseen) {
  const Process program(Words{LOCKFILTER_BINARY_DIR "/prometheus/usr/bin/prometheus-node-exporter",
                              "--web.listen-address=127.0.0.1:0", "--collector.disable-defaults"});
  ASSERT_TRUE(program.await_err("Listening on")) << program.err();
  const std::string pid = std::to_string(program.pid());
  for (const Words& command : {Words{"why", "-p", pid}, Words{"blame", "-p", pid, "--duration", "200ms"}}) {
    const Outcome outcome = run_lockfilter(command);
    EXPECT_THAT(outcome.err, Says("the locks of Go cannot be seen", "mutex profile"));
    EXPECT_THAT(outcome.out, testing::Not(testing::HasSubstr("cause:")));
  }
}

}  // namespace
}  // namespace lockfilter::test
