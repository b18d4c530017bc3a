// Runs the manual's DaemonSet as a kubelet would, with its namespaces, mounts and capabilities and no others.
#include "tests/watch/scene.hpp"

namespace lockfilter::test {
namespace {

Json pod_in_manual() {
  const std::string manual = LOCKFILTER_SOURCE_DIR "/docs/guide/kubernetes.md";
  const std::string program = "import json, sys, yaml; json.dump(yaml.safe_load(sys.stdin), sys.stdout)";
  return parse_json(must_run({"sh", "-c", "sed -n '/^```yaml/,/^```$/{/```/!p}' $0 | python3 -c \"$1\"",
                              manual, program}))
      .at("spec")
      .at("template")
      .at("spec");
}

Json bind_mount(const std::string& source, const std::string& destination, bool is_read_only) {
  return {{"type", "bind"},
          {"source", source},
          {"destination", destination},
          {"options", {"rbind", is_read_only ? "ro" : "rw"}}};
}

const std::string node_name = "node-1";

/// With each $(NAME) of its environment filled in.
Words command_of(const Json& container) {
  Words command = container.at("command");
  for (const Json& variable : container.at("env")) {
    EXPECT_EQ(variable.at("valueFrom").at("fieldRef").at("fieldPath"), "spec.nodeName");
    const std::string use = formatted("$({})", variable.at("name").get<std::string>());
    for (std::string& word : command) {
      if (const std::size_t at = word.find(use); at != std::string::npos)
        word.replace(at, use.size(), node_name);
    }
  }
  return command;
}

/// The paths of the node are below `node`. None of its folders is root's.
Json runtime_config(const Json& pod, const std::string& node) {
  const Json &container = pod.at("containers").at(0), &security = container.at("securityContext");
  EXPECT_EQ(security.at("capabilities").at("drop"), Json::array({"ALL"}));
  EXPECT_FALSE(security.value("privileged", false));
  Words capabilities;
  for (const std::string name : security.at("capabilities").at("add")) capabilities.push_back("CAP_" + name);

  Json namespaces = Json::array({{{"type", "mount"}}, {{"type", "cgroup"}}});
  for (const auto& [type, shared] : {std::pair("pid", "hostPID"),
                                     {"ipc", "hostIPC"},
                                     {"network", "hostNetwork"},
                                     {"uts", "hostNetwork"}}) {
    if (!pod.value(shared, false)) namespaces.push_back({{"type", type}});
  }

  // The first two stand for the image, and every container has the next three.
  Json mounts{bind_mount("/usr", "/usr", true), bind_mount(lockfilter_path, "/lockfilter", true)};
  for (const auto& [type, place, mode] :
       {std::tuple("proc", "/proc", "rw"), {"sysfs", "/sys", "ro"}, {"tmpfs", "/dev", "rw"}})
    mounts.push_back(
        {{"type", type}, {"source", type}, {"destination", place}, {"options", Json::array({mode})}});
  for (const Json& mount : container.at("volumeMounts")) {
    for (const Json& volume : pod.at("volumes")) {
      if (volume.at("name") != mount.at("name")) continue;
      const std::string folder = node + volume.at("hostPath").at("path").get<std::string>();
      std::filesystem::create_directories(folder);
      must_run({"chown", "65534:65534", folder});
      mounts.push_back(bind_mount(folder, mount.at("mountPath"), mount.value("readOnly", false)));
    }
  }
  return {{"ociVersion", "1.0.0"},
          {"root", {{"path", "rootfs"}, {"readonly", security.at("readOnlyRootFilesystem")}}},
          {"process",
           {{"args", command_of(container)},
            {"cwd", "/"},
            {"user", {{"uid", 0}, {"gid", 0}}},
            {"noNewPrivileges", true},
            {"capabilities",
             {{"bounding", capabilities}, {"effective", capabilities}, {"permitted", capabilities}}}}},
          {"mounts", mounts},
          {"linux",
           {{"namespaces", namespaces},
            // As under the kubelet's cgroupfs driver.
            {"cgroupsPath", "/kubepods/burstable/pod7c9e6679-7425-40de-944b-e07fc1f90ae7/watch"},
            {"maskedPaths", {"/proc/kcore", "/sys/firmware"}},
            {"readonlyPaths", Json::array({"/proc/sys"})}}}};
}

TEST(NativeDaemonSet, IsNeitherEvictedFirstNorThrottled) {
  const Json pod = pod_in_manual();
  const Json& resources = pod.at("containers").at(0).at("resources");
  EXPECT_EQ(pod.at("priorityClassName"), "system-node-critical");
  EXPECT_TRUE(resources.at("requests").contains("cpu") && resources.at("requests").contains("memory"));
  EXPECT_FALSE(resources.contains("limits"));
}

TEST(GuestDaemonSet, NamesAnotherUsersMutexInAPod) {
  const Scratch bundle, node;
  const std::string uid = "0f8fad5b-d9cb-469f-a165-70867728950e", cgroup = "/kubepods/burstable/pod" + uid;
  bundle.write("config.json", runtime_config(pod_in_manual(), node.path()).dump());
  must_run({"sh", "-c", "mkdir -p $0/rootfs $1 /sys/fs/cgroup$2 && ln -s usr/lib usr/lib64 $0/rootfs",
            bundle.path(), node.path("var/log/pods/batch_nightly_" + uid), cgroup});
  const Words crun{"crun", "--root", bundle.path("state")};
  Process container(crun + Words{"run", "--no-pivot", "-b", bundle.path(), "lockfilter"});
  const AtEnd stop{[&] { run(crun + Words{"delete", "--force", "lockfilter"}); }};
  ASSERT_TRUE(container.await_err("watching")) << container.err();

  must_run({"sh", "-c", "cp $0 $1 && chmod 755 $1", cued_path, node.path()});
  const Ready cued({"sh", "-c", "echo 0 >$0/cgroup.procs; exec setpriv --reuid=4242 $1 futex 4000",
                    "/sys/fs/cgroup" + cgroup, node.path("cued")});
  cued.signal(SIGUSR1);
  const Json incident = await_incident(node.path("var/lib/lockfilter/" + node_name),
                                       {{"/root/comm", "holder"}, {"/ongoing", false}});
  EXPECT_EQ(incident.at("root").at("pid"), cued.pid());
  EXPECT_EQ(incident.at("root").at("cgroup"), "/../../pod" + uid);
  EXPECT_EQ(incident.at("root").at("container"), "pod batch/nightly");
  EXPECT_THAT(incident.at("locks").at(0).at("label").get<std::string>(), Says("cued_mutex"));
  EXPECT_EQ(incident.at("host"), trim(must_run({"uname", "-n"})));
  EXPECT_THAT(read_file(node.path("var/lib/node_exporter/lockfilter.prom")),
              Says("lockfilter_stalls_total{"));
  EXPECT_THAT(warnings_in(container.err()), testing::IsEmpty());
}

}  // namespace
}  // namespace lockfilter::test
