// job work.
#include <fmt/format.h>

#include <list>

#include "libclient/base/path.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/jobs/input/formats.h"
#include "libclient/cli/jobs/progress.h"
#include "libclient/cli/jobs/scratch_file.h"
#include "libclient/cli/jobs/worker.h"
#include "libclient/cli/process/child.h"

namespace muster::cli {
namespace {

/// The largest job fits in this much output, even with each byte escaped.
constexpr std::size_t kMaxCommandOutputBytes = 1024 * base::kMiB;
constexpr Millis kOutputCheckInterval(200);

/// Runs a line of shell, and once it has succeeded stages what it printed. The task reaches it only on standard input.
class CommandWork final : public Work {
 public:
  CommandWork(const Assignment& task, const std::string& command, Client& client, Signals& signals)
      : task_(task), name_(task.number == 0 ? "the plan" : fmt::format("task {}", task.number)) {
    const ScratchFile input;
    input.write(0, task.number == 0 ? task.text : task.text + '\n');
    for (const auto& [name, value] : {std::pair{"MUSTER_JOB", task.label},
                                      {"MUSTER_TASK", std::to_string(task.number)},
                                      {"MUSTER_ATTEMPT", std::to_string(task.attempt)}}) {
      must(setenv(name, value.c_str(), 1), "set the command's environment");
    }
    child_.emplace(Launch{{"/bin/sh", "-c", command}, Role::kBackground, input.fd(), output_.fd(), grace_for(client)},
                   client, signals);
  }

  Step next() override {
    try {
      if (!source_ && !collect()) return Waiting{};
      if (drained_) return counts_;
      return task_.number == 0 ? Step(read_tasks()) : Step(read_rows());
    } catch (const Failure& failure) {
      report(fmt::format("{} of the job {} failed: {}", name_, base::quote(task_.label), failure.what()));
      return Failed{failure.what()};
    }
  }

  bool stop() override {
    child_->stop();
    try {
      return child_->outcome().has_value();
    } catch (const Failure&) {
      return true;  // It never started.
    }
  }

 private:
  /// Whether the output is ready to read.
  bool collect() {
    if (output_.size() > kMaxCommandOutputBytes) throw Failure(kRefused, "the command printed over 1 GiB");
    const std::optional<Outcome>& outcome = child_->outcome();
    if (!outcome) return false;
    if (!outcome->succeeded()) throw Failure(kNo, "the command " + outcome_text(*outcome));
    must(lseek(output_.fd(), 0, SEEK_SET), "rewind a temporary file");
    reader_.emplace(source_.emplace(name_, output_.take()));
    return true;
  }

  std::vector<std::string> read_tasks() {
    std::vector<std::string> tasks;
    std::string line;
    for (std::size_t bytes = 0; bytes < base::kMaxPartBytes && !drained_; bytes += line.size() + 1) {
      drained_ = !source_->read_line(line);
      if (!line.empty()) tasks.push_back(line);
    }
    return tasks;
  }

  std::vector<base::Row> read_rows() {
    std::vector<base::Row> rows;
    std::size_t bytes = 0;
    const RowSink sink{[&](const SourceRow& row) {
      const base::Result<std::string> key = target_key(task_.prefix, row);
      if (!key) return counts_.add_bad(name_, row.line, key.error().message);
      ++counts_.good;
      bytes += row.key.size() + row.value.size();
      rows.push_back({std::string(row.key), std::string(row.value), row.erase});
    }};
    for (std::size_t lines = 0; lines < base::kMaxPartRows && bytes < base::kMaxPartBytes && !drained_; ++lines) {
      drained_ = !reader_->next(sink);
    }
    return rows;
  }

  Assignment task_;
  std::string name_;
  ScratchFile output_;
  std::optional<Child> child_;
  std::optional<Source> source_;
  std::optional<JsonLinesReader> reader_;
  bool drained_ = false;
  RowCounts counts_;
};

int run_job_work(const Arguments& arguments) {
  if (!arguments.has("--plan") || !arguments.has("--run")) arguments.refuse("job work needs both --plan and --run");
  const std::int64_t count = arguments.number("--jobs", 1, 256).value_or(1);
  Client client(arguments);
  Signals signals;
  const auto start = [&](const Assignment& task) {
    return std::make_unique<CommandWork>(task, *arguments.text(task.number == 0 ? "--plan" : "--run"), client, signals);
  };
  std::list<Worker> workers;
  while (std::ssize(workers) < count) workers.emplace_back(client, *arguments.text("TYPE"), 0, start);
  const std::string idle = "for a job of the type " + base::quote(*arguments.text("TYPE"));
  WaitReason notice;
  for (;;) {
    if (const std::optional<Signal> signal = signals.next_ending()) {
      muster_announce_close(client.get());
      std::ranges::for_each(workers, &Worker::interrupt);
      return signals.status_for(signal->number);
    }
    std::ranges::for_each(workers, &Worker::advance);
    const bool busy = std::ranges::any_of(workers, &Worker::busy);
    notice.update(busy || !client.in_touch() ? "" : idle);
    // The end of a command comes as SIGCHLD.
    client.wait({signals.fd()}, busy ? now() + kOutputCheckInterval : kNever);
  }
}

}  // namespace

Command job_work_command() {
  return {.name = "job work",
          .operands = {"TYPE"},
          .summary = "Plan and run the jobs of a type",
          .description =
              R"(Runs until it is signalled, through outages. Both commands are lines of shell. `--plan` gets a job's
spec on standard input, and prints one task a line. `--run` gets one such line on standard input,
and prints the rows to stage as JSON Lines, or nothing:

    {"key": "eu/1", "value": "10.0.0.1"}
    {"key": "eu/2", "delete": true}

A line that is not such a row is a bad row. If a command fails, what it printed is dropped and the
task is tried again, so make it safe to repeat. It is stopped if its job is cancelled.
`MUSTER_JOB` has the label, `MUSTER_TASK` the task's number and `MUSTER_ATTEMPT` the attempt's.)",
          .options = {{"--plan", "CMD", "Turns a spec into tasks (required)"},
                      {"--run", "CMD", "Turns a task into rows (required)"},
                      {"--jobs", "N", "How many tasks to run at once (default: 1)", 'j'}},
          .example = R"(muster job work routes -j 4 --plan './list-zones' --run 'read -r zone; ./routes "$zone"')",
          .run = run_job_work};
}

}  // namespace muster::cli
