#include "libclient/src/runtime/results.h"

#include <algorithm>
#include <memory>

namespace muster::client {

// The overloads of `to_c` are outside an unnamed namespace, so that the templates find the later ones through Arena.

template <class Id>
std::int64_t number(Id id) {
  return static_cast<std::int64_t>(id);
}

const char* to_c(Arena& arena, std::string_view text) { return arena.text(text); }
std::int64_t to_c(Arena& /*arena*/, std::int64_t value) { return value; }

// These convert with the `to_c` for the type, and keep the result in the arena.

template <class T>
auto copy_one(Arena& arena, const T& value) {
  return std::construct_at(arena.array<decltype(to_c(arena, value))>(1), to_c(arena, value));
}

template <class T>
auto copy_optional(Arena& arena, const std::optional<T>& value) {
  return value ? copy_one(arena, *value) : nullptr;
}

template <class T>
auto copy_array(Arena& arena, const std::vector<T>& values) {
  auto* const array = arena.array<decltype(to_c(arena, values.front()))>(values.size());
  std::ranges::transform(values, array, [&](const T& value) { return to_c(arena, value); });
  return array;
}

/// Makes `values` the result's one array.
template <class T, class C>
void copy_all(OwnedResult& result, const std::vector<T>& values, const C*& field) {
  result.count = values.size();
  if (!values.empty()) field = copy_array(result.arena, values);
}

muster_author to_c(Arena& arena, const wire::Author& author) {
  return {arena.text(author.name),
          arena.text(author.host),
          author.uid,
          author.pid,
          arena.text(author.job.value_or("")),
          arena.text(author.user.value_or(""))};
}

muster_tenure to_c(Arena& /*arena*/, const wire::Tenure& tenure) {
  return {tenure.token, tenure.joined_ms, tenure.held, tenure.granted_ms};
}

muster_entry to_c(Arena& arena, const wire::Entry& entry) {
  return {.key = arena.text(entry.key),
          .value = {arena.text(entry.value), entry.value.size()},
          .revision = entry.revision,
          .session = number(entry.session),
          .time_ms = entry.time_ms,
          .author = to_c(arena, entry.author),
          .created = entry.created.value_or(0),
          .created_ms = entry.created_ms.value_or(0),
          .version = entry.version.value_or(0),
          .ttl_ms = entry.ttl_ms.value_or(0),
          .expires_in_ms = entry.expires_in_ms.value_or(0)};
}

muster_contender to_c(Arena& arena, const wire::Contender& contender) {
  return {.entry = to_c(arena, contender.entry),
          .limit = contender.limit,
          .held = contender.held,
          .since_ms = contender.since_ms,
          .shared = contender.shared,
          .election = contender.election,
          .grant_unseen = contender.grant_unseen,
          .evicted = contender.outlook.evicted,
          .silent_ms = contender.outlook.silent_ms,
          .ends_in_ms = contender.outlook.ends_in_ms};
}

muster_session_info to_c(Arena& arena, const wire::SessionInfo& info) {
  return {.session = number(info.session),
          .client = to_c(arena, info.client),
          .agent = number(info.agent),
          .session_timeout_ms = info.session_timeout_ms,
          .time_ms = info.time_ms,
          .keys = info.keys,
          .locks = info.locks,
          .evicted = info.outlook.evicted,
          .silent_ms = info.outlook.silent_ms,
          .ends_in_ms = info.outlook.ends_in_ms};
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
          .accepted_risks = copy_array(arena, status.accepted_risks),
          .accepted_risk_count = status.accepted_risks.size(),
          .grants_resume_in_ms = status.grants_resume_in_ms,
          .log_bytes = status.log_bytes,
          .max_log_bytes = status.max_log_bytes};
}

muster_step_result to_c(Arena& arena, const wire::StepResult& step) {
  return {copy_optional(arena, step.entry), step.revision, step.deleted, step.number, step.expires_in_ms};
}

muster_run to_c(Arena& arena, const Run& run) {
  static_assert(static_cast<int>(RunState::kAbandoned) == MUSTER_RUN_ABANDONED);
  return {.state = static_cast<muster_run_state>(run.state),
          .host = arena.text(run.host),
          .period_start_ms = run.period_start_ms,
          .period_ms = run.period_ms,
          .started_ms = run.started_ms,
          .duration_ms = run.duration_ms,
          .exit_status = run.exit_status};
}

muster_worker to_c(Arena& arena, const base::Participant& worker) {
  return {arena.text(worker.name), arena.text(worker.host), worker.pid};
}

muster_bad_row to_c(Arena& arena, const base::BadRow& row) {
  return {arena.text(row.file), row.line, arena.text(row.reason)};
}

