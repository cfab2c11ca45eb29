// `lock --once-per`, and last-run.
#include "libclient/cli/commands/once_per.h"

#include <fmt/format.h>

#include "libclient/base/path.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/json.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/io/text.h"

namespace muster::cli {
namespace {

Millis wall_time() { return std::chrono::floor<Millis>(std::chrono::system_clock::now().time_since_epoch()); }

std::string run_outcome_text(const muster_run& run) {
  const std::string duration = age_text(Millis(run.duration_ms));
  switch (run.state) {
    case MUSTER_RUN_RUNNING:
      return "is still running";
    case MUSTER_RUN_FINISHED:
      if (run.exit_status == 0) return "succeeded after " + duration;
      return fmt::format("failed with status {} after {}", run.exit_status, duration);
    case MUSTER_RUN_NOT_STARTED:
      return fmt::format("could not start its command (status {})", run.exit_status);
    case MUSTER_RUN_ABANDONED:
      return "was abandoned: it was killed, or lost its host or its database, before it could record its end";
    case MUSTER_RUN_UNKNOWN:
      break;
  }
  return "was made by a release that does not record how it ends";
}

int run_last_run(const Arguments& arguments) {
  const std::string key = arguments.key("KEY");
  const std::optional<Millis> within = arguments.positive_duration("--within");
  const Reply reply = Client(arguments).find(muster_last_run, key.c_str(), nullptr);
  if (!reply) throw Failure(kNo, fmt::format("no run of 'lock --once-per' is recorded for {}", base::quote(key)));
  const muster_run& run = *reply->run;
  const Millis age = wall_time() - Millis(run.started_ms);
  const Millis allowed = within.value_or(Millis(run.period_ms + run.period_ms / 10));
  const bool overdue = allowed > Millis(0) && age > allowed;
  const bool ok = run.state == MUSTER_RUN_FINISHED && run.exit_status == 0 && !overdue;
  if (arguments.json()) {
    Json object{{"key", key},
                {"ok", ok},
                {"state", muster_run_state_name(run.state)},
                {"overdue", overdue},
                {"host", run.host},
                {"period_start_ms", run.period_start_ms},
                {"period_ms", run.period_ms},
                {"started_ms", run.started_ms}};
    if (run.state == MUSTER_RUN_FINISHED || run.state == MUSTER_RUN_NOT_STARTED) {
      object.update({{"duration_ms", run.duration_ms}, {"exit_status", run.exit_status}});
    }
    print_json(object);
  } else {
    print_line(fmt::format("{}the run on {} at {} ({} ago) {}", overdue ? "the next run is overdue; " : "",
                           without_controls(run.host), time_text(run.started_ms), age_text(age),
                           run_outcome_text(run)));
  }
  return ok ? kDone : kNo;
}

}  // namespace

Period::Period(std::string lock_key, Millis length)
    : lock_key_(std::move(lock_key)), length_(length), asked_at_(wall_time()) {}

bool Period::ask(muster_lock* lock, unsigned flags) const {
  const muster_options options{.flags = flags};
  muster_result* result = nullptr;
  const muster_status status = muster_once_begin(lock, length_.count(), asked_at_.count(), &options, &result);
  const Reply reply(result);
  if (status == MUSTER_CONDITION) throw Failure(kLockLost, "the lock was lost before the command started; try again");
  check(status);
  if (!reply->succeeded && Millis(reply->run->period_start_ms) > wall_time() + length_) {
    report(fmt::format("{} made the run for {} already; check its clock and this host's, then delete the key {}",
                       reply->run->host, time_text(reply->run->period_start_ms),
                       base::quote(lock_key_ + "/.once-per")));
  }
  return reply->succeeded;
}

void Period::end_run(muster_lock* lock, bool started, int exit_status) {
  if (muster_once_end(lock, started, exit_status, nullptr) == MUSTER_OK) return;
  report(fmt::format("the end of this run may not have been recorded: {}", muster_last_error()));
}

Command last_run_command() {
  return {.name = "last-run",
          .operands = {"KEY"},
          .summary = "Say whether the last run of lock --once-per worked",
          .description =
              R"(Prints where and when the last run under the lock `KEY` began, how long it took and how it ended.
Exits 0 only if it succeeded and the next is not overdue. That is so until its period and a tenth
more have passed since it began; give `--within` for a job whose runs can be further apart.

`--json` prints `ok`, `overdue`, `host`, `period_start_ms`, `period_ms`, `started_ms`, and once it has
ended, `duration_ms` and `exit_status`. Its `state` is `running`, `finished`, `not_started`,
`abandoned` if its lock went before it recorded its end, or `unknown` if release 0.1.0 made it.)",
          .options = {{"--within", "D", "The next run is overdue if the last began more than D ago"}},
          .example = "muster last-run /cron/report || echo 'the report needs a look'",
          .run = run_last_run};
}

}  // namespace muster::cli
