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
    Json incident = Json::parse(read_file(saved_incident));
    incident["id"] = name;
    incident.merge_patch(changes);
    std::filesystem::create_directories(std::filesystem::path(scratch.path(name)).parent_path());
    return scratch.write(name, incident.dump());
  }

  Scratch scratch;
};

TEST_F(NativeIncidents, TheFirstFormatOpensWhole) {
  EXPECT_EQ(text_from({"report", "-i", saved_incident}),
            R"text(2026-12-29T11:29:05.785Z  web1  Linux 6.12.122+deb12-cloud-amd64
3 tasks stalled for 2.64 s

inode("/srv")->i_sb->s_vfs_rename_mutex  waited 2.64 s in 1 wait
  100%  mover[245]  rename
    100%  lock inode("/srv/spool")->i_rwsem
      100%  linker[244]  link
        100%  lock inode("/srv/image")->i_rwsem
          100%  backup[243]  /mon
            100%  fallocate
               74%  cpu-quota  shmem_inode_acct_blocks < shmem_alloc_and_add_folio < shmem_get_folio_gfp < shmem_fallocate
               17%  cpu        clear_page_rep < get_page_from_freelist < __alloc_pages_noprof < alloc_pages_mpol_noprof
                9%  no-cpu     shmem_inode_acct_blocks < shmem_alloc_and_add_folio < shmem_get_folio_gfp < shmem_fallocate
  victims: frontend[242]

inode("/srv/spool")->i_rwsem  waited 2.63 s in 1 wait
  held as above
  victims: mover[245]

inode("/srv/image")->i_rwsem  waited 2.62 s in 1 wait
  held as above
  victims: linker[244]

cause: backup allocates space for /srv/image, and is throttled by cpu.max in the cgroup /mon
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
  scratch.write("huge.json", std::string(17 << 20, ' '));
  scratch.write("notes.txt", "no incident");

  const Outcome outcome = run_lockfilter({"report", "-i", scratch.path()});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, ContainsRegex("^3 incidents on 2 hosts[^\n]*7 more[^\n]*\n\nstalled[^\n]*\n3.00 s "
                                         "+2 +2.00 s [^\n]* backup [^\n]*web1, web2\n"
                                         "2.50 s +1 [^\n]* disk +web2\n\nnext: [^\n]*web2/b.json\n"));
  EXPECT_THAT(outcome.err, Says("newer.json: its format has version 2", "wrong.json: it is damaged",
                                "cut.json: it is damaged", "deep.json: it is damaged",
                                "huge.json: it is larger than 16 MiB"));
  EXPECT_EQ(split(outcome.err, '\n').size(), 5) << outcome.err;
  const Json json = Json::parse(text_from({"report", "-i", scratch.path(), "--format", "json"}));
  EXPECT_EQ(json.at("ranking").at(0).at("hosts"), Json::array({"web1", "web2"}));
  EXPECT_EQ(json.at("incidents").size(), 3);

  EXPECT_EQ(run_lockfilter({"report", "-i", scratch.path("cut.json")}).status, 2);
  EXPECT_THAT(run_lockfilter({"report", "-i", scratch.path(), "-o", scratch.path("web1/a.json")}).err,
              Says("would overwrite"));
}

TEST_F(NativeIncidents, ThePageHasAListATimelineAndAFlameGraphInABrowser) {
  const std::string hostile = "</script><img src=x>\x1b[2J";
  add("a.json", {{"started", "2026-01-01T00:00:00.000Z"},
                 {"duration_ns", 1},
                 {"host", hostile},
                 {"summary", hostile},
                 {"timeline", Json::array()}});
  add("b.json", Json::object());
  const std::string user = R"(<script>
    const texts = selector => [...document.querySelectorAll(selector)].map(each => each.textContent.replace(/\[.*/, ""));
    const colourOf = lane => [...document.querySelectorAll(".lane")].at(lane).lastChild.style.background;
    const seen = [texts("#list tr").length, texts("#lanes .name").join(" "), colourOf(0), colourOf(0) !== colourOf(-1),
                  texts("#graph .key").includes("backup"), texts("#graph .kernel").includes("shmem_fallocate")];
    document.querySelector("#list tr").click();
    seen.push(texts(".lane").length, document.images.length);
    document.title = seen.join();
  </script>)";
  const std::string page = must_run({lockfilter_path, "report", "-i", scratch.path(), "--format", "html"});
  const Outcome shown = show_in_browser(page + user);
  EXPECT_THAT(shown.out.substr(0, shown.out.find("<style>")),
              Says("<title>2,frontend mover linker backup,rgb(229, 96, 90),true,true,true,0,0</title>"))
      << shown.err;
  EXPECT_THAT(shown.out, Says(R"(<h2>&lt;/script&gt;&lt;img src=x&gt;\x1b[2J</h2>)"));
  EXPECT_THAT(text_from({"report", "-i", scratch.path()}), testing::Not(Says("\x1b")));
}

}  // namespace
}  // namespace lockfilter::test
