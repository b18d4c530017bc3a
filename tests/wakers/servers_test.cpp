// Debian's PostgreSQL, nginx and memcached, which these tests start and stop.
#include <sys/syscall.h>

#include "tests/support/servers.hpp"
#include "tests/wakers/scene.hpp"

namespace lockfilter::test {
namespace {

using testing::ElementsAre;

/// PostgreSQL refuses to run as root, and another user may not be able to reach the build's folder.
class Postgres : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    scratch = std::make_unique<Scratch>();
    port = std::to_string(free_ports(1).front());
    const std::string unpacked = LOCKFILTER_BINARY_DIR "/postgres/usr";
    must_run({"sh", "-ec",
              "cp -r $0/lib $0/share $1; cd $1; ln -s lib/postgresql/*/bin bin; chown -R 65534 .", unpacked,
              scratch->path()});
    const Outcome made = run(as_nobody(
        {"initdb", "--no-sync", "--username=test", "--auth=trust", "--locale=C", scratch->path("data")}));
    ASSERT_EQ(made.status, 0) << made;
    server =
        std::make_unique<Process>(as_nobody({"postgres", "-D", scratch->path("data"), "-h", "127.0.0.1", "-p",
                                             port, "-k", "", "-c", "jit=off", "-c", "autovacuum=off"}));
    ASSERT_TRUE(server->await_err("ready to accept")) << server->err();
    must_run(client("pgbench", {"--initialize", "--scale=4", "--quiet"}));
  }

  static void TearDownTestSuite() {
    if (server) server->signal(SIGQUIT);
    if (server) server->wait();
    server.reset();
    scratch.reset();
  }

  static Words as_nobody(Words command) {
    command.front().insert(0, scratch->path("bin/"));
    command.insert(command.begin(), {"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
                                     "--pdeathsig=QUIT", "env", "--chdir=/"});
    return command;
  }

  static Words client(const std::string& program, const Words& arguments) {
    return Words{scratch->path("bin/" + program), "-h", "127.0.0.1", "-p", port, "-U", "test"} + arguments +
           Words{"postgres"};
  }

  static void await_connections(int count) {
    const Words query = client(
        "psql", {"-XAt", "-c",
                 "select count(*) from pg_stat_activity where application_name = 'pgbench' and query != ''"});
    ASSERT_TRUE(eventually([&] { return std::stoi(must_run(query)) == count; }));
  }

  /// A connection that sends those statements, and then stays.
  struct Connection {
    explicit Connection(const std::string& statements)
        : process(client("psql", {"-XAtq", "-f",
                                  scratch->write(formatted("{}.sql", ++count),
                                                 "select pg_backend_pid();\n" + statements +
                                                     "\nselect 'done' \\watch 1000\n")})) {
      if (!eventually([this] { return process.out().find('\n') != std::string::npos; }))
        throw std::runtime_error(process.err());
      backend = std::stoi(process.out());
    }
    Connection(const Connection&) = delete;
    Connection& operator=(const Connection&) = delete;
    ~Connection() { ::kill(backend, SIGTERM); }

    void await_end() const {
      ASSERT_TRUE(eventually([this] { return process.out().find("done") != std::string::npos; }));
    }

    static inline int count = 0;
    Process process;
    pid_t backend = 0;
  };

  static inline std::unique_ptr<Scratch> scratch;
  static inline std::unique_ptr<Process> server;
  static inline std::string port;
};

const std::string update = "update pgbench_branches set bbalance = 1 where bid = 1;";

TEST_F(Postgres, ARowThatAnIdleTransactionHasLockedLeadsToItsBackendAndItsClient) {
  const Connection holder("begin; " + update);
  holder.await_end();
  Watch watch(scratch->path("incidents"), {"-p", std::to_string(server->pid())});
  const Connection waiter(update);
  await_long_sleep(waiter.backend, "postgres");
  const std::string psql = std::to_string(waiter.process.pid());
  const auto is_holder = [&](const Json& link) { return link.at("pid") == holder.backend; };

  // The backend is followed only from the first snapshot, and what it did before is lost if it wakes in that
  // moment to look for a deadlock. So the run must be long beside a snapshot.
  for (const Json& chain :
       {chain_of(Why({"-p", psql}), "psql"),
        expect_culprit(Blame({"-p", psql, "--duration", "2s"}), is_named("psql"), is_holder)}) {
    EXPECT_THAT(tids_in(chain), ElementsAre(waiter.process.pid(), waiter.backend, holder.backend));
    EXPECT_EQ(waits_for(chain, 0).at("object"), "127.0.0.1:" + port);
    EXPECT_EQ(waits_for(chain, 1).at("class"), "postgres::lock");
    EXPECT_EQ(chain.at("cause"), "idle");
    EXPECT_EQ(chain.at("cause_object"), formatted("psql[{}]", holder.process.pid()));
  }
  EXPECT_THAT(text_from({"blame", "--tree", "-p", std::to_string(server->pid()), "--duration", "500ms"}),
              testing::EndsWith(formatted(
                  "cause: postgres holds postgres::lock, and is idle, waiting for its client psql[{}]\n"
                  "try: have that client commit, and set idle_in_transaction_session_timeout\n",
                  holder.process.pid())));
  await_incident(scratch->path("incidents"),
                 {{"/class", "postgres::lock"}, {"/root/pid", holder.backend}, {"/cause", "idle"}});
}

TEST_F(Postgres, AReaderThatQueuesBehindAnAlterLeadsToTheTransactionInItsWay) {
  const Connection holder("begin; select count(*) from pgbench_tellers;");
  holder.await_end();
  const Connection alter("begin; alter table pgbench_tellers add column note text;");
  await_long_sleep(alter.backend, "postgres");
  const Connection reader("select count(*) from pgbench_tellers;");
  await_long_sleep(reader.backend, "postgres");
  EXPECT_THAT(tids_in(Why({"-p", std::to_string(reader.backend)}).of(reader.backend)),
              ElementsAre(reader.backend, holder.backend));
}

