// job submit, show, ls, wait and cancel.
#include <fmt/format.h>

#include "libclient/base/path.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/io/table.h"
#include "libclient/cli/io/text.h"
#include "libclient/cli/jobs/job_client.h"
#include "libclient/cli/jobs/progress.h"

namespace muster::cli {
namespace {

constexpr Millis kShowInterval(1000);

std::string reason_for_waiting(Client& client, std::int64_t id) {
  const Reply reply = client.in_touch() ? client.try_ask(muster_job_show, nullptr, id, nullptr) : nullptr;
  if (!reply) return "";
  const muster_job& job = *reply->job;
  if (job.state >= MUSTER_JOB_COMMITTED) return kWaitingToPublish;
  if (*job.last_failure != '\0') return fmt::format("for another attempt, since {}", job.last_failure);
  if (job.committing) return "for the job's commit task, which a worker with --commit runs";
  if (job.tasks_running > 0) return "for the job's tasks, which are running; 'muster job show' has their progress";
  if (job.state == MUSTER_JOB_LOADING && job.tasks_done == job.tasks) return "for the job to commit";
  return fmt::format("for a worker of the type {}; 'muster job work' starts one", base::quote(job.type));
}

int wait_for_job(const Arguments& arguments, Client& client, std::int64_t job) {
  const JobEnd end(client, job);
  WaitReason notice;
  for (Time look_at = now(); !end.job();) {
    client.wait({}, look_at);
    if (end.job() || now() < look_at) continue;
    notice.update(reason_for_waiting(client, job));
    look_at = now() + kShowInterval;
  }
  print_outcome(arguments, *end.job());
  return kDone;
}

void print_state(const Arguments& arguments, const muster_job& job) {
  if (arguments.json()) return print_json(job_json(job));
  print_line(fmt::format("{}: {}", job.label, muster_job_state_name(job.state)));
}

int run_job_submit(const Arguments& arguments) {
  if (!arguments.has("--type")) arguments.refuse("job submit needs --type, to say which workers take it");
  const std::string label = *arguments.text("LABEL");
  const std::string type = *arguments.text("--type");
  const std::string spec = arguments.text("--spec").value_or("");
  const std::string prefix = arguments.key("--prefix");
  muster_job_config config = job_config(arguments, prefix);
  config.spec = bytes_of(spec);
  config.max_attempts = arguments.number("--max-attempts", 1, 100).value_or(0);
  config.needs_commit = arguments.has("--needs-commit");

  Client client(arguments);
  const Reply reply = client.ask(muster_job_submit, label.c_str(), type.c_str(), &config, nullptr);
  if (!reply->created) report("the label already names this same job, so no new one was made");
  if (arguments.has("--wait")) return wait_for_job(arguments, client, reply->job->id);
  print_state(arguments, *reply->job);
  return kDone;
}

std::string worker_text(const muster_worker& worker) {
  return fmt::format("{} (pid {} on {})", worker.name, worker.pid, worker.host);
}

void print_job(const Arguments& arguments, const muster_job& job) {
  if (arguments.json()) return print_json(job_json(job));
  Table table;
  table.add({"label", job.label});
  table.add({"state", state_text(job)});
  if (job.state == MUSTER_JOB_CANCELLED) table.add({"cause", fmt::format("{}: {}", job.cause, job.error)});
  if (*job.last_failure != '\0') table.add({"last failure", job.last_failure});
  table.add({"type", job.type});
  table.add({"prefix", fmt::format("{}{}", job.prefix, job.replace ? " (replace)" : "")});
  table.add({"tasks", fmt::format("{} of {} done, {} running", job.tasks_done, job.tasks, job.tasks_running)});
  table.add({"attempts", fmt::format("{} (at most {} a task)", job.attempts, job.max_attempts)});
  table.add({"rows", fmt::format("{} good, {} bad (max filter ratio {})", job.good, job.bad, job.max_filter_ratio)});
  table.add({"keys", fmt::format("{} staged, {} written, {} deleted{}", job.staged, job.written, job.deleted,
                                 job.committed_ms != 0 ? differences_text(job_json(job)) : "")});
  table.add({"submitted", fmt::format("{} by {}", time_text(job.submitted_ms), worker_text(job.submitter))});
  if (job.committed_ms != 0) {
    table.add({"committed", fmt::format("{} at revision {}", time_text(job.committed_ms), job.commit_revision)});
  }
  if (job.ended_ms != 0) table.add({"ended", time_text(job.ended_ms)});
  if (job.state <= MUSTER_JOB_LOADING && !job.committing)
    table.add({"times out", time_text(job.submitted_ms + job.job_timeout_ms)});
  for (const muster_worker& worker : std::span(job.workers, job.worker_count))
    table.add({"worker", worker_text(worker)});
  for (const muster_bad_row& row : std::span(job.bad_rows, job.bad_row_count)) {
    table.add({"bad row", fmt::format("{}:{}: {}", row.file, row.line, row.reason)});
  }
  table.print();
}

int run_job_show(const Arguments& arguments) {
  const Reply reply = Client(arguments).ask(muster_job_show, arguments.text("LABEL")->c_str(), 0, nullptr);
  print_job(arguments, *reply->job);
  return kDone;
}

int run_job_ls(const Arguments& arguments) {
  const Reply reply = Client(arguments).ask(muster_jobs, nullptr);
  Table table({"LABEL", "STATE", "TASKS", "GOOD", "BAD", "SUBMITTED", "TYPE"});
  for (const muster_job& job : std::span(reply->jobs, reply->count)) {
    if (arguments.json()) {
      Json object = job_json(job);
      for (const char* unlisted : {"workers", "bad_rows"}) object.erase(unlisted);
      print_json(object);
      continue;
    }
    const std::string cause = job.state == MUSTER_JOB_CANCELLED ? fmt::format(" ({})", job.cause) : "";
    table.add({job.label, state_text(job, cause), fmt::format("{}/{}", job.tasks_done, job.tasks),
               std::to_string(job.good), std::to_string(job.bad), time_text(job.submitted_ms), job.type});
  }
  if (!arguments.json()) table.print();
  return kDone;
}

int run_job_wait(const Arguments& arguments) {
  Client client(arguments);
  const Reply reply = client.ask(muster_job_show, arguments.text("LABEL")->c_str(), 0, nullptr);
  return wait_for_job(arguments, client, reply->job->id);
}

int run_job_cancel(const Arguments& arguments) {
  print_state(arguments, *Client(arguments).ask(muster_job_cancel, arguments.text("LABEL")->c_str(), 0, nullptr)->job);
  return kDone;
}

}  // namespace

Command job_submit_command() {
  return {.name = "job submit",
          .operands = {"LABEL"},
          .summary = "Submit a job for the workers of a type",
          .description =
              R"(One worker plans the job, any number run its tasks, and all their writes appear at once or not at
all. Submitting a label again gives the same job if the request is the same, and exits 1 if it is
not. A label is free again once its job is cancelled, or three days after it ends.)",
          .options = {{"--type", "T", "Which workers take it (required)"},
                      {"--spec", "TEXT", "What the planner gets on standard input"},
                      kPrefixOption,
                      kReplaceOption,
                      kReplaceAllOption,
                      kRatioOption,
                      kJobTimeoutOption,
                      {"--max-attempts", "N", "How often each task may be tried (default: 3)"},
                      {"--needs-commit", "", "Never finish without a worker's --commit"},
                      {"--wait", "", "Go on as 'job wait' does"}},
          .example = "muster job submit routes-42 --type routes --spec eu-west --prefix /routes --replace --wait",
          .run = run_job_submit};
}

