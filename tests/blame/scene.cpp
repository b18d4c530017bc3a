#include "tests/blame/scene.hpp"

#include <csignal>

#include "stalls/output/json.hpp"

namespace lockfilter::test {

void await_watching(const Process& blame) {
  ASSERT_TRUE(blame.await_err("lockfilter: watching")) << blame.err();
}

void expect_to_be_read_back(const std::string& json) {
  const std::string again = stalls::to_json(stalls::from_json(json));
  if (again == json) return;
  EXPECT_THAT(Json::diff(parse_json(json), parse_json(again)), testing::IsEmpty());
}

Blame::Blame(const Words& arguments, const std::function<void(const Process&)>& meanwhile) {
  Words command{lockfilter_path, "blame", "--format", "json"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  Process blame(command);
  if (meanwhile) {
    await_watching(blame);
    meanwhile(blame);
    blame.signal(SIGINT);
  }
  outcome = blame.wait();
  const std::size_t start = outcome.out.find('{');
  if (outcome.status != 0 || start == std::string::npos)
    throw std::runtime_error(testing::PrintToString(outcome));
  json = parse_json(outcome.out.substr(start));
  expect_to_be_read_back(outcome.out.substr(start));
  for (const Json& each : json.at("locks")) {
    auto sum = each.at("handoff_ns").get<std::uint64_t>() + each.at("unknown_ns").get<std::uint64_t>();
    for (const Json& holder : each.at("holders")) sum += holder.at("blamed_ns").get<std::uint64_t>();
    EXPECT_EQ(sum, each.at("wait_ns")) << each;
  }
  if (json.at("time").is_null()) return;
  std::uint64_t asleep = 0;
  for (const Json& sleep : json.at("sleeps")) asleep += sleep.at("ns").get<std::uint64_t>();
  EXPECT_EQ(asleep, json.at("time").at("other_ns"));
}

double Blame::share(std::string_view comm, std::string_view function, std::string_view state) const {
  double sum = 0;
  for (const Json& each : lock().at("holders")) {
    if (each.at("comm") == comm && (function.empty() || passes_through(each, function)) &&
        (state.empty() || each.at("state") == state)) {
      sum += each.at("blamed_ns").get<double>();
    }
  }
  return sum / lock().at("wait_ns").get<double>();
}

double Blame::share_with(const Json& wanted) const {
  double sum = 0;
  for (const Json& each : lock().at("holders")) {
    Json changed = each;
    changed.update(wanted);
    if (changed == each) sum += each.at("blamed_ns").get<double>();
  }
  return sum / lock().at("wait_ns").get<double>();
}

double Blame::unknown_share() const {
  return lock().at("unknown_ns").get<double>() / lock().at("wait_ns").get<double>();
}

std::ostream& operator<<(std::ostream& stream, const Blame& blame) {
  Json lock = blame.json.at("locks").empty() ? Json{{"holders", Json::array()}} : blame.lock();
  while (lock["holders"].size() > 4) lock["holders"].erase(4);
  lock.erase("victims");
  return stream << lock << '\n' << blame.outcome.err;
}

Json lock_named(const Json& findings, std::string_view name) {
  for (const Json& lock : findings.at("locks")) {
    if (lock.at("name") == name) return lock;
  }
  throw std::runtime_error(std::string(name) + " is not in " + findings.dump());
}

Words names_in(const Json& chain) {
  Words names;
  for (const Json& link : chain.at("links")) names.push_back(link.at("comm"));
  return names;
}

bool passes_through(const Json& holder, std::string_view prefix) {
  return std::ranges::any_of(holder.at("stack").get<Words>(),
                             [&](const std::string& function) { return function.starts_with(prefix); });
}

}  // namespace lockfilter::test
