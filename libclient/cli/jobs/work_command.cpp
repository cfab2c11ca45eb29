// job work.
#include <fmt/format.h>

#include <list>

#include "libclient/base/path.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/io/text.h"
#include "libclient/cli/jobs/error_tail.h"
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

/// The status by which a commit command asks to be run again. It is EX_TEMPFAIL.
constexpr int kTryAgain = 75;

std::string name_of(const Assignment& task) {
  if (task.number == MUSTER_COMMIT_TASK) return "the commit task";
  if (task.number == MUSTER_ABORT_TASK) return "the abort task";
  return task.number == 0 ? "the plan" : fmt::format("task {}", task.number);
}

const char* option_for(const Assignment& task) {
  if (task.number == MUSTER_COMMIT_TASK) return "--commit";
  if (task.number == MUSTER_ABORT_TASK) return "--abort";
  return task.number == 0 ? "--plan" : "--run";
}

/// Whether a commit command itself said that it has failed. A shell's statuses from 126 up say only that a program
/// could not be run or was killed, and then this attempt or an earlier one may have committed.
bool reports_failure(const Outcome& outcome) {
  return !outcome.stopped && outcome.exit_code > 0 && outcome.exit_code < kCannotRun && outcome.exit_code != kTryAgain;
}

void set_variable(const char* name, const std::string& value) {
  must(setenv(name, value.c_str(), 1), "set the command's environment");
}

/// Runs a line of shell, and once it has succeeded stages what it printed. The task reaches it only as data.
class CommandWork final : public Work {
 public:
  CommandWork(const Assignment& task, const std::string& command, Client& client, Signals& signals)
      : task_(task), name_(name_of(task)) {
    const ScratchFile input;
    input.write(0, task.number > 0 ? task.text + '\n' : task.text);
    set_variable("MUSTER_JOB", task.label);
    set_variable("MUSTER_JOB_ID", id_text(task.job));
    set_variable("MUSTER_TASK", std::to_string(task.number));
    set_variable("MUSTER_ATTEMPT", std::to_string(task.attempt));
    set_variable("MUSTER_WINNERS", task.number == MUSTER_COMMIT_TASK ? write_winners() : "/dev/null");
    child_.emplace(Launch{.program = {"/bin/sh", "-c", command},
                          .role = Role::kBackground,
                          .input = input.fd(),
                          .output = stages() ? output_.fd() : -1,
                          .grace = grace_for(client),
                          .error = errors_.fd()},
                   client, signals);
  }

  Step next() override {
    try {
      if (!source_) {
        if (std::optional<Step> step = collect()) return *step;
      }
      if (drained_) return counts_;
      return task_.number == 0 ? Step(read_tasks()) : Step(read_rows());
    } catch (const Failure& failure) {
      return failed(failure.what());
    }
  }

  int tend() override { return errors_.relay(); }

  bool stop() override {
    child_->stop();
    try {
      return child_->outcome().has_value();
    } catch (const Failure&) {
      return true;  // It never started.
    }
  }

 private:
  bool stages() const { return task_.number >= 0; }

  /// Gives the file's path. There can be too many winners for a variable.
  std::string write_winners() {
    std::string lines;
    for (std::size_t index = 0; index < task_.winners.size(); ++index) {
      lines += fmt::format("{} {}\n", index + 1, task_.winners[index]);
    }
    winners_.emplace().write(0, lines);
    return fmt::format("/proc/{}/fd/{}", getpid(), winners_->fd());
  }

  /// Gives the step to take, or nothing once the command has succeeded and its output is ready to read.
  std::optional<Step> collect() {
    if (output_.size() > kMaxCommandOutputBytes) return failed("the command printed over 1 GiB");
    const std::optional<Outcome>& outcome = child_->outcome();
    if (!outcome) return Waiting{};
    const std::string errors = errors_.finish();
    if (!outcome->succeeded()) {
      Failed failure = failed("the command " + outcome_text(*outcome));
      if (!errors.empty()) failure.error += ": " + errors;
      failure.fatal = task_.number == MUSTER_COMMIT_TASK && reports_failure(*outcome);
      return failure;
    }
    if (!stages()) return counts_;
    must(lseek(output_.fd(), 0, SEEK_SET), "rewind a temporary file");
    reader_.emplace(source_.emplace(name_, output_.take()));
    return std::nullopt;
  }

