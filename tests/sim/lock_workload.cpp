#include "tests/sim/lock_workload.h"

namespace muster::sim {

struct LockWorkload::Contest {
  ClientProcess& client;
  LockChecks::Attempt* attempt = nullptr;  ///< Null once it is over.
};

void LockWorkload::begin(ClientProcess& client) {
  if (!world_.random.one_in(3)) return;
  LockChecks::Follower& follower = checks_.follow(client, "/mutex");
  client.session().watches().follow(
      follower.key, client::kNever, [this, &follower](const auto& news) { checks_.told(follower, news); },
      client::kIgnore, client::kIgnore);
}

void LockWorkload::act(ClientProcess& client) {
  constexpr int kMaxOpen = 2;
  if (open_[client.name] == kMaxOpen) return;
  ++open_[client.name];

  Random& random = world_.random;
  // The semaphore's users now and then disagree on its limit.
  const bool mutex = !random.one_in(3);
  const std::int64_t limit = mutex ? 1 : random.one_in(8) ? 3 : 2;
  LockChecks::Attempt& attempt = checks_.begin(client, mutex ? "/mutex" : "/mutex of two", limit);
  attempt.shared = mutex && random.one_in(3);
  const auto contest = std::make_shared<Contest>(Contest{client, &attempt});
  client::Locks& locks = client.session().locks();
  const wire::Lock request{
      .key = attempt.key, .value = attempt.shared ? "" : client.name, .limit = limit, .shared = attempt.shared};
  attempt.handle = locks.open(request, [this, contest] {
    world_.scheduler.count("lost locks");
    contest->attempt->told_lost = true;
    contest->client.later(world_.random.up_to(contest->client.timeout / 3), [this, contest] { finish(*contest); });
  });

  const client::Time now = client.session().now();
  const client::Time wait_until =
      random.pick<client::Time>({now, now + random.up_to(2s), client::kNever, client::kNever});
  locks.acquire(attempt.handle, wait_until, now + random.up_to(5s), [this, contest](const auto& reply) {
    if (contest->attempt == nullptr) return;
    if (!reply) return contest->client.later({}, [this, contest] { finish(*contest); });
    checks_.granted(*contest->attempt, *reply);
    hold(contest);
  });
  if (random.one_in(6)) client.later(random.up_to(100ms), [this, contest] { finish(*contest); });
}

void LockWorkload::hold(const ContestPtr& contest) {
  ClientProcess& client = contest->client;
  const LockChecks::Attempt& attempt = *contest->attempt;
  keys_.get(client, "/k/guarded", /*cached=*/true);
  if (world_.random.one_in(3)) run_once(client, attempt);
  const Duration held = world_.random.up_to(world_.random.one_in(4) ? 2 * client.timeout : 300ms);
  // It may come after the release, as a stale holder's would.
  const base::Condition fence{.test = base::Test::kLock, .key = attempt.key, .token = attempt.token};
  client.later(world_.random.up_to(2 * held), [this, &client, fence] { keys_.put(client, "/k/guarded", {fence}); });
  client.later(held, [this, contest] { finish(*contest); });
}

/// Hosts' clocks differ, so some ask for a period that others have left.
void LockWorkload::run_once(ClientProcess& client, const LockChecks::Attempt& attempt) {
  constexpr std::int64_t kPeriodMs = 1000;
  const std::int64_t at_ms = base::to_ms(world_.scheduler.now().time_since_epoch() - world_.random.up_to(2s));
  const client::Run run{client::RunState::kRunning, client::OncePer::period_start(at_ms, kPeriodMs), kPeriodMs,
                        attempt.token};
  const auto once = client.session().once_per(attempt.key);
  once->begin(run, /*dry_run=*/false, client.session().now() + 2s,
              [=, this, &client, key = attempt.key](const auto& reply) {
                if (!reply || !reply->due) return;
                const bool started = !world_.random.one_in(4);
                if (started) checks_.ran(key, run.period_start_ms);
                client.later(world_.random.up_to(1s),
                             [=, &client] { once->end(started, 0, client.session().now() + 1s, client::kIgnore); });
              });
}

void LockWorkload::finish(Contest& contest) {
  const LockChecks::Attempt* attempt = std::exchange(contest.attempt, nullptr);
  if (attempt == nullptr) return;
  client::Session& session = contest.client.session();
  const client::LockId handle = attempt->handle;
  const bool release = attempt->token != 0 && world_.random.one_in(2);
  checks_.finished(*attempt);
  --open_[contest.client.name];
  if (release) session.locks().release(handle, session.now() + world_.random.up_to(1s), client::kIgnore);
  session.locks().close(handle);
}

}  // namespace muster::sim
