#include "libclient/src/session/once_per.h"

#include <charconv>

#include "libclient/base/path.h"

namespace muster::client {
namespace {

using base::Code, base::Error, base::Test, base::Verb;

constexpr auto kRunNumbers =
    std::to_array<std::pair<std::string_view, std::int64_t Run::*>>({{"period_start_ms", &Run::period_start_ms},
                                                                     {"period_ms", &Run::period_ms},
                                                                     {"token", &Run::token},
                                                                     {"started_ms", &Run::started_ms},
                                                                     {"duration_ms", &Run::duration_ms},
                                                                     {"exit_status", &Run::exit_status}});

std::optional<std::int64_t> number_in(std::string_view text) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

std::string run_text(const Run& run) {
  std::string text = "state=" + std::string(base::name_of(run.state)) + "\nhost=" + run.host + '\n';
  for (const auto& [name, field] : kRunNumbers) text += std::string(name) + '=' + std::to_string(run.*field) + '\n';
  return text;
}

Run parse_run(std::string_view text) {
  const auto value_of = [lines = '\n' + std::string(text)](std::string_view name) {
    const std::size_t line = lines.find('\n' + std::string(name) + '=');
    if (line == std::string::npos) return std::string();
    const std::size_t start = line + name.size() + 2;
    return lines.substr(start, lines.find('\n', start) - start);
  };
  Run run{.state = base::from_name<RunState>(value_of("state")).value_or(RunState::kUnknown), .host = value_of("host")};
  for (const auto& [name, field] : kRunNumbers) run.*field = number_in(value_of(name)).value_or(0);
  return run;
}

/// A period that was written after the last record of a run is release 0.1.0's, or an operator's.
std::optional<Run> latest_run(const std::optional<wire::Entry>& period, const std::optional<wire::Entry>& run) {
  if (run && (!period || run->revision > period->revision)) return parse_run(run->value);
  if (!period) return std::nullopt;
  return Run{.period_start_ms = number_in(period->value).value_or(0),
             .started_ms = period->time_ms,
             .host = std::string(period->author.host)};
}

}  // namespace

void OncePer::read(base::Revision token, Time deadline, Done<Found> done) {
  const std::vector<base::Step> gets{{Verb::kGet, period_key_}, {Verb::kGet, run_key_}};
  calls_.send(wire::Txn{{{.test = Test::kLock, .key = lock_, .token = token}}, gets, gets}, {.deadline = deadline},
              [done = std::move(done)](const base::Result<wire::TxnReply>& reply) {
                if (!reply) return done(reply.error());
                if (reply->results.size() != 2) return done(Error{Code::kInternal, "the agent's reply is incomplete"});
                const std::optional<wire::Entry>& period = reply->results[0].entry;
                Found found{.held = reply->succeeded, .last = latest_run(period, reply->results[1].entry)};
                if (period) {
                  found.period = period->value;
                  found.period_revision = period->revision;
                }
                done(found);
              });
}

void OncePer::begin(const Run& run, bool dry_run, Time deadline, const Done<RunReply>& done) {
  read(run.token, deadline, [=, self = shared_from_this()](const base::Result<Found>& found) {
    if (!found) return done(found.error());
    const std::optional<std::int64_t> last_start_ms = found->period ? number_in(*found->period) : INT64_MIN;
    if (!last_start_ms) {
      return done(
          Error{Code::kInvalid, "the key " + base::quote(self->period_key_) + " does not hold a time; delete it"});
    }
    const bool due = *last_start_ms < run.period_start_ms;
    if (!due || dry_run) return done(RunReply{due, found->last});
    if (!found->held) return done(Error{Code::kCondition, "the lock " + base::quote(self->lock_) + " is not held"});
    self->record(run, *found, deadline, done);
  });
}

/// The lock may have other holders, so the write also depends on the period that was read.
void OncePer::record(const Run& run, const Found& found, Time deadline, const Done<RunReply>& done) {
  wire::Txn write{
      {{.test = Test::kLock, .key = lock_, .token = run.token},
       {.test = Test::kRevision, .key = period_key_, .revision = found.period_revision}},
      {{Verb::kPut, period_key_, std::to_string(run.period_start_ms)}, {Verb::kPut, run_key_, run_text(run)}}};
  calls_.send(std::move(write), {.deadline = deadline, .repeat = Repeat::kAtMostOnce},
              [=, self = shared_from_this()](const base::Result<wire::TxnReply>& reply) {
                if (!reply) return done(reply.error());
                if (reply->results.size() != 2) return self->begin(run, /*dry_run=*/false, deadline, done);
                self->begun_ = {run, self->timers_.now(), found.period, reply->results[0].revision,
                                reply->results[1].revision};
                done(RunReply{true, found.last});
              });
}

void OncePer::end(bool started, std::int64_t exit_status, Time deadline, const Done<wire::Empty>& done) {
  if (!begun_) return done(Error{Code::kInvalid, "this handle has begun no run"});
  Begun begun = std::move(*begun_);
  begun_.reset();
  begun.run.state = started ? RunState::kFinished : RunState::kNotStarted;
  begun.run.duration_ms = std::chrono::floor<milliseconds>(timers_.now() - begun.at).count();
  begun.run.exit_status = exit_status;

  // The lock need not be held any more. The conditions spare a later run's record, and make it safe to send again.
  wire::Txn write{{{.test = Test::kRevision, .key = run_key_, .revision = begun.run_revision}}};
  if (!started) {
    write.conditions.push_back({.test = Test::kRevision, .key = period_key_, .revision = begun.period_revision});
    write.then_steps.push_back(
        {begun.earlier_period ? Verb::kPut : Verb::kDelete, period_key_, begun.earlier_period.value_or("")});
  }
  write.then_steps.push_back({Verb::kPut, run_key_, run_text(begun.run)});
  calls_.send(std::move(write), {.deadline = deadline, .repeat = Repeat::kUntilDone},
              [done](const base::Result<wire::TxnReply>& reply) {
                if (!reply) return done(reply.error());
                done(wire::Empty{});
              });
}

/// A run with no end recorded is still going only if its token holds the lock, which takes a second read to learn.
void OncePer::last(Time deadline, const Done<RunReply>& done, base::Revision token) {
  read(token, deadline, [=, self = shared_from_this()](const base::Result<Found>& found) {
    if (!found) return done(found.error());
    if (!found->last) return done(Error{Code::kNotFound, "no run is recorded for " + base::quote(self->lock_)});
    Run run = *found->last;
    if (run.state == RunState::kRunning && run.token != token) return self->last(deadline, done, run.token);
    if (run.state == RunState::kRunning && !found->held) run.state = RunState::kAbandoned;
    done(RunReply{.last = std::move(run)});
  });
}

}  // namespace muster::client
