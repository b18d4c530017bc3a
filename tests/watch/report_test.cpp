#include "tests/support/browser.hpp"
#include "tests/watch/scene.hpp"

namespace lockfilter::test {
namespace {

using testing::ContainsRegex;

const std::string saved_incident = LOCKFILTER_SOURCE_DIR "/tests/released/incident-1.json";

class NativeIncidents : public testing::Test {
 protected:
  /// The saved one, with some changes.
  std::string add(const std::string& name, const Json& changes) {
    Json incident = parse_json(read_file(saved_incident));
    incident["id"] = name;
    incident.merge_patch(changes);
    std::filesystem::create_directories(std::filesystem::path(scratch.path(name)).parent_path());
    return scratch.write(name, incident.dump());
  }

  /// A script that has lockfilter as $0 and the saved incident as $1, and runs in the scratch folder.
  Outcome shell(const std::string& script) const {
    return run({"sh", "-c", "cd $2 && " + script, lockfilter_path, saved_incident, scratch.path()});
  }

  Scratch scratch;
};

/// The saved one, with only its longest chain: frontend, mover, linker and backup.
Json with_one_chain() {
  Json incident = parse_json(read_file(saved_incident));
  incident["chains"] = Json::array({incident.at("chains").at(0)});
  incident["locks"] = Json::array({incident.at("locks").at(0)});
  incident["locks"][0]["holders"] = Json::array({incident.at("locks").at(0).at("holders").at(0)});
  return incident;
}

TEST_F(NativeIncidents, TheFirstFormatOpensWhole) {
  EXPECT_EQ(text_from({"report", "-i", saved_incident}),
            R"text(2026-12-29T11:29:05.785Z  web1  Linux 6.12.122+deb12-cloud-amd64
3 tasks stalled for 2.64 s

inode("/srv")->i_sb->s_vfs_rename_mutex  mutex  waited 2.64 s in 1 wait, longest 2.64 s
  100%  mover[245]  rename
    100%  lock inode("/srv/spool")->i_rwsem
      100%  linker[244]  link
        100%  lock inode("/srv/image")->i_rwsem
          100%  backup[243]  /mon
            100%  fallocate
               74%  cpu-quota  shmem_inode_acct_blocks < shmem_alloc_and_add_folio < shmem_get_folio_gfp < shmem_fallocate
               17%  cpu        clear_page_rep < get_page_from_freelist < __alloc_pages_noprof < alloc_pages_mpol_noprof
                9%  no-cpu     shmem_inode_acct_blocks < shmem_alloc_and_add_folio < shmem_get_folio_gfp < shmem_fallocate
  victims: frontend[242]  2.64 s
  with the same root: inode("/srv/spool")->i_rwsem  rwsem  waited 2.63 s in 1 wait, longest 2.63 s
    victims: mover[245]  2.63 s
  with the same root: inode("/srv/image")->i_rwsem  rwsem  waited 2.62 s in 1 wait, longest 2.62 s
    victims: linker[244]  2.62 s

cause: backup allocates space for /srv/image, and is throttled by cpu.max in the cgroup /mon
try: raise that limit, on the cgroup of backup[243] or on one above it
)text");
}

TEST_F(NativeIncidents, AFileThatAnEditorSavedReadsAlike) {
  std::string text = "\xef\xbb\xbf";
  for (const char c : read_file(saved_incident)) text += c == '\n' ? std::string("\r\n") : std::string{c};
  EXPECT_EQ(text_from({"report", "-i", scratch.write("copy.txt", text)}),
            text_from({"report", "-i", saved_incident}));
}

TEST_F(NativeIncidents, AreRankedAcrossMachinesAndBadFilesAreSkipped) {
  add("web1/a.json", {{"host", "web1"}, {"duration_ns", 1'000'000'000}});
  add("web2/b.json", {{"host", "web2"}, {"duration_ns", 2'000'000'000}, {"dropped_before", 7}});
  add("web2/older-copy.json", {{"id", "web2/b.json"}, {"host", "web2"}, {"duration_ns", 1'500'000'000}});
  add("web2/c.json", {{"host", "web2"}, {"duration_ns", 2'500'000'000}, {"cause", "disk"}});
  add("newer.json", {{"version", 2}});
  add("wrong.json", {{"locks", "none"}});
  scratch.write("cut.json", read_file(saved_incident).substr(0, 900));
  scratch.write("deep.json", std::string(100'000, '[') + std::string(100'000, ']'));
  scratch.write("huge.json", "{" + std::string(65 << 20, ' ') + "}");
  scratch.write("notes.txt", "no incident");

  const Outcome outcome = run_lockfilter({"report", "-i", scratch.path()});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, ContainsRegex("^3 incidents on 2 hosts[^\n]*7 more[^\n]*\n\nstalled[^\n]*\n3.00 s "
                                         "+2 +2.00 s [^\n]* backup [^\n]*web1, web2\n"
                                         "2.50 s +1 [^\n]* disk +web2\n\nnext: [^\n]*web2/b.json\n"));
  EXPECT_THAT(outcome.err,
              Says("newer.json: its format has version 2", "wrong.json: it is damaged",
                   "cut.json: it is damaged", "deep.json: it is damaged",
                   "huge.json: it is larger than 64 MiB", "skipped 1 file with neither", "notes.txt"));
  EXPECT_EQ(split(outcome.err, '\n').size(), 6) << outcome.err;
  const Json json = parse_json(text_from({"report", "-i", scratch.path(), "--format", "json"}));
  EXPECT_EQ(json.at("ranking").at(0).at("hosts"), Json::array({"web1", "web2"}));
  EXPECT_EQ(json.at("incidents").size(), 3);

  EXPECT_EQ(run_lockfilter({"report", "-i", scratch.path("cut.json")}).status, 2);
  EXPECT_THAT(run_lockfilter({"report", "-i", scratch.path(), "-o", scratch.path("web1/a.json")}).err,
              Says("would overwrite"));
}

TEST_F(NativeIncidents, ReadAlikeFromPipesAndHoweverTheyArePacked) {
  const std::string expected = text_from({"report", "-i", saved_incident});
  for (const char* script :
       {"$0 report -i - <$1", "cat $1 | $0 report -i -", "cat $1 | $0 report -i /dev/stdin",
        "gzip <$1 | $0 report -i -", "gzip <$1 >a.gz && $0 report -i a.gz", "jq -s . $1 | $0 report -i -",
        "jq -cS . $1 | $0 report -i -", "cat $1 $1 | $0 report -i -",
        "(printf '%20s' ''; cat $1) | $0 report -i -", "iconv -t UTF-16 $1 | $0 report -i -",
        "(printf '\\376\\377'; iconv -t UTF-16BE $1) | $0 report -i -"}) {
    const Outcome outcome = shell(script);
    EXPECT_EQ(outcome.out, expected) << script;
    EXPECT_EQ(outcome.err, "") << script;
  }
}

TEST_F(NativeIncidents, SeveralAreRankedHoweverTheyAreJoined) {
  add("a.json", {{"duration_ns", 1'000'000'000}, {"summary", "a \"}\\"}});
  add("b.json", {{"duration_ns", 500'000'000}});
  for (const char* script :
       {"$0 report -i a.json b.json", "$0 report -i a.json -i b.json", "$0 report -i - b.json <a.json",
        "cat a.json b.json | $0 report -i -", "gzip -c a.json b.json | $0 report -i -",
        "jq -s . a.json b.json >all && $0 report -i all"}) {
    const Outcome outcome = shell(script);
    EXPECT_THAT(outcome.out, Says("2 incidents on web1", "\n1.50 s   2 ", "cause: a \"}\\\n")) << script;
    EXPECT_EQ(outcome.err, "") << script;
  }
  EXPECT_THAT(shell("$0 report -i all").out, testing::Not(Says("next:")));

  const Outcome cut = shell("(cat a.json; echo {}; cat b.json; head -c 99 $1) | $0 report -i -");
  EXPECT_THAT(cut.out, Says("2 incidents"));
  EXPECT_THAT(cut.err,
              Says("document 2: it is not a report", "standard input: it is damaged: its JSON breaks off"));
}

TEST_F(NativeIncidents, WhatCannotBeReadIsRefusedByItsCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"gzip <$1 | head -c 500 | $0 report -i -", "its gzip is damaged"},
      {"echo PERFILE2 | gzip | $0 report -i -", "it is a gzipped recording"},
      {"tar -czf a.tgz $1 && $0 report -i a.tgz", "unpack an archive"},
      {"mkdir packed && mv a.tgz packed && $0 report -i packed", "packed/a.tgz: it is not JSON"},
      {"echo '[1]' | $0 report -i -", "no report starts at byte 1"},
      {"echo { >huge && truncate -s 1T huge && $0 report -i huge", "larger than the limit of 256 MiB"},
      {"yes '' | head -c 1M | gzip >a && cat $(yes a | head -n 257) | $0 report -i -",
       "unpacks to more than the limit"},
      {": >a.json && $0 report -i a.json", "a.json: it is empty"},
      {"yes {} | head -n 1000000 | $0 report -i -", "it is not a report; and 10 more"}};
  for (const auto& [script, cause] : cases) {
    const Outcome outcome = shell(script);
    EXPECT_EQ(outcome.status, 2) << script;
    EXPECT_THAT(outcome.err, Says(cause));
  }
}

TEST_F(NativeIncidents, AFolderIsReadThroughGzipAndLinks) {
  for (const char* name : {"all/a.json", "all/b.json", "all/c.json.1", "web2/d.json", "web2/e.json"})
    add(name, Json::object());
  const Outcome outcome = shell(
      "gzip all/b.json web2/e.json && ln -s ../web2 all/web2 && ln -s ../web2 all/again && ln -s ../all "
      "web2/loop && "
      "ln -s gone all/web3 && mkfifo all/fifo.json && $0 report -i all");
  EXPECT_THAT(outcome.out, Says("5 incidents"));
  EXPECT_THAT(outcome.err, Says("all/web3: No such file", "all/fifo.json"));
  EXPECT_EQ(split(outcome.err, '\n').size(), 2) << outcome.err;
}

TEST_F(NativeIncidents, OnePastALimitIsRefusedAndTheRestAreRead) {
  const std::string good = with_one_chain().dump();
  scratch.write("deep.json", formatted("{{\"x\":{}{},{}", std::string(100'000, '['),
                                       std::string(100'000, ']'), good.substr(1)));
  Json incident = with_one_chain();
  Json& links = incident["chains"][0]["links"];
  links[3]["stack"] = Words(500'000, "f");
  scratch.write("frames.json", incident.dump());
  links = Json::array_t(200'000, Json::object());
  scratch.write("links.json", incident.dump());
  std::string keys = "{";
  for (int i = 0; i < 300'000; ++i) keys += formatted("\"unknown{}\":0,", i);
  scratch.write("keys.json", keys + good.substr(1));

  const Outcome outcome = run_lockfilter({"report", "-i", scratch.path()});
  EXPECT_THAT(outcome.out, Says("1 incident on", "keys.json"));
  EXPECT_THAT(outcome.err, Says("deep.json: it is nested deeper than the limit of 32",
                                "frames.json: its \"stack\" has 500000 entries, and the limit is 1024",
                                "links.json: its \"links\" has 200000 entries, and the limit is 100000"));
}

TEST_F(NativeIncidents, ALongChainWithDeepStacksIsShownInEachFormat) {
  Json incident = with_one_chain();
  Json& links = incident["chains"][0]["links"];
  links[3]["stack"] = links[3]["user_stack"] = Words(1024, "f");
  links.insert(links.begin() + 1, 2000, Json(links[1]));
  scratch.write("a.json", incident.dump());
  for (const char* format : {"text", "json", "folded", "html", "trace"})
    EXPECT_THAT(shell(formatted("$0 report -i a.json --format {}", format)).out, Says("backup")) << format;
}

TEST_F(NativeIncidents, AStallThatTwoRunsSawCountsOnce) {
  const auto seen = [&](char run, int number, Json changes) {
    changes["id"] = formatted("lockfilter-20261229T112905.785Z-00000000000{}-{}", run, number);
    add(formatted("{}{}.json", run, number), changes);
    return parse_json(shell("$0 report -i . --format json").out).at("incidents");
  };
  seen('a', 1, {{"duration_ns", 2'600'000'000}});
  const Json once = seen('b', 1, {{"started", "2026-12-29T11:29:05.791Z"}, {"duration_ns", 2'700'000'000}});
  ASSERT_EQ(once.size(), 1);
  EXPECT_EQ(once[0].at("duration_ns"), 2'700'000'000);
  // By its victims, if the runs disagree on its root, and by its root, if they watch other victims.
  EXPECT_EQ(seen('c', 1, {{"root", {{"pid", 9}, {"tid", 9}}}}).size(), 1);
  const Json none = Json::array();
  EXPECT_EQ(seen('d', 1, {{"locks", none}, {"chains", none}}).size(), 1);

  EXPECT_EQ(seen('e', 1, {{"host", "web2"}}).size(), 2);
  EXPECT_EQ(seen('a', 2, {{"started", "2026-12-29T11:29:08.400Z"}}).size(), 3);
  EXPECT_EQ(seen('f', 1, {{"locks", none}, {"chains", none}, {"root", {{"pid", 8}, {"tid", 8}}}}).size(), 4);
}

TEST_F(NativeIncidents, AGuessMakesTheRestOfItsChainProbableInEachFormat) {
  Json incident = with_one_chain();
  incident["chains"][0]["links"][2]["evidence"] = "stack";
  incident["chains"][0]["links"][2]["tid"] = nullptr;
  scratch.write("guess.json", incident.dump());
  EXPECT_THAT(shell("$0 report -i guess.json").out,
              Says("mover[245]  rename\n", "linker[244]  (a suspect)", "backup[243]  /mon  (probably)",
                   "cause: probably backup allocates"));
  EXPECT_THAT(shell("$0 report -i guess.json --format folded").out,
              Says(";mover;probably linker;probably backup;"));
  EXPECT_THAT(
      shell("$0 report -i guess.json --format html").out,
      Says(R"("root":"probably backup")", R"("name":"probably backup[243]")", R"("name":"mover[245]")"));

  add("fact.json", {{"duration_ns", 1}});
  EXPECT_THAT(shell("$0 report -i .").out,
              ContainsRegex("mutex  probably backup  [^\n]*\n1 ns [^\n]*mutex  backup "));
  const Json ranking = parse_json(shell("$0 report -i . --format json").out).at("ranking");
  EXPECT_EQ(ranking.at(0).at("root_is_guess"), true);
  EXPECT_EQ(ranking.at(1).at("root_is_guess"), false);
}

TEST_F(NativeIncidents, ALimitAndARootThatIsOnlyAProcessAreShown) {
  Json incident = with_one_chain();
  const Json cause{{"cause", "io-limit"}, {"cause_object", "/batch"}};
  incident.update(cause);
  incident["root"]["tid"] = incident["timeline"].back()["tid"] = incident["chains"][0]["links"][3]["tid"] =
      nullptr;
  incident["chains"][0]["links"][3].update(cause);
  incident["chains"][0]["limit"] = "wbps=1048576";
  scratch.write("a.json", incident.dump());
  EXPECT_THAT(shell("$0 report -i a.json").out, Says("backup[243]", "one of its threads", "cause: backup"));
  EXPECT_THAT(shell("$0 report -i a.json --format json").out, Says(R"("limit": "wbps=1048576")"));
  EXPECT_THAT(shell("$0 report -i a.json --format html").out, Says(R"("name":"backup[243]")"));
}

TEST_F(NativeIncidents, ACauseOfALaterReleaseIsNotTakenForAnother) {
  Json incident = with_one_chain();
  incident["chains"][0]["links"][3]["cause"] = "novel";
  scratch.write("a.json", incident.dump());
  EXPECT_THAT(shell("$0 report -i a.json").err, Says("knows no cause \"novel\"", "a later release"));
}

TEST_F(NativeIncidents, WhatBlameAndWhyPrintIsReadBackInEachFormat) {
  const Stall stall({"stuck"});
  for (const char* command : {"blame --duration 300ms", "blame --duration 300ms --over 1ms", "why"}) {
    const std::string json =
        shell(formatted("$0 {} -p {} --format json | tee a.json", command, stall.victim())).out;
    EXPECT_EQ(shell("$0 report -i - --format json <a.json").out, json) << command;
    EXPECT_EQ(shell("gzip <a.json >a.gz && $0 report -i a.json a.gz --format json").out, json + json)
        << command;
    EXPECT_THAT(shell("$0 report -i a.json").out, Says("sleeper[", "\ncause: sleeper holds")) << command;
    EXPECT_THAT(shell("$0 report -i a.json --format folded").out, Says(";sleeper;", ";do_splice;"))
        << command;
    EXPECT_THAT(shell("$0 report -i a.json --format html").out, Says(R"(["sleeper",0])")) << command;
  }
  const Outcome mixed = shell("$0 report -i a.json $1");
  EXPECT_THAT(mixed.out, Says("1 incident on web1"));
  EXPECT_THAT(mixed.err, Says("skipped what blame or why printed, as in a.json"));
}

TEST_F(NativeIncidents, AWarningIsShownOnce) {
  add("a.json", {{"warnings", Json::array({"7 samples were lost", "7 samples were lost"})}});
  for (const char* arguments : {"2>&1", "--format html", "--format json"})
    EXPECT_EQ(shell(formatted("$0 report -i a.json {} | grep -o '7 samples'", arguments)).out, "7 samples\n")
        << arguments;
}

TEST_F(NativeIncidents, AnOutputIsNoMoreReadableThanItsInput) {
  const std::string recording = LOCKFILTER_SOURCE_DIR "/tests/released/blame.data";
  const auto mode_after = [&](const std::string& script) {
    return shell(formatted("rm -f out && umask 022 && {} -o out && test -s out && stat -c %a out", script))
        .out;
  };
  for (const std::string& input : {saved_incident, recording}) {
    ASSERT_EQ(shell(formatted("install -m 600 {} in", input)).status, 0);
    EXPECT_EQ(mode_after("$0 report -i in --format html"), "600\n");
    EXPECT_EQ(mode_after("$0 report -i - <in"), "600\n");
    EXPECT_EQ(mode_after("echo old >out && $0 report -i in"), "600\n");
    EXPECT_EQ(mode_after("chmod 640 in && $0 report -i in"), "600\n");
    EXPECT_EQ(mode_after("chmod 644 in && $0 report -i in"), "644\n");
  }
  EXPECT_EQ(mode_after("cat $1 | $0 report -i -"), "600\n");
  EXPECT_EQ(mode_after("install -Dm 644 $1 dir/a.json && install -m 600 $1 dir/b.json && $0 report -i dir"),
            "600\n");
}

TEST_F(NativeIncidents, AHostileNameStaysTextInABrowser) {
  const std::string hostile = "</script><img src=x>\x1b[2J";
  add("a.json", {{"started", "2026-01-01T00:00:00.000Z"},
                 {"duration_ns", 1},
                 {"host", hostile},
                 {"summary", hostile},
                 {"timeline", Json::array()}});
  add("b.json", Json::object());
  const std::string user = R"(<script>
    history.replaceState(null, "", "#a.json");
    window.onhashchange();
    document.title = [document.querySelectorAll("#list tbody tr").length, document.images.length].join();
  </script>)";
  const std::string page = must_run({lockfilter_path, "report", "-i", scratch.path(), "--format", "html"});
  const Outcome shown = show_in_browser(page + user);
  EXPECT_THAT(shown.out, Says("<title>2,0</title>", R"(<h2>&lt;/script&gt;&lt;img src=x&gt;\x1b[2J</h2>)"))
      << shown.err;
  EXPECT_THAT(text_from({"report", "-i", scratch.path()}), testing::Not(Says("\x1b")));
}

}  // namespace
}  // namespace lockfilter::test