Command job_show_command() {
  return {.name = "job show",
          .operands = {"LABEL"},
          .summary = "Show a job's state, progress and bad rows",
          .description =
              R"(The state is `PENDING`, `LOADING`, `COMMITTED`, `FINISHED` or `CANCELLED`. A cancelled job also has a
`cause` and an `error`, and a task that is being tried again shows as `last_failure`. A job is
`committing` or `aborting` until its commit task or its abort task is over. Exits 1 if there is no such job.)",
          .example = "muster job show routes-42 --json | jq -r .state",
          .run = run_job_show};
}

Command job_ls_command() {
  return {.name = "job ls",
          .summary = "List the jobs",
          .description = "Oldest first. A job is kept for three days after it ends.",
          .example = "muster job ls",
          .run = run_job_ls};
}

Command job_wait_command() {
  return {.name = "job wait",
          .operands = {"LABEL"},
          .summary = "Wait for a job to end",
          .description =
              R"(Exits 0 once the job is `FINISHED`, and 1 if it is `CANCELLED`. It waits through outages, and stopping
it does not stop the job.)",
          .example = "muster job wait routes-42 && systemctl reload router",
          .run = run_job_wait};
}

Command job_cancel_command() {
  return {
      .name = "job cancel",
      .operands = {"LABEL"},
      .summary = "Cancel a job that has not committed",
      .description = "Stops its tasks, and drops what they staged. Exits 1 if the job is committing or has committed.",
      .example = "muster job cancel routes-42",
      .run = run_job_cancel};
}

}  // namespace muster::cli
