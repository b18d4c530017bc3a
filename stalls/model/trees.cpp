#include "stalls/model/trees.hpp"

#include <algorithm>
#include <utility>

#include "stalls/model/root.hpp"

namespace lockfilter::stalls {
namespace {

bool is_mostly_its_root(const Tree& tree) {
  if (!tree.chain) return false;
  std::uint64_t rooted = 0;
  for (const Chain& chain : tree.lock->chains) {
    if (root_key(chain) == root_key(*tree.chain) || has_same_root(*tree.chain, chain))
      rooted += chain.wait_ns;
  }
  return rooted >= tree.lock->wait_ns / 5 * 4;
}

std::vector<Tree>::iterator find_root(std::vector<Tree>& trees, const Chain& chain) {
  return std::ranges::find_if(trees, [&](const Tree& tree) {
    return tree.chain && has_same_root(*tree.chain, chain) && is_mostly_its_root(tree);
  });
}

}  // namespace

std::optional<Chain> main_chain_of(const std::vector<Chain>& chains, std::uint64_t wait_ns) {
  std::map<std::string, Chain> by_root;
  for (const Chain& chain : chains) {
    if (const auto [same, is_new] = by_root.try_emplace(root_key(chain), chain); !is_new)
      same->second.wait_ns += chain.wait_ns;
  }
  const auto most =
      std::ranges::max_element(by_root, {}, [](const auto& entry) { return entry.second.wait_ns; });
  if (most == by_root.end() || most->second.wait_ns < wait_ns / 5) return std::nullopt;
  return most->second;
}

std::vector<Tree> trees_of(const Report& findings) {
  std::vector<Tree> trees;
  for (const LockBlame& lock : findings.locks) {
    Tree tree{&lock, main_chain_of(lock)};
    const auto same = is_mostly_its_root(tree) ? find_root(trees, *tree.chain) : trees.end();
    if (same == trees.end()) {
      trees.push_back(std::move(tree));
      continue;
    }
    if (tree.chain->links.size() + tree.chain->omitted_links >
        same->chain->links.size() + same->chain->omitted_links) {
      std::swap(tree.lock, same->lock);
      std::swap(tree.chain, same->chain);
    }
    same->others.push_back(tree.lock);
  }
  for (const Stuck& root : findings.stuck) {
    if (const auto same = find_root(trees, root.chain); same != trees.end()) same->stuck.push_back(&root);
  }
  return trees;
}

}  // namespace lockfilter::stalls
