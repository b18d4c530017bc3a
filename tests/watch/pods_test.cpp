#include <gmock/gmock.h>

#include "profile/report/containers.hpp"

namespace lockfilter::report {
namespace {

TEST(Pods, AreNamedFromInsideAnotherPodUnderEitherDriver) {
  const std::string uid = "0b1c2d3e-1111-2222-3333-444455556666", hash(32, 'c'), container(64, 'a'),
                    slice = "kubepods-burstable-pod0b1c2d3e_1111_2222_3333_444455556666.slice";
  const PodNames pods{{uid, "batch/nightly"}, {hash, "kube-system/etcd"}};
  const std::pair<std::string, std::string> cases[] = {
      {"/../../pod" + uid + "/" + container, "pod batch/nightly"},
      {"/../../../besteffort/pod" + uid + "/" + container, "pod batch/nightly"},
      {"/../../pod" + hash + "/" + container, "pod kube-system/etcd"},
      {"/../../" + slice + "/crio-" + container + ".scope", "pod batch/nightly"},
      {"/system.slice/containerd.service/" + slice + ":cri-containerd:" + container, "pod batch/nightly"},
      {"/../../podcast-transcoder-for-the-night-shifts", ""},
      {"/../../../burstable", ""}};
  for (const auto& [cgroup, expected] : cases) EXPECT_EQ(container_of(cgroup, pods), expected) << cgroup;
}

TEST(Cgroups, AreFoundByTheirUnitTheirContainerOrTheirPod) {
  const std::string uid = "0b1c2d3e-1111-2222-3333-444455556666", one = "3f2a9c" + std::string(58, '1'),
                    other = "3f2a77" + std::string(58, '2'), pod = "/kubepods/burstable/pod" + uid,
                    docker = "/system.slice/docker-" + one + ".scope", in_pod = pod + "/" + other;
  const std::vector<std::string> paths{"/",
                                       "/system.slice",
                                       "/system.slice/nginx.service",
                                       docker,
                                       docker + "/system.slice",
                                       docker + "/system.slice/nginx.service",
                                       docker + "/system.slice/cron.service",
                                       pod,
                                       in_pod,
                                       "/lxc.payload.web",
                                       "/system.slice/crio-conmon-" + one + ".scope"};
  const std::pair<std::string, std::vector<std::string>> cases[] = {
      {"nginx", {"/system.slice/nginx.service"}},
      {"nginx.service", {"/system.slice/nginx.service"}},
      {"cron", {docker + "/system.slice/cron.service"}},
      {"system.slice", {"/system.slice"}},
      {"3f2a9c", {docker}},
      {"containerd://" + other, {in_pod}},
      {"3f2", {}},
      {"batch/nightly", {pod}},
      {"nightly", {}},
      {"web", {"/lxc.payload.web"}},
      {"3f2a", {in_pod, docker}}};
  for (const auto& [name, expected] : cases)
    EXPECT_EQ(cgroups_named(name, paths, {{uid, "batch/nightly"}}), expected) << name;
}

}  // namespace
}  // namespace lockfilter::report
