#include "tests/sim/session_checks.h"

#include "agent/core/model/formats/session_record.h"

namespace muster::sim {

void SessionChecks::killed(const ClientProcess& client) {
  const Instant now = world_.scheduler.now();
  // An agent that has only just dropped the connection, or not yet taken it, waits out the timeout.
  const bool watched = client.running() && client.in_touch() && world_.calm_from() <= now;
  if (!watched) return fell_silent(client, 24h);
  world_.scheduler.after(1s, [this, now, session = client.session().id()] {
    if (world_.calm_from() <= now && world_.ledger.head().find(core::Kind::kSession, core::session_key(session))) {
      throw Violation("S3", "the session {} outlasts its process by a second", core::session_key(session));
    }
    if (world_.calm_from() <= now && expired_.contains(session)) {
      throw Violation("S8 causes", "the session {} is said to have expired, and was killed",
                      core::session_key(session));
    }
  });
}

void SessionChecks::fell_silent(const ClientProcess& client, Duration length) {
  expect_end(client.session().id(), client.timeout + 3s, world_.scheduler.now() + length);
}

Instant SessionChecks::counting_from() const {
  // An agent that comes back from some other fault may still trust a dead one to be on duty. The change of reaper then
  // takes a heartbeat to look, two to doubt, and one to read the other rows.
  constexpr Duration kChangeOfReaper = 4s;
  const bool may_change = world_.scenario.faults.size() > 1 && !std::ranges::all_of(world_.agents, &Process::alive);
  return world_.calm_from() + (may_change ? kChangeOfReaper : 0s);
}

void SessionChecks::expect_end(base::SessionId session, Duration allowed, Instant until) {
  const Instant due = std::max(world_.scheduler.now(), counting_from()) + allowed;
  if (due >= until) return;
  world_.scheduler.after(due - world_.scheduler.now(), [=, this] {
    if (!world_.ledger.head().find(core::Kind::kSession, core::session_key(session))) return;
    if (counting_from() + allowed > due) return expect_end(session, allowed, until);
    throw Violation("S4 upper bound", "the session {} is still there after {} ms", core::session_key(session),
                    base::to_ms(allowed));
  });
}

void SessionChecks::registering(const ClientProcess& client, const std::string& key, const std::string& value) {
  registrations_[key].client = &client;
  registrations_[key].values[value] = false;
}

void SessionChecks::registered(const std::string& key, const std::string& value, bool succeeded) {
  Registration& registration = registrations_.at(key);
  registration.values[value] = true;
  if (!succeeded) return;
  // Values sort in the order that they were asked for.
  std::erase_if(registration.values, [&](const auto& other) { return other.second && other.first < value; });
  registration.confirmed = true;
}

void SessionChecks::committed(const Moment& before, const Moment& after) {
  for (const Moment* moment : between(before, after)) {
    const core::Record& record = moment->event.record;
    if (record.kind() != core::Kind::kSession) continue;
    if (moment->event.action != core::Action::kDelete) {
      homes_[record.owner()] = {core::session_detail(record)->agent, world_.scheduler.now()};
      continue;
    }
    homes_.erase(record.owner());
    const core::Record session = moment->previous->find(core::Kind::kSession, record.key());
    if (core::cause_of(record).name == core::Cause::kExpired) expired_.insert(record.owner());
    check_cause(session, record, between(before, after));
    // Where the database has lost a heartbeat or a resume, a lease means nothing.
    if (world_.ledger.rewinds() == 0) check_end(session, record);
  }
}

void SessionChecks::check_end(const core::Record& session, const core::Record& end) const {
  const Instant now = world_.scheduler.now();
  const core::SessionDetail detail = core::session_detail(session).value();
  if (end.author()->name == "muster-agent") {
    world_.scheduler.count("reaped sessions");
    if (const Duration silence = now - world_.database.last_beat(detail.agent); silence < detail.timeout) {
      throw Violation("S4 lower bound", "{} was reaped {} ms after a heartbeat", session.key(), base::to_ms(silence));
    }
  }
  for (const ClientProcess* client : world_.active_clients()) {
    if (client->name != session.author()->name) continue;
    if (world_.scenario.severity != Severity::kAnything) {
      throw Violation(world_.scenario.severity == Severity::kBrief ? "S5" : "S7", "{} lost its session", client->name);
    }
    if (client->session().id() == session.owner() && !detail.evicted && now < client->session().lease().end()) {
      throw Violation("S4 lease", "the session of {} ended under a lease", client->name);
    }
  }
}

void SessionChecks::check_cause(const core::Record& session, const core::Record& end,
                                const std::vector<const Moment*>& commit) const {
  using core::Cause;
  const Cause cause = core::cause_of(end);
  const core::SessionDetail detail = core::session_detail(session).value();
  const auto client = std::ranges::find(world_.clients, session.author()->name, &ClientProcess::name);
  const bool relied_on = client != world_.clients.end() && client->active() && client->session().id() == end.owner();
  for (const std::string_view name : {Cause::kExited, Cause::kExpired, Cause::kEvicted, Cause::kRewound}) {
    if (name == cause.name) world_.scheduler.count(name);
  }

  bool is_true = false;
  if (detail.evicted) {
    is_true = cause.detail() == detail.eviction.detail() && (cause.name == Cause::kEvicted) == (cause.by != nullptr);
  } else if (cause.name == Cause::kExited) {
    is_true = !relied_on && end.author()->name != "muster-agent";
  } else if (cause.name == Cause::kExpired) {
    is_true = world_.scenario.severity == Severity::kAnything || !relied_on;
  } else if (cause.name == Cause::kRewound || (cause.name == Cause::kEvicted && cause.by)) {
    // The database may have lost the eviction after the session's agent had seen it.
    is_true = world_.scenario.severity == Severity::kAnything;
  }
  if (!is_true) throw Violation("S8 causes", "the session {} ended as {}", session.key(), end.detail());

  // What the session owned goes in the same transaction, with the same cause.
  std::vector<core::Record> transaction;
  for (const Moment* moment : commit) {
    transaction.push_back(moment->event.record);
    if (moment->event.last && moment->revision() >= end.revision()) break;
    if (moment->event.last) transaction.clear();
  }
  for (const core::Record& record : transaction) {
    if (record.owner() == end.owner() && core::cause_of(record).detail() != cause.detail()) {
      throw Violation("S8 causes", "{} went as {}, and its session as {}", record.key(), record.detail(), end.detail());
    }
  }
}

void SessionChecks::stepped() {
  if (world_.ledger.rewinds() > 0) return;
  for (const ClientProcess& client : world_.clients) {
    if (client.ran_at() != world_.scheduler.now()) continue;
    check_lease(client);
    if (world_.scenario.severity == Severity::kBrief && client.disconnections > 0) {
      throw Violation("S5", "{} was disconnected by a brief fault", client.name);
    }
  }
}

/// A lease that is too long does harm only if the agent fails just then, so this asks what would happen if it did.
void SessionChecks::check_lease(const ClientProcess& client) const {
  const auto home = homes_.find(client.session().id());
  if (home == homes_.end()) return;
  const auto [agent, since] = home->second;
  const Instant reapable = std::max(world_.database.last_beat(agent), since) + client.timeout;
  if (client.session().lease().end() > std::max(reapable, world_.scheduler.now())) {
    throw Violation("L4 lease", "the lease of {} runs past the time when it could be reaped", client.name);
  }
}

std::string SessionChecks::outstanding() const {
  const Moment& head = world_.ledger.head();
  const std::vector<ClientProcess*> clients = world_.active_clients();
  for (const core::Record& record : head.records) {
    const auto has_it = [&](const ClientProcess* client) { return client->session().id() == record.owner(); };
    if (record.kind() == core::Kind::kSession && std::ranges::none_of(clients, has_it)) {
      return fmt::format("the abandoned session {} has not ended", record.key());
    }
  }
  for (const auto& [key, wanted] : registrations_) {
    if (!wanted.client->active() || !wanted.confirmed || world_.rewind_may_be_hidden()) continue;
    const core::Record record = head.find(core::Kind::kData, key);
    if (!record || record.owner() != wanted.client->session().id() ||
        !wanted.values.contains(std::string(record.value()))) {
      return fmt::format("the registration {} has not been restored", key);
    }
  }
  return {};
}

}  // namespace muster::sim
