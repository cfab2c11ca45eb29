// lock and elect.
#include <absl/cleanup/cleanup.h>
#include <fmt/format.h>

#include "libclient/base/path.h"
#include "libclient/cli/commands/health_check.h"
#include "libclient/cli/commands/once_per.h"
#include "libclient/cli/commands/queue_notice.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/json.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/io/text.h"
#include "libclient/cli/process/child.h"

namespace muster::cli {
namespace {

constexpr Option kNonblockOption{"--nonblock", "", "Fail at once if it is taken", 'n'};
constexpr Option kWaitOption{"--wait", "D", "Fail if it is not free within D", 'w'};
constexpr Option kConflictOption{"--conflict-exit-code", "CODE", "The exit status when -n or -w fails (default: 1)",
                                 'E'};

constexpr Option kQuietOption{"--quiet", "", "Do not say that it is waiting for the lock", 'q'};

constexpr Millis kDefaultStartPeriod(30'000);

/// What the command line asks of a lock.
struct LockPlan {
  explicit LockPlan(const Arguments& arguments)
      : key(arguments.key("KEY")),
        value(arguments.text("VALUE").value_or("")),
        limit(arguments.number("--limit", 1).value_or(1)),
        shared(arguments.has("--shared")),
        wait(arguments.duration("--wait")),
        busy_status(static_cast<int>(
            arguments.number("--conflict-exit-code", 0, 255).value_or(arguments.has("--once-per") ? kDone : kNo))),
        linger(arguments.duration("--linger").value_or(kDefaultLinger)),
        quiet(arguments.has("--quiet")),
        check_rules(CheckRules::from(arguments)),
        has_program(!arguments.program().empty()) {
    arguments.need("--check", {"--start-period"});
    if (check_rules && has_program) {
      check_rules->start_period = arguments.duration("--start-period").value_or(kDefaultStartPeriod);
    } else if (check_rules && (arguments.has("--start-period") || arguments.has("--nonblock") || wait)) {
      arguments.refuse("with --check, each of --start-period, --nonblock and --wait needs a command after '--'");
    }
    arguments.exclude("--once-per", {"--limit"});
    arguments.exclude("--shared", {"--limit", "--once-per"});
    arguments.exclude("--rejoin", {"--nonblock", "--wait"});
    if (const auto length = arguments.positive_duration("--once-per")) {
      if (arguments.program().empty()) arguments.refuse("--once-per needs a command after '--'");
      period.emplace(key, *length);
    }
    if (arguments.has("--nonblock") || (period && !wait)) wait = Millis(0);
  }

  std::string key;
  std::string value;
  std::int64_t limit;
  bool shared;
  std::optional<Millis> wait;  ///< None for no limit.
  int busy_status;
  Millis linger;
  bool quiet;
  std::optional<CheckRules> check_rules;
  bool has_program;
  std::optional<Period> period;
};

/// Whether nobody is reading standard error as it is written. Cron mails whatever a job prints.
bool is_unattended() { return isatty(STDERR_FILENO) != 1; }

int skip_period() {
  if (!is_unattended()) report("this period has had its run, so the command was not run");
  return kDone;
}

/// Waits for a lock once, and then holds it. The destructor releases it.
class LockAttempt {
 public:
  LockAttempt(const LockPlan& plan, Client& client, Signals& signals)
      : plan_(plan), client_(client), signals_(signals) {
    const muster_lock_config config{.value = bytes_of(plan.value), .limit = plan.limit, .shared = plan.shared};
    muster_lock* opened = nullptr;
    check(muster_lock_open(client.get(), plan.key.c_str(), &config, &opened));
    lock_.reset(opened);
  }

  /// Returns the token. Throws Failure if the lock stays busy or a signal ends the wait.
  std::int64_t acquire() {
    const Time give_up = plan_.wait ? now() + *plan_.wait : kNever;
    // With no command, the check is of a service that runs whether it leads or not, and decides whether it campaigns.
    if (plan_.check_rules && !plan_.has_program) {
      health_.emplace(*plan_.check_rules, "standing down until it passes", client_, signals_);
    }
    for (;;) {
      await_health();
      const Request::Answer answer = wait_in_queue(give_up);
      if (health_ && answer.status == MUSTER_CANCELLED) continue;
      if (answer.status == MUSTER_BUSY) fail_as_busy();
      if (answer.status != MUSTER_SESSION_ENDED || now() >= give_up) {
        check(answer.status, answer.message.c_str());
        return answer.token;
      }
      report(fmt::format("{}; joining the queue for {} again", answer.message, base::quote(plan_.key)));
    }
  }

  /// Holds it until a signal. Gives the exit status, or nothing if the lock was lost or the check failed.
  std::optional<int> hold() {
    while (may_go_on()) {
      wait();
      if (signals_.next_ending()) return kDone;
    }
    return std::nullopt;
  }

  /// The same as `run`, and it records how the run of a period ended, unless it was cut short.
  std::optional<int> run_period(const std::vector<std::string>& program) try {
    const std::optional<int> status = run(program);
    if (status) end_period(*status);
    return status;
  } catch (const Failure& failure) {
    end_period(failure.status());
    throw;
  }

  void end_period(int status) const { Period::end_run(lock_.get(), started_, status); }

  /// Holds it while `program` runs. Gives its status, or nothing if a loss or the check cut it short.
  std::optional<int> run(const std::vector<std::string>& program) {
    end_if_signalled();
    if (!held()) return std::nullopt;
    Child child({.program = program, .grace = grace_for(client_), .deadline = kill_time(), .linger = plan_.linger},
                client_, signals_);
    const absl::Cleanup note_start = [&] { started_ = child.may_have_started(); };
    if (plan_.check_rules) health_.emplace(*plan_.check_rules, "stopping the command", client_, signals_);
    // The supervisor stops the command when the lock is lost. If it has not by `overdue`, it is frozen, and we do.
    Time overdue = kNever;
    while (!child.outcome()) {
      if (now() >= overdue) {
        child.kill();
        overdue = now() + grace_for(client_);
      }
      // A command that is ending is expected to fail its check.
      if (told_to_end_ || child.command_ended() || overdue != kNever) health_.reset();
      wait(overdue, child.fd());
      while (const auto signal = signals_.next()) {
        child.forward(*signal);
        told_to_end_ |= signal->asks_to_end();
      }
      child.set_deadline(kill_time());
      if (!may_go_on() && overdue == kNever) {
        child.stop();
        overdue = kill_time() + grace_for(client_) / 2;
      }
    }
    return child.outcome()->stopped ? std::nullopt : std::optional(child.exit_status());
  }

  muster_lock* lock() const { return lock_.get(); }
  bool told_to_end() const { return told_to_end_; }

  /// Lets go of the lock, after `hold` or `run` has given nothing, and says why they did.
  std::string let_go() {
    const bool lost = !held();
    health_.reset();
    if (lost && muster_lock_release(lock_.get(), nullptr) == MUSTER_SESSION_ENDED) return muster_last_error();
    return fmt::format("the lock {} was {}", base::quote(plan_.key),
                       failed_check_ ? "given up, since the check failed" : "lost: its lease was about to expire");
  }

 private:
  bool held() const { return muster_lock_token(lock_.get()) != 0; }
  bool may_go_on() const { return held() && !failed_check_; }

  void wait(Time until = kNever, int child = -1) {
    client_.wait({signals_.fd(), child, health_ ? health_->fd() : -1},
                 std::min(until, health_ ? health_->due() : kNever));
    if (health_) health_->step();
    failed_check_ |= health_ && health_->failing();
  }

  void await_health() {
    while (health_ && !health_->passing()) {
      wait();
      end_if_signalled();
    }
    failed_check_ = false;
  }

  /// When SIGKILL must go out. libmuster warns of a loss T/6 before the lease ends: the command gets half of that to
  /// stop, and the other half is for SIGKILL to take effect.
  Time kill_time() const { return Time(Millis(muster_lock_deadline_ms(lock_.get()))) - grace_for(client_); }

  void end_if_signalled() {
    if (const auto signal = signals_.next_ending()) throw Failure(signals_.status_for(signal->number), "");
  }

  Request::Answer wait_in_queue(Time give_up) {
    const std::int64_t wait_ms = give_up == kNever ? MUSTER_FOREVER : std::max(give_up - now(), Millis(0)).count();
    const Request request(
        [&](const muster_options* options) { return muster_lock_acquire(lock_.get(), wait_ms, options, nullptr); });
    QueueNotice notice(client_, plan_.key, /*wanted=*/!plan_.quiet && !(plan_.period && is_unattended()));
    while (!request.answer()) {
      wait(notice.step());
      if (failed_check_) muster_lock_cancel(lock_.get());
      end_if_signalled();
    }
    return *request.answer();
  }

  /// An unattended caller that counts a busy lock as success gets no message.
  [[noreturn]] void fail_as_busy() const {
    if (plan_.busy_status == kDone && is_unattended()) throw Failure(kDone, "");
    const Reply status = client_.try_ask(muster_get_status, nullptr);
    if (const Millis pause(status ? status->agent->grants_resume_in_ms : 0); pause > Millis(0)) {
      throw Failure(plan_.busy_status,
                    fmt::format("cannot take the lock {}: {}", base::quote(plan_.key), grant_pause_text(pause)));
    }
    throw Failure(plan_.busy_status,
                  fmt::format("the lock {} is taken; 'muster locks' shows by whom", base::quote(plan_.key)));
  }

  const LockPlan& plan_;
  Client& client_;
  Signals& signals_;
  Owned<muster_lock, muster_lock_close> lock_;
  std::optional<HealthCheck> health_;
  bool failed_check_ = false;
  bool told_to_end_ = false;
  bool started_ = false;
};

int run_lock(const Arguments& arguments) {
  const LockPlan plan(arguments);
  Client client(arguments);
  client.require_database();
  Signals signals;
  for (;;) {
    LockAttempt attempt(plan, client, signals);
    // A host that takes the lock and then runs nothing makes the others skip the period. So one whose clock is behind,
    // or that lacks the program, must find that out first.
    if (plan.period && !plan.period->is_due(attempt.lock())) return skip_period();
    if (plan.period) require_startable(arguments.program().front());
    const std::int64_t token = attempt.acquire();
    if (plan.period && !plan.period->begin_run(attempt.lock())) return skip_period();

    std::optional<int> status;
    if (arguments.program().empty()) {
      print_line(arguments.json() ? json_text({{"key", plan.key}, {"token", token}}) : std::to_string(token));
      flush_output();
      status = attempt.hold();
    } else {
      must(setenv("MUSTER_TOKEN", std::to_string(token).c_str(), 1), "set MUSTER_TOKEN");
      status = plan.period ? attempt.run_period(arguments.program()) : attempt.run(arguments.program());
    }
    if (status) return *status;

    const std::string loss = attempt.let_go() + (plan.has_program ? "; the command was stopped" : "");
    // Every request waits for the release of a lost lock, so this comes second.
    if (plan.period) attempt.end_period(kLockLost);
    if (!arguments.has("--rejoin") || attempt.told_to_end()) throw Failure(kLockLost, loss);
    report(loss + "; campaigning again");
  }
}

}  // namespace

Command lock_command() {
  return {.name = "lock",
          .operands = {"KEY"},
          .wraps = true,
          .summary = "Run a command under a lock",
          .description =
              R"(Waits its turn, first come, first served, and runs `CMD` with the fencing token in `MUSTER_TOKEN`.
With no `CMD`, it prints the token and holds the lock until SIGTERM, SIGINT, SIGHUP or SIGQUIT. If
the lock is lost, it stops the command and all that it started, and exits 75. The wait goes on
through outages, but a database that is out of reach from the start gives 69 after `--timeout`.
After 2 s it says on standard error who holds the lock, or for how much longer no lock is granted
because the database failed over.

With `--shared`, any number hold the lock at once, but never together with one who did not give it.
They too wait for all who came earlier, so readers cannot keep a writer out.

`--once-per` is for the same cron job on many hosts: one runs `CMD` in each period, and the others
exit 0 at once. Periods are counted from 1970 in UTC, on the caller's own clock. The run is recorded
in the key `KEY/.once-per` before it starts, so one that fails is not repeated in that period,
unless you delete that key. A command that cannot be started does not use up the period. A period
is skipped if an earlier run still has the lock, unless `-w` allows time for that run to end.
`muster last-run KEY` says how the last run went.)",
          .options = {kNonblockOption,
                      kWaitOption,
                      kConflictOption,
                      kQuietOption,
                      kLingerOption,
                      {"--shared", "", "Hold it together with other shared holders", 's'},
                      {"--limit", "N", "Let N hold it at once; all its users must give the same N (default: 1)"},
                      {"--once-per", "D", "Run CMD only if no host has in this period"}},
          .example =
              "muster lock /locks/backup -w 10m -- ./backup.sh\n"
              "muster lock /cron/report --once-per 1h -- ./report.sh",
          .run = run_lock};
}

Command elect_command() {
  return {
      .name = "elect",
      .operands = {"KEY", "VALUE"},
      .wraps = true,
      .summary = "Run a command while this candidate leads",
      .description = R"(Campaigns, and from then on is as `lock`. While it leads, `muster leader` shows `VALUE`. With
`--rejoin`, a leader that loses the lock stops its command, campaigns again, and starts the command
afresh when it wins. If the command exits by itself, so does `muster`.

With `--check`, a leader that hangs loses the lead. The check is as for `register`, and runs while
`CMD` does. Once it has passed, or `--start-period` is over, `--fall` failures in a row stop the
command as the loss of the lock would. With no `CMD`, the check runs all the time, and this candidate
campaigns and leads only while it passes.)",
      .options = {{"--rejoin", "", "Campaign again after losing the lead"},
                  {"--check", "CMD", "Lead only while this line of shell succeeds"},
                  kCheckIntervalOption,
                  kCheckTimeoutOption,
                  {"--rise", "N", "Count as healthy after N passes in a row (default: 1)"},
                  {"--fall", "N", "Give up the lead after N failures in a row (default: 2)"},
                  {"--start-period", "D", "How long CMD has to become healthy (default: 30s)"},
                  kNonblockOption,
                  kWaitOption,
                  kConflictOption,
                  kQuietOption,
                  kLingerOption},
      .example = R"x(muster elect /leaders/scheduler "$(hostname)" --rejoin -- ./scheduler)x",
      .run = run_lock};
}

}  // namespace muster::cli
