#include "agent/core/admin/admin.h"

#include <algorithm>

namespace muster::core {
namespace {

constexpr std::size_t kMaxListedContenders = 100'000;

/// Evicting a session takes admin access to everything, or to each of the keys and locks that the session has.
bool may_evict(Draft& draft, const Principal& principal, SessionId session) {
  if (principal.may(Right::kAdmin, "/")) return true;
  const std::vector<Record> owned = draft.owned_by(session);
  return owned.size() > 1 && std::ranges::all_of(owned, [&](const Record& record) {
           if (record.kind() == Kind::kLock) return principal.may(Right::kAdmin, lock_of(record));
           if (record.kind() == Kind::kData) return principal.may(Right::kAdmin, record.key());
           return record.kind() == Kind::kSession;
         });
}

}  // namespace

Status Admin::status() const {
  const std::optional<Instant> renewed_at = heartbeats_.renewed_at();
  Status status{.problem = database_.problem(),
                .registry = database_.registry,
                .revision = replica_.revision(),
                .keys = replica_.records().usage().keys,
                .bytes = replica_.records().usage().bytes,
                .clients = clients_.connected,
                .heartbeat_age_ms = renewed_at ? to_ms(timers_.now() - *renewed_at) : 0,
                .time_ms = database_.registry != RegistryId{} ? database_.now_ms() : 0,
                .accepted_risks = database_.accepted_risks,
                .log_bytes = database_.log_bytes,
                .memory_used_bytes = replica_.records().usage().memory,
                .memory_capacity_bytes = quota_.capacity_bytes(),
                .grants_resume_in_ms = guard_.pause_remaining_ms()};
  if (status.ready() && (!renewed_at || status.heartbeat_age_ms > kStaleHeartbeatMs)) {
    status.problem = "heartbeats are not committing";
  }
  return status;
}

void Admin::sessions(Request<std::vector<SessionSummary>> request) {
  if (!request.principal().may(Right::kAdmin, "/"))
    return request.reply(request.principal().denial(Right::kAdmin, "/"));
  request.count_scan(ScanCost::kRecords);
  silent_.refresh();
  read(pipeline_, std::move(request), [this](auto& asked) {
    std::vector<SessionSummary> summaries;
    for (const auto& [id, detail] : session_table_.all()) {
      const std::vector<Record> owned = replica_.records().owned_by(id);
      summaries.push_back({replica_.records().find(Kind::kSession, session_key(id)), detail,
                           std::ranges::count(owned, Kind::kData, &Record::kind),
                           std::ranges::count(owned, Kind::kLock, &Record::kind), silent_.outlook(id)});
    }
    asked.reply(std::move(summaries));
  });
}

void Admin::agents(Request<std::vector<AgentSummary>> request) {
  if (!request.principal().may(Right::kAdmin, "/"))
    return request.reply(request.principal().denial(Right::kAdmin, "/"));
  request.count_scan(ScanCost::kRecords);
  heartbeats_.refresh_roster();
  read(pipeline_, std::move(request), [this](auto& asked) {
    std::vector<AgentSummary> summaries;
    for (AgentRow row : heartbeats_.roster().agents) {
      const auto served = session_table_.by_agent().find(row.agent);
      const std::int64_t age_ms = std::max<std::int64_t>(database_.now_ms() - row.heartbeat_ms, 0);
      const bool idle = row.applied == kNotServing;
      if (idle) row.applied = 0;
      summaries.push_back({std::move(row), age_ms,
                           served == session_table_.by_agent().end() ? 0 : std::ssize(served->second),
                           !idle && age_ms <= kStaleHeartbeatMs});
    }
    asked.reply(std::move(summaries));
  });
}

void Admin::locks(Request<LockListing> request, std::string path, Consistency consistency) {
  if (auto error = request.principal().authorize(Right::kRead, path)) return request.reply(*error);
  if (lock_table_.contenders() > kFewRecords) request.count_scan(ScanCost::kRecords);
  silent_.refresh();
  const auto serve = [this, path = std::move(path), consistency](auto& asked) {
    const std::vector<Contender> contenders = lock_table_.under(path);
    if (contenders.size() > kMaxListedContenders) {
      return asked.reply(Error{Code::kLimit, "more than 100,000 holders and waiters; ask for a narrower path"});
    }
    LockListing listing;
    if (consistency == Consistency::kCached) listing.at = replica_.position();
    for (const Contender& each : contenders)
      listing.contenders.emplace_back(each, silent_.outlook(each.record.owner()));
    asked.reply(std::move(listing));
  };
  read(pipeline_, std::move(request), serve, consistency);
}

void Admin::evict(Request<Position> request, SessionId session) {
  auto plan = [this, &principal = request.principal(), by = request.client().author,
               session](Draft& draft) -> Result<Done> {
    std::optional<SessionDetail> detail = read_session(draft, session_table_, session);
    if (!may_evict(draft, principal, session)) {
      return Error{Code::kDenied, "evicting a session takes admin access to every key and lock that it has"};
    }
    if (!detail) return Error{Code::kNotFound, "no session " + session_key(session) + " owns anything"};
    if (detail->evicted) return Done{};
    detail->evicted = true;
    detail->eviction = {Cause::kEvicted, by};
    update_session(draft, session, *detail);
    return Done{};
  };
  pipeline_.submit(make_write(std::move(request), plan, [this](Done) { return replica_.position(); }));
}

}  // namespace muster::core