TEST_F(Postgres, TransactionsThatPauseWithARowAreFoundFromAnotherClient) {
  const Process slow(client(
      "pgbench",
      {"-n", "-T", "100", "-f",
       scratch->write("slow.sql", "begin;\n" + update + "\n\\sleep 50 ms\nrollback;\n\\sleep 1 ms\n")}));
  const Process quick(
      client("pgbench", {"-n", "-T", "100", "-f",
                         scratch->write("quick.sql", "begin;\n" + update + "\nrollback;\n\\sleep 2 ms\n")}));
  await_connections(2);
  const auto is_slow_ones = [&](const Json& link) {
    return link.at("cause_object") == formatted("pgbench[{}]", slow.pid());
  };
  const Json chain = expect_culprit(Blame({"-p", std::to_string(quick.pid()), "--duration", "2s"}),
                                    is_named("pgbench"), is_slow_ones);
  EXPECT_EQ(waits_for(chain, 1).at("class"), "postgres::lock") << chain;
}

// commit_delay has the backend that flushes the WAL pause with its lock, as a slow disk would.
TEST_F(Postgres, WalWriteLeadsToTheBackendsThatFlush) {
  const Process load(Words{"env", "PGOPTIONS=-c commit_delay=10000 -c commit_siblings=0"} +
                     client("pgbench", {"-n", "-N", "-T", "100", "-c", "4"}));
  await_connections(4);
  const Blame blame({"--tree", "-p", std::to_string(server->pid()), "--duration", "2s"});
  EXPECT_EQ(blame.lock().at("class"), "postgres::lwlock") << blame;
  std::cout << formatted("the culprit has {:.0f}% of the wait\n",
                         100 * share_in(blame, "postgres", "XLogFlush"));
  EXPECT_GT(share_in(blame, "postgres", "XLogFlush"), 0.8) << blame;
}

TEST_F(Postgres, AWalWriteThatStaysLeadsToTheBackendThatHasIt) {
  const std::string commit = "insert into pgbench_history values (0);";
  std::string commits = "set commit_delay = 100000; set commit_siblings = 0;\n";
  for (int i = 0; i < 1000; ++i) commits += commit + '\n';
  const Connection flusher(commits);
  const AtEnd resume{[&] { ::kill(flusher.backend, SIGCONT); }};
  const std::string folder = formatted("/proc/{}", flusher.backend);
  // Its only sleep on a timer is the one with the lock.
  ASSERT_TRUE(eventually([&] {
    ::kill(flusher.backend, SIGCONT);
    ::usleep(20'000);
    ::kill(flusher.backend, SIGSTOP);
    eventually([&] { return status_value(folder, "State").value_or("").starts_with('T'); });
    const std::string call = read_file(folder + "/syscall");
    return std::stoi(call) == SYS_clock_nanosleep || std::stoi(call) == SYS_pselect6;
  }));
  const Connection waiter(commit);
  await_long_sleep(waiter.backend, "postgres");
  const Json chain = Why({"-p", std::to_string(waiter.backend)}).of(waiter.backend);
  EXPECT_THAT(tids_in(chain), ElementsAre(waiter.backend, flusher.backend));
  EXPECT_EQ(waits_for(chain).at("class"), "postgres::lwlock");
  EXPECT_EQ(chain.at("links").back().at("evidence"), "stack");
}

// A commit that waits for a slow disk is a true stall, so these do not.
TEST_F(Postgres, UnderLightLoadItIsCalm) {
  const Process load(Words{"env", "PGOPTIONS=-c synchronous_commit=off"} +
                     client("pgbench", {"-n", "-N", "-T", "1000", "-c", "4", "-R", "50"}));
  await_connections(4);
  expect_calm(server->pid());
}

/// Sends a request every 20 ms, ten to a connection.
std::function<int()> visitor(std::uint16_t port, const std::string& request) {
  return [=] {
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    while (true) {
      const Fd server{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
      std::array<char, 4096> answer{};
      const bool is_connected =
          ::connect(server.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
      for (int i = 0;
           is_connected && i < 10 && ::send(server.get(), request.data(), request.size(), MSG_NOSIGNAL) > 0;
           ++i) {
        if (::read(server.get(), answer.data(), answer.size()) > 0) std::cout << '.' << std::flush;
        ::usleep(20'000);
      }
      ::usleep(20'000);
    }
    return 0;
  };
}

void expect_calm_under(const Process& server, std::uint16_t port, const std::string& request) {
  const Process load(visitor(port, request));
  ASSERT_TRUE(eventually([&] { return !load.out().empty() || server.has_ended(); }) && !server.has_ended())
      << server.err();
  expect_calm(server.pid());
}

TEST(Memcached, UnderLightLoadItIsCalm) {
  const std::uint16_t port = free_ports(1).front();
  const std::string program = LOCKFILTER_BINARY_DIR "/memcached/usr/bin/memcached";
  const Process server(Words{program, "-u", "root", "-l", "127.0.0.1", "-p", std::to_string(port)});
  expect_calm_under(server, port, "set key 0 0 1\r\nx\r\n");
}

TEST(Nginx, UnderLightLoadItIsCalm) {
  const Scratch scratch;
  const std::uint16_t port = free_ports(1).front();
  Process server(nginx_command(scratch, port, scratch.path("access.log")));
  expect_calm_under(server, port, "GET / HTTP/1.1\r\nHost: test\r\n\r\n");
  server.signal(SIGTERM);
  server.wait();
}

}  // namespace
}  // namespace lockfilter::test
