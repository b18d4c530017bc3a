// lockfilter compile: shows what a filter becomes.
#include <nlohmann/json.hpp>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/filtering.hpp"
#include "filter/attach/hooks.hpp"
#include "filter/compile/internals.hpp"
#include "grammar/parse.hpp"
#include "profile/record/event_filter.hpp"

namespace lockfilter::cli {
namespace {

std::string cost_text(const Predicate& predicate) {
  return predicate.costs.empty() ? "nothing" : join(predicate.costs, ", ");
}

void print_program(const Program& program) {
  const Plan& plan = *Internals::plan(program);
  print_data(program.text() + "\n\n");
  if (!plan.locks.empty()) {
    Table locks{{"lock", "kind", "address", "evidence"}};
    for (const Lock& lock : plan.locks) {
      locks.push_back({lock.name, kind_text(lock), lock.address ? hex(*lock.address) : "-",
                       formatted("{}: {}", lock.evidence, lock.detail)});
    }
    Table tests{{"predicate", "mechanism", "slows down"}};
    for (const Predicate& predicate : plan.predicates) {
      if (predicate.lock)
        tests.push_back({predicate.text, join(predicate.mechanisms, ", "), cost_text(predicate)});
    }
    for (const Table& table : {locks, tests}) {
      print_table(table);
      print_data("\n");
    }
  }
  if (const auto points = Hooks::attach_points(plan); !points.empty())
    print_data("hooks: " + join(points, " ") + "\n\n");
  print_data(program.dump());
}

Json program_json(const Program& program) {
  const Plan& plan = *Internals::plan(program);
  Json predicates = Json::array();
  for (const Predicate& predicate : plan.predicates) {
    predicates.push_back(
        {{"text", predicate.text}, {"mechanisms", predicate.mechanisms}, {"slows_down", predicate.costs}});
  }
  const std::string entries = program.dump();
  return {
      {"filter", program.text()},
      {"locks", to_json(program.locks())},
      {"debug",
       {{"predicates", predicates}, {"hooks", Hooks::attach_points(plan)}, {"map", split(entries, '\n')}}}};
}

class CompileCommand : public Command {
 public:
  Description describe() override {
    std::vector<Option> options{
        expression_argument(),
        {"-e,--event", "EVENT,...", "Check it against these events, with a tracepoint's own fields",
         list_into(event_names_, "-e"), false, record::event_names()},
        {"--parse-only", "", "Only check the syntax, and print the canonical text", &parse_only_},
        format_option(format_)};
    kernel_.add_options(options);
    return {"compile", "Show how a filter's locks resolve, what it costs, and its map entries",
            "lockfilter compile 'lock_held(cgroup_mutex) && !lock_held(mmap_lock):W'", options};
  }

  int run(const std::vector<std::string>& /*workload*/, Supervisor& /*supervisor*/) override {
    std::vector<std::string> warnings;
    std::vector<record::Event> events = chosen_events(warnings);
    const std::string text = canonical(grammar::parse(expression(), record::shared_fields(events)));
    if (parse_only_) {
      format_ == "json" ? print_json({{"filter", text}}, {}) : print_data(text + "\n");
      return 0;
    }
    const Program program = record::compile_for_events(expression(), kernel_.open(), events, {}, warnings);
    print_warnings(warnings);
    format_ == "json" ? print_json(program_json(program), warnings) : print_program(program);
    return 0;
  }

 private:
  std::vector<record::Event> chosen_events(std::vector<std::string>& warnings) const {
    if (event_names_.empty()) return {};
    if (kernel_.is_another()) {
      throw usage_error("-e names events of the running kernel", "leave out -e, or the other kernel's files");
    }
    return record::parse_events(event_names_, {}, warnings);
  }

  std::vector<std::string> event_names_;
  bool parse_only_ = false;
  std::string format_;
  KernelChoice kernel_;
};

}  // namespace

std::unique_ptr<Command> compile_command() { return std::make_unique<CompileCommand>(); }

}  // namespace lockfilter::cli
