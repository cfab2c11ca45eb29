// A fresh database and a real agent, reached through libmuster and through `muster` in a shell.
#pragma once

#include <map>

#include "tests/cli/fixture.h"
#include "tests/integration/registry.h"

inline void PrintTo(muster_job_state state, std::ostream* out) { *out << muster_job_state_name(state); }

namespace muster::test {

using Values = std::map<std::string, std::string>;

inline Values values_of(const Client& client, std::string_view path = "/") {
  Values values;
  client.list(path, [&](const muster_entry& entry) { values[entry.key] = view(entry.value); }).or_throw();
  return values;
}

/// Rows k0, k1 and so on.
inline std::string json_lines(int count, const std::string& value) {
  std::string text;
  for (int row = 0; row < count; ++row)
    text += R"({"key":"k)" + std::to_string(row) + R"(","value":")" + value + "\"}\n";
  return text;
}

/// Its jobs have the type "t", and unless a test says otherwise the label "j".
class JobTest : public ShellTest {
 protected:
  JobTest() { socket_ = agent_.socket(); }

  void TearDown() override {
    if (HasFailure()) std::cerr << "The agent's log:\n" << agent_.log();
  }

  /// Submits a job and plans it. Gives its id.
  std::int64_t begin(std::size_t tasks, const muster_job_config& config = {}, const std::string& label = "j") const {
    const std::int64_t job = jobs_.submit(label, "t", config).or_throw()->job->id;
    const Task planner = claim(client_);
    planner.plan(Lines(tasks, "work")).or_throw();
    planner.finish().or_throw();
    return job;
  }

  static Task claim(const Client& client, const TaskConfig& config = {}) {
    Task task(client, "t", config);
    task.claim(kPatience).or_throw();
    return task;
  }

  static Result stage(const Task& task, const Values& values) {
    std::vector<muster_row> rows;
    for (const auto& [key, value] : values) rows.push_back({key.c_str(), bytes(value)});
    return task.stage(rows);
  }

  static void complete(const Task& task, const Values& values) {
    stage(task, values).or_throw();
    task.finish({.good = std::ssize(values)}).or_throw();
  }

  Result show(const JobName& job = "j") const { return jobs_.show(job).or_throw(); }

  /// The state, with the cause of a cancelled job: once it is `least` or later, or patience has run out.
  std::string state(muster_job_state least = MUSTER_JOB_FINISHED, const JobName& name = "j") const {
    std::ignore = eventually([&] { return show(name)->job->state >= least; }, 2 * kPatience);
    const Result shown = show(name);
    return muster_job_state_name(shown->job->state) + (*shown->job->cause != '\0' ? " "s + shown->job->cause : "");
  }

  /// Waits for the verdict. For 10 s after an agent has gone, FINISHED takes that much longer.
  [[nodiscard]] bool commits(const JobName& name = "j") const {
    return testing::Value(state(MUSTER_JOB_COMMITTED, name), testing::AnyOf("COMMITTED", "FINISHED"));
  }

  static JobCallbacks callbacks(Transcript& heard) {
    const auto says = [&heard](const char* line) { return [&heard, line](const auto&...) { heard.add(line); }; };
    return {says("committed"), says("visible"), says("aborted"), says("error")};
  }

  std::string url_ = Database::shared().fresh();
  AgentProcess agent_{url_};
  Client client_ = connect(agent_, {.name = "tester"});
  Jobs jobs_{client_};
};

}  // namespace muster::test
