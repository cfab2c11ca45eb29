#include "libclient/src/results.h"

#include <algorithm>
#include <memory>

namespace muster::client {
namespace {

template <class Id>
std::int64_t number(Id id) {
  return static_cast<std::int64_t>(id);
}

const char* to_c(Arena& arena, std::string_view text) { return arena.text(text); }

muster_author to_c(Arena& arena, const wire::Author& author) {
  return {arena.text(author.name), arena.text(author.host), author.uid, author.pid};
}

muster_entry to_c(Arena& arena, const wire::Entry& entry) {
  return {.key = arena.text(entry.key),
          .value = {arena.text(entry.value), entry.value.size()},
          .revision = entry.revision,
          .session = number(entry.session),
          .time_ms = entry.time_ms,
          .author = to_c(arena, entry.author)};
}

muster_contender to_c(Arena& arena, const wire::Contender& contender) {
  return {to_c(arena, contender.entry), contender.limit, contender.held, contender.since_ms};
}

muster_session_info to_c(Arena& arena, const wire::SessionInfo& info) {
  return {.session = number(info.session),
          .client = to_c(arena, info.client),
          .agent = number(info.agent),
          .session_timeout_ms = info.session_timeout_ms,
          .time_ms = info.time_ms,
          .keys = info.keys,
          .locks = info.locks,
          .evicted = info.evicted};
}

muster_agent_info to_c(Arena& arena, const wire::AgentInfo& info) {
  return {.agent = number(info.agent),
          .host = arena.text(info.host),
          .pid = info.pid,
          .version = arena.text(info.version),
          .started_ms = info.started_ms,
          .heartbeat_age_ms = info.heartbeat_age_ms,
          .revision = info.revision,
          .sessions = info.sessions,
          .alive = info.alive};
}

muster_agent_status to_c(Arena& arena, const wire::StatusReply& status) {
  const char** const risks = arena.array<const char*>(status.accepted_risks.size());
  std::ranges::transform(status.accepted_risks, risks, [&](std::string_view risk) { return arena.text(risk); });
  return {.ready = status.ready,
          .problem = arena.text(status.problem),
          .version = arena.text(status.version),
          .database = arena.text(status.database),
          .namespace_name = arena.text(status.space),
          .host = arena.text(status.host),
          .registry = number(status.registry),
          .agent = number(status.agent),
          .revision = status.revision,
          .keys = status.keys,
          .bytes = status.bytes,
          .clients = status.clients,
          .heartbeat_age_ms = status.heartbeat_age_ms,
          .time_ms = status.time_ms,
          .accepted_risks = risks,
          .accepted_risk_count = status.accepted_risks.size()};
}

template <class T>
auto copy_one(Arena& arena, const T& value) {
  const auto converted = to_c(arena, value);
  return std::construct_at(arena.array<std::remove_const_t<decltype(converted)>>(1), converted);
}

template <class T>
auto copy_optional(Arena& arena, const std::optional<T>& value) {
  return value ? copy_one(arena, *value) : nullptr;
}

muster_step_result to_c(Arena& arena, const wire::StepResult& step) {
  return {copy_optional(arena, step.entry), step.revision, step.deleted};
}

template <class T, class C>
void copy_all(OwnedResult& result, const std::vector<T>& values, const C*& field) {
  if (values.empty()) return;
  C* next = result.arena.array<C>(values.size());
  field = next;
  result.count = values.size();
  for (const T& value : values) std::construct_at(next++, to_c(result.arena, value));
}

}  // namespace

muster_status status_of(base::Code code) {
  // Between the two ends, muster_status follows the order of base::Code.
  static_assert(static_cast<int>(base::Code::kNotFound) == MUSTER_NOT_FOUND);
  static_assert(static_cast<int>(base::Code::kUnsupported) == MUSTER_UNSUPPORTED);
  if (code == base::Code::kInternal || code > base::Code::kUnsupported) return MUSTER_INTERNAL;
  return static_cast<muster_status>(code);
}

const char* Arena::text(std::string_view bytes) {
  char* const copy = array<char>(bytes.size() + 1);
  copy[bytes.copy(copy, bytes.size())] = '\0';
  return copy;
}

void OwnedResult::fill(const base::Error& error) {
  status = status_of(error.code);
  message = arena.text(error.message);
}

void OwnedResult::fill(const base::Position& reply) { revision = reply.revision; }

void OwnedResult::fill(const wire::GetReply& reply) {
  revision = reply.at.revision;
  entry = copy_optional(arena, reply.entry);
  if (entry == nullptr) fill({base::Code::kNotFound, "there is no such key"});
}

void OwnedResult::fill(const wire::DeleteReply& reply) {
  revision = reply.at.revision;
  deleted = reply.deleted;
}

void OwnedResult::fill(const wire::TxnReply& reply) {
  revision = reply.at.revision;
  succeeded = reply.succeeded;
  copy_all(*this, reply.results, steps);
}

void OwnedResult::fill(const wire::Page& reply) {
  revision = reply.at.revision;
  cursor = number(reply.cursor);
  reply.entries.empty() ? copy_all(*this, reply.children, children) : copy_all(*this, reply.entries, entries);
}

void OwnedResult::fill(const wire::LockReply& reply) {
  revision = reply.at.revision;
  token = reply.token;
}

void OwnedResult::fill(const wire::LeaderReply& reply) {
  revision = reply.at.revision;
  leader = copy_optional(arena, reply.leader);
  if (leader == nullptr) fill({base::Code::kNotFound, "there is no leader"});
}

void OwnedResult::fill(const wire::LocksReply& reply) { copy_all(*this, reply.locks, locks); }
void OwnedResult::fill(const wire::StatusReply& reply) { agent = copy_one(arena, reply); }
void OwnedResult::fill(const wire::SessionsReply& reply) { copy_all(*this, reply.sessions, sessions); }
void OwnedResult::fill(const wire::AgentsReply& reply) { copy_all(*this, reply.agents, agents); }

OwnedEvent::OwnedEvent(const wire::Event& event) : muster_event{.revision = event.at.revision, .message = ""} {
  static_assert(static_cast<int>(base::EventType::kEnd) == MUSTER_EVENT_END);
  type = static_cast<muster_event_type>(event.type);
  if (event.type <= base::EventType::kSnapshot) entry = copy_one(arena, event.entry.value_or(wire::Entry{}));
  if (event.horizon) {
    horizon_revision = event.horizon->revision;
    horizon_time_ms = event.horizon->time_ms;
  }
  if (event.error) {
    status = status_of(event.error->code);
    message = arena.text(event.error->message);
  }
}

OwnedEvent::OwnedEvent(const wire::LeaderReply& now)
    : muster_event{.type = MUSTER_EVENT_LEADER, .revision = now.at.revision, .message = ""} {
  leader = copy_optional(arena, now.leader);
}

}  // namespace muster::client