  Failed failed(const std::string& error) const {
    const std::string text = task_.number > 0 ? fmt::format(" ({})", base::quote(task_.text)) : "";
    report(fmt::format("{}{} of the job {} failed: {}", name_, text, base::quote(task_.label), error));
    return {error};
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
      rows.push_back({std::string(row.key), std::string(row.value), row.erase, row.ttl_ms});
    }};
    for (std::size_t lines = 0; lines < base::kMaxPartRows && bytes < base::kMaxPartBytes && !drained_; ++lines) {
      drained_ = !reader_->next(sink);
    }
    return rows;
  }

  Assignment task_;
  std::string name_;
  ScratchFile output_;
  std::optional<ScratchFile> winners_;
  ErrorTail errors_;
  std::optional<Child> child_;
  std::optional<Source> source_;
  std::optional<JsonLinesReader> reader_;
  bool drained_ = false;
  RowCounts counts_;
};

int run_job_work(const Arguments& arguments) {
  if (!arguments.has("--plan") || !arguments.has("--run")) arguments.refuse("job work needs both --plan and --run");
  for (const char* option : {"--commit", "--abort"}) {
    if (arguments.text(option) == "") arguments.refuse(fmt::format("{} is empty, so it would always succeed", option));
  }
  const std::int64_t count = arguments.number("--jobs", 1, 256).value_or(1);
  Client client(arguments);
  Signals signals;
  const auto start = [&](const Assignment& task) {
    return std::make_unique<CommandWork>(task, *arguments.text(option_for(task)), client, signals);
  };
  const muster_task_config config{.commit = arguments.has("--commit"), .abort = arguments.has("--abort")};
  std::list<Worker> workers;
  while (std::ssize(workers) < count) workers.emplace_back(client, *arguments.text("TYPE"), config, start);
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
    std::vector<int> descriptors{signals.fd()};
    for (const Worker& worker : workers) descriptors.push_back(worker.tend());
    client.wait(descriptors, busy ? now() + kOutputCheckInterval : kNever);
  }
}

}  // namespace

Command job_work_command() {
  return {.name = "job work",
          .operands = {"TYPE"},
          .summary = "Plan and run the jobs of a type",
          .description =
              R"(Runs until it is signalled, through outages. The commands are lines of shell. `--plan` gets a job's
spec on standard input, and prints one task a line. `--run` gets one such line on standard input,
and prints the rows to stage as JSON Lines, or nothing:

    {"key": "eu/1", "value": "10.0.0.1"}
    {"key": "eu/2", "delete": true}

A line that is not such a row is a bad row. If a command fails, what it printed is dropped and the
task is tried again, so make it safe to repeat. It is stopped if its job is cancelled.
`MUSTER_JOB` has the label, `MUSTER_JOB_ID` the job's id, `MUSTER_TASK` the task's number and
`MUSTER_ATTEMPT` the attempt's.

`--commit` and `--abort` are for work that lands outside Muster, and get the spec on standard input.
`--commit` runs once every task is done and nothing else can cancel the job. The file
`$MUSTER_WINNERS` has a line for each task, with its number and the attempt that finished it. Status 0
commits the job. After status 75, a status above 125 or a death it runs again, so it must notice if
it has already committed. Any other status cancels the job. `--abort` runs after any cancellation.)",
          .options = {{"--plan", "CMD", "Turns a spec into tasks (required)"},
                      {"--run", "CMD", "Turns a task into rows (required)"},
                      {"--commit", "CMD", "Makes the winning attempts' work final"},
                      {"--abort", "CMD", "Clears up after a cancelled job"},
                      {"--jobs", "N", "How many tasks to run at once (default: 1)", 'j'}},
          .example = R"(muster job work routes -j 4 --plan './list-zones' --run 'read -r zone; ./routes "$zone"')",
          .run = run_job_work};
}

}  // namespace muster::cli
