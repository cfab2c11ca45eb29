#include "agent/core/admin.h"

#include <algorithm>

namespace muster::core {
namespace {

/// Heartbeats are at most a second apart, so one this old has been missed twice.
constexpr std::int64_t kStaleHeartbeatMs = 3000;

}  // namespace

Admin::Admin(Context& context, Router& router, Pipeline& pipeline, Link& link, const SessionTable& table,
             const std::size_t& clients)
    : context_(context), pipeline_(pipeline), link_(link), table_(table), clients_(clients) {
  router.on(*this, &Admin::report_status);
  router.on(*this, &Admin::sessions);
  router.on(*this, &Admin::agents);
  router.on(*this, &Admin::evict);
}

wire::StatusReply Admin::status() const {
  const Settings& settings = context_.settings;
  const std::int64_t age_ms = link_.renewed() ? to_ms(context_.now - *link_.renewed()) : 0;
  std::string_view problem = link_.problem();
  if (problem.empty() && (!link_.renewed() || age_ms > kStaleHeartbeatMs)) problem = "heartbeats are not committing";
  return {.ready = problem.empty(),
          .problem = problem,
          .version = MUSTER_VERSION_TEXT,
          .database = settings.database,
          .space = settings.space,
          .host = settings.host,
          .registry = link_.registry(),
          .agent = settings.agent,
          .revision = context_.replica.revision(),
          .keys = static_cast<std::int64_t>(context_.replica.records().keys()),
          .bytes = static_cast<std::int64_t>(context_.replica.records().key_bytes()),
          .clients = static_cast<std::int64_t>(clients_),
          .heartbeat_age_ms = age_ms,
          .time_ms = context_.replica.loaded() ? link_.database_ms() : 0};
}

void Admin::report_status(Request request, wire::Status /*message*/) {
  request.reply_with([this] { return status(); });
}

bool Admin::admit(Request& request) const {
  if (context_.access.allows(request.peer(), Right::kAdmin, "/")) return true;
  request.fail(Access::denial(request.peer(), Right::kAdmin, "/"));
  return false;
}

void Admin::sessions(Request request, wire::Sessions message) {
  if (!admit(request)) return;
  request.count_as(ScanLoad::kRecords);
  read(pipeline_, std::move(request), false, context_.deadline(message.timeout_ms), [this](Request& asked) {
    asked.reply_with([this] {
      const Records& records = context_.replica.records();
      wire::SessionsReply reply;
      for (const Record& record : records.with_prefix(Kind::kSession)) {
        const SessionDetail& detail = *table_.find(record.owner());
        const std::vector<Record> owned = records.owned_by(record.owner());
        reply.sessions.push_back({record.owner(), record.author()->view(), detail.agent, detail.timeout.count(),
                                  record.time_ms(), std::ranges::count(owned, Kind::kData, &Record::kind),
                                  std::ranges::count(owned, Kind::kLock, &Record::kind), detail.evicted});
      }
      return reply;
    });
  });
}

void Admin::agents(Request request, wire::Agents message) {
  if (!admit(request)) return;
  link_.refresh_roster();
  read(pipeline_, std::move(request), false, context_.deadline(message.timeout_ms), [this](Request& asked) {
    asked.reply_with([this] {
      wire::AgentsReply reply;
      for (const AgentRow& row : link_.roster().agents) {
        const auto served = table_.by_agent().find(row.agent);
        const std::int64_t age_ms = std::max<std::int64_t>(link_.database_ms() - row.heartbeat_ms, 0);
        const bool retired = row.applied == kRetired;
        reply.agents.push_back({row.agent, row.host, row.pid, row.version, row.started_ms, age_ms,
                                retired ? 0 : row.applied,
                                served == table_.by_agent().end() ? 0 : std::ssize(served->second),
                                !retired && age_ms <= kStaleHeartbeatMs});
      }
      return reply;
    });
  });
}

void Admin::evict(Request request, wire::Evict message) {
  auto plan = [this, peer = request.peer(), session = message.session](Draft& draft) -> base::Result<wire::Empty> {
    std::optional<SessionDetail> detail = table_.read(draft, session);
    if (!may_evict(draft, peer, session)) {
      return Error{Code::kDenied, "evicting a session takes admin access to every key and lock that it has"};
    }
    if (!detail) return Error{Code::kNotFound, "no session " + session_key(session) + " owns anything"};
    if (!std::exchange(detail->evicted, true)) update_session(draft, session, *detail);
    return wire::Empty{};
  };
  write(pipeline_, std::move(request), context_.deadline(message.timeout_ms), std::move(plan),
        [this](Request& asked, wire::Empty /*done*/) { asked.reply(context_.replica.position()); });
}

bool Admin::may_evict(Draft& draft, const Peer& peer, SessionId session) const {
  const auto allows = [&](std::string_view path) { return context_.access.allows(peer, Right::kAdmin, path); };
  if (allows("/")) return true;
  const std::vector<Record> owned = draft.owned_by(session);
  return owned.size() > 1 && std::ranges::all_of(owned, [&](const Record& record) {
           if (record.kind() == Kind::kLock) return allows(lock_of(record));
           return record.kind() == Kind::kSession || (record.kind() == Kind::kData && allows(record.key()));
         });
}

}  // namespace muster::core