muster_job to_c(Arena& arena, const base::JobSummary& job) {
  static_assert(static_cast<int>(base::JobState::kCancelled) == MUSTER_JOB_CANCELLED);
  return {.id = number(job.job),
          .label = arena.text(job.label),
          .type = arena.text(job.type),
          .state = static_cast<muster_job_state>(job.state),
          .cause = arena.text(job.cause ? base::name_of(*job.cause) : ""),
          .error = arena.text(job.error),
          .prefix = arena.text(job.prefix),
          .replace = job.replace,
          .max_filter_ratio = job.max_filter_ratio,
          .job_timeout_ms = job.job_timeout_ms,
          .max_attempts = job.max_attempts,
          .submitter = to_c(arena, job.submitter),
          .tasks = job.tasks,
          .tasks_done = job.tasks_done,
          .tasks_running = job.tasks_running,
          .attempts = job.attempts,
          .staged = job.staged,
          .good = job.good,
          .bad = job.bad,
          .written = job.written,
          .deleted = job.deleted,
          .bad_rows = copy_array(arena, job.bad_rows),
          .bad_row_count = job.bad_rows.size(),
          .workers = copy_array(arena, job.workers),
          .worker_count = job.workers.size(),
          .submitted_ms = job.submitted_ms,
          .committed_ms = job.committed_ms,
          .ended_ms = job.ended_ms,
          .commit_revision = job.commit_revision,
          .added = job.added,
          .changed = job.changed,
          .unchanged = job.unchanged,
          .last_failure = arena.text(job.last_failure),
          .has_commit_task = job.has_commit_task,
          .has_abort_task = job.has_abort_task,
          .committing = job.committing,
          .aborting = job.aborting};
}

muster_task_info to_c(Arena& arena, const wire::ClaimReply& claim) {
  static_assert(base::kCommitTask == MUSTER_COMMIT_TASK && base::kAbortTask == MUSTER_ABORT_TASK);
  return {.job = number(claim.of.job),
          .number = claim.of.task,
          .attempt = claim.of.attempt,
          .label = arena.text(claim.label),
          .prefix = arena.text(claim.prefix),
          .text = {arena.text(claim.text), claim.text.size()},
          .winners = claim.winners ? copy_array(arena, *claim.winners) : nullptr,
          .winner_count = claim.winners ? claim.winners->size() : 0};
}

muster_status status_of(base::Code code) {
  // Between the two ends, muster_status follows the order of base::Code.
  static_assert(static_cast<int>(base::Code::kNotFound) == MUSTER_NOT_FOUND);
  static_assert(static_cast<int>(base::Code::kUnsupported) == MUSTER_UNSUPPORTED);
  if (code == base::Code::kInternal || code > base::Code::kUnsupported) return MUSTER_INTERNAL;
  return static_cast<muster_status>(code);
}

char* Arena::text(std::string_view bytes) {
  char* const copy = array<char>(bytes.size() + 1);
  copy[bytes.copy(copy, bytes.size())] = '\0';
  return copy;
}

void OwnedResult::fill(const base::Error& error) {
  status = status_of(error.code);
  message = arena.text(error.message);
}

void OwnedResult::fill(const wire::GetReply& reply) {
  entry = copy_optional(arena, reply.entry);
  if (entry == nullptr) fill({base::Code::kNotFound, "there is no such key"});
}

void OwnedResult::fill(const wire::AddReply& reply) {
  number = reply.number;
  expires_in_ms = reply.expires_in_ms;
}

void OwnedResult::fill(const wire::TxnReply& reply) {
  succeeded = reply.succeeded;
  copy_all(*this, reply.results, steps);
}

void OwnedResult::fill(const wire::Page& reply) {
  cursor = static_cast<std::int64_t>(reply.cursor);
  if (reply.entries.empty()) return copy_all(*this, reply.children, children);
  copy_all(*this, reply.entries, entries);
}

void OwnedResult::fill(const wire::LeaderReply& reply) {
  leader = copy_optional(arena, reply.leader);
  if (leader == nullptr) fill({base::Code::kNotFound, "there is no leader"});
}

void OwnedResult::fill(const RunReply& reply) {
  succeeded = reply.due;
  run = copy_optional(arena, reply.last);
}

void OwnedResult::fill(const wire::LocksReply& reply) { copy_all(*this, reply.locks, locks); }
void OwnedResult::fill(const wire::StatusReply& reply) { agent = copy_one(arena, reply); }
void OwnedResult::fill(const wire::SessionsReply& reply) { copy_all(*this, reply.sessions, sessions); }
void OwnedResult::fill(const wire::AgentsReply& reply) { copy_all(*this, reply.agents, agents); }

void OwnedResult::fill(const base::JobSummary& info) { job = copy_one(arena, info); }

void OwnedResult::fill(const wire::JobsReply& reply) {
  count = reply.jobs.size();
  jobs = copy_array(arena, reply.jobs);
}

void OwnedResult::fill(const wire::JobReply& reply) {
  fill(reply.job);
  created = reply.created;
}

void OwnedResult::fill(const wire::ClaimReply& reply) { task = copy_one(arena, reply); }

OwnedEvent::OwnedEvent(const wire::Event& event) : muster_event{.revision = event.at.revision, .message = ""} {
  static_assert(static_cast<int>(base::EventType::kEnd) == MUSTER_EVENT_END);
  type = static_cast<muster_event_type>(event.type);
  if (event.type <= base::EventType::kSnapshot) entry = copy_one(arena, event.entry.value_or(wire::Entry{}));
  value_omitted = event.value_omitted.has_value();
  cause = event.cause ? arena.text(*event.cause) : "";
  by = copy_optional(arena, event.by);
  tenure = copy_optional(arena, event.tenure);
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
    : muster_event{.type = MUSTER_EVENT_LEADER, .revision = now.at.revision, .message = "", .cause = ""} {
  leader = copy_optional(arena, now.leader);
}

}  // namespace muster::client
