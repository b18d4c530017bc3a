// From a stall to an alert, through Debian's node_exporter and Prometheus on the loopback.
#include "base/vectors.hpp"
#include "tests/support/servers.hpp"
#include "tests/watch/scene.hpp"

namespace lockfilter::test {
namespace {

const std::string programs = LOCKFILTER_BINARY_DIR "/prometheus/usr/bin/";
const std::string rules = LOCKFILTER_SOURCE_DIR "/tools/packaging/lockfilter.rules.yml";

TEST(NativePrometheus, TheRulesTellAStallFromAMissedScrape) {
  const Outcome outcome =
      run({programs + "promtool", "test", "rules", LOCKFILTER_SOURCE_DIR "/tests/watch/rules_test.yml"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, Says("SUCCESS"));
}

TEST(NativePrometheus, TheShippedRuleFiresAtTheFirstStall) {
  const Scratch scratch;
  const Cued cued({"mutex", "800"});
  const Watch watch(scratch.path("dir"), {"-p", cued.id(), "--metrics", scratch.path("lockfilter.prom")});
  const Words addresses =
      transformed(free_ports(2), [](std::uint16_t port) { return formatted("127.0.0.1:{}", port); });
  const Process exporter(Words{programs + "prometheus-node-exporter", "--web.listen-address=" + addresses[0],
                               "--collector.disable-defaults", "--collector.textfile",
                               "--collector.textfile.directory=" + scratch.path()});
  const Json settings{
      {"global", {{"scrape_interval", "1s"}, {"evaluation_interval", "1s"}}},
      {"rule_files", Json::array({rules})},
      {"scrape_configs",
       Json::array({{{"job_name", "node"},
                     {"static_configs", Json::array({{{"targets", Json::array({addresses[0]})}}})}}})}};
  const Process server(Words{programs + "prometheus", "--web.listen-address=" + addresses[1],
                             "--storage.tsdb.path=" + scratch.path("data"),
                             "--config.file=" + scratch.write("prometheus.yml", settings.dump())});
  const auto query = [&](const std::string& expression) {
    ::usleep(200'000);
    return std::string(
        trim(run({programs + "promtool", "query", "instant", "http://" + addresses[1], expression}).out));
  };

  ASSERT_TRUE(eventually([&] { return !query("lockfilter_sweeps_total").empty(); }))
      << server.err() << exporter.err();
  EXPECT_EQ(query("ALERTS"), "");
  cued.stall();
  ASSERT_TRUE(
      eventually([&] { return !query("ALERTS and on() lockfilter_stall_seconds_count == 1").empty(); }));
  EXPECT_THAT(query("ALERTS"), Says(R"(alertname="LockStall")", R"(alertstate="firing")", R"(cause="peer")",
                                    R"(class="pipe_inode_info::mutex")"));
  EXPECT_THAT(query("count(ALERTS)"), Says("=> 1 @"));
  EXPECT_THAT(query("node_textfile_scrape_error"), Says("=> 0 @"));

  // The first stall counts too, though its series begins with it.
  ASSERT_TRUE(eventually([&] { return !query("root:lockfilter_stalled_seconds:rate5m").empty(); }));
  EXPECT_THAT(query("300 * victim:lockfilter_stalled_seconds:rate5m > bool 0.7"), Says("victim=", "=> 1 @"));
  const Json dashboard =
      parse_json(read_file(LOCKFILTER_SOURCE_DIR "/tools/packaging/lockfilter.dashboard.json"));
  for (const Json& panel : dashboard.at("panels")) {
    std::string expression = panel.at("targets").at(0).at("expr");
    expression.replace(expression.find("$instance"), 9, ".*");
    EXPECT_THAT(query(expression), Says(" => ")) << panel.at("title");
  }

  const Outcome checked = run({"sh", "-c", "$0 check metrics <$1 && $0 check rules $2", programs + "promtool",
                               scratch.path("lockfilter.prom"), rules});
  EXPECT_EQ(checked.status, 0) << checked;
}

}  // namespace
}  // namespace lockfilter::test
