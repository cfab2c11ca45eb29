#include "tests/sim/lock_checks.h"

namespace muster::sim {
namespace {

/// While no lock is granted, a holder may go on acting on one whose record a failover has lost.
bool is_paused(const Moment& moment) { return static_cast<bool>(moment.find(core::Kind::kMarker, core::kPauseKey)); }

}  // namespace

LockChecks::Attempt& LockChecks::begin(ClientProcess& client, std::string key, std::int64_t limit) {
  return attempts_.emplace_back(Attempt{&client, {}, std::move(key), limit, world_.ledger.restores});
}

void LockChecks::finished(const Attempt& attempt) {
  attempts_.remove_if([&](const Attempt& other) { return &other == &attempt; });
}

void LockChecks::ran(const std::string& key, std::int64_t period_start_ms) {
  world_.scheduler.count("periodic runs");
  if (!runs_.emplace(key, period_start_ms).second && world_.ledger.rewinds() == 0) {
    throw Violation("L8", "{} had a second run in the period from {}", key, period_start_ms);
  }
}

bool LockChecks::relies_on_lock(const Attempt& attempt) const {
  if (attempt.token == 0 || !attempt.client->active() || attempt.restores != world_.ledger.restores) return false;
  return (attempt.client->running() && !attempt.told_lost) ||
         world_.scheduler.now() < attempt.client->session().locks().deadline(attempt.handle);
}

void LockChecks::granted(Attempt& attempt, const wire::LockReply& reply) {
  world_.scheduler.count("grants");
  attempt.token = reply.token;
  const Moment* moment = &world_.ledger.at(reply.at);
  attempt.grant = moment;
  attempt.client->see(*moment);
  if (!moment->holds(attempt.key, reply.token)) {
    throw Violation("L1 order", "{} was granted {} out of turn", attempt.client->name, attempt.key);
  }
  if (!relies_on_lock(attempt)) return;

  const auto holders = [&](bool shared) {
    return std::ranges::count_if(attempts_, [&](const Attempt& other) {
      return other.key == attempt.key && other.shared == shared && relies_on_lock(other);
    });
  };
  if (holders(false) > (holders(true) > 0 ? 0 : attempt.limit)) {
    throw Violation("L4 and L7 holders", "{} has {} holders, and {} shared", attempt.key, holders(false),
                    holders(true));
  }
  if (holders(true) > 1) world_.scheduler.count("locks held together");
  if (!moment->lost && !is_paused(world_.ledger.head()) && !world_.ledger.head().holds(attempt.key, attempt.token)) {
    throw Violation("L4 stale grant", "{} was handed {} after losing it", attempt.client->name, attempt.key);
  }
  if (attempt.limit == 1) check_token(attempt, moment);
}

/// A token is above those of all earlier holders that it excludes.
void LockChecks::check_token(const Attempt& attempt, const Moment* moment) {
  while (moment->revision() > attempt.token) moment = moment->previous;
  // Tokens can fall after a restore, or if one failover loses another's jump while the clock goes back.
  const bool may_fall =
      world_.ledger.restores > 0 || (world_.ledger.rewinds() > 1 && world_.scenario.has(Fault::kClockJump));
  for (const bool shared : {false, true}) {
    const Moment* last = shared && attempt.shared ? nullptr : last_tokens_[{attempt.key, shared}];
    if (last != nullptr && !(last->lost && may_fall) && last->revision() >= attempt.token) {
      throw Violation("L3 tokens", "{} went from token {} to {}", attempt.key, last->revision(), attempt.token);
    }
  }
  last_tokens_[{attempt.key, attempt.shared}] = moment;
}

void LockChecks::committed(const Moment& /*before*/, const Moment& after) {
  if (is_paused(after)) return;
  for (const Attempt& attempt : attempts_) {
    if (relies_on_lock(attempt) && !after.holds(attempt.key, attempt.token)) {
      throw Violation("L4 told first", "{} lost {} at revision {}, and may still be acting on it", attempt.client->name,
                      attempt.key, after.revision());
    }
  }
}

void LockChecks::stepped() {
  if (world_.ledger.rewinds() == 0 || world_.rewind_may_be_hidden()) return;
  const Instant now = world_.scheduler.now();
  for (Attempt& attempt : attempts_) {
    if (attempt.grant == nullptr || !attempt.grant->lost || !attempt.client->active() || attempt.told_lost) continue;
    if (!attempt.doomed_at) attempt.doomed_at = now;
    if (attempt.client->session().locks().deadline(attempt.handle) > *attempt.doomed_at + attempt.client->timeout) {
      throw Violation("A3", "the lease of {} was renewed after its grant was lost", attempt.client->name);
    }
  }
}

LockChecks::Follower& LockChecks::follow(const ClientProcess& client, std::string key) {
  return followers_.emplace_back(Follower{&client, std::move(key)});
}

void LockChecks::told(Follower& follower, const wire::LeaderReply& news) const {
  const Moment& moment = world_.ledger.at(news.at);
  std::vector<core::Record> queue = moment.queue(follower.key);
  if (const core::Record pause = moment.find(core::Kind::kMarker, core::kPauseKey)) {
    std::erase_if(queue, [&](const core::Record& contender) { return contender.revision() > pause.revision(); });
  }
  if (!queue.empty() && core::mode_of(queue.front()).shared) queue.clear();
  follower.token = news.leader ? news.leader->entry.revision : 0;
  if (queue.empty() ? news.leader.has_value()
                    : follower.token != queue.front().revision() || news.leader->entry.value != queue.front().value()) {
    throw Violation("L5", "{} was told of a wrong leader at revision {}", follower.client->name, news.at.revision);
  }
}

std::string LockChecks::outstanding() const {
  for (const Attempt& attempt : attempts_) {
    if (attempt.client->active()) return attempt.client->name + " is not done with " + attempt.key;
  }
  for (const core::Record& record : world_.ledger.head().records) {
    if (record.kind() == core::Kind::kLock && !world_.rewind_may_be_hidden()) {
      return fmt::format("the place {} was left behind", record.key());
    }
  }
  for (const Follower& follower : followers_) {
    if (follower.client->active() && follower.token != 0 && !world_.rewind_may_be_hidden()) {
      return follower.client->name + " follows a leader that has gone";
    }
  }
  return {};
}

}  // namespace muster::sim
