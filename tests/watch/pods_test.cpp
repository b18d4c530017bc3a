#include <gtest/gtest.h>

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

}  // namespace
}  // namespace lockfilter::report
