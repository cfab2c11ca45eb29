// Jobs and tasks as the C structs of muster_jobs.h.
#include <memory>

#include "libclient/src/results.h"

namespace muster::client {
namespace {

muster_worker job_part(Arena& arena, const wire::Worker& worker) {
  return {arena.text(worker.name), arena.text(worker.host), worker.pid};
}

muster_bad_row job_part(Arena& arena, const wire::BadRow& row) {
  return {arena.text(row.file), row.line, arena.text(row.reason)};
}

template <class C, class T>
const C* job_parts(Arena& arena, const std::vector<T>& values) {
  C* const first = arena.array<C>(values.size());
  C* next = first;
  for (const T& value : values) std::construct_at(next++, job_part(arena, value));
  return first;
}

muster_job job_of(Arena& arena, const wire::JobInfo& job) {
  static_assert(static_cast<int>(base::JobState::kCancelled) == MUSTER_JOB_CANCELLED);
  return {.id = static_cast<std::int64_t>(job.job),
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
          .submitter = job_part(arena, job.submitter),
          .tasks = job.tasks,
          .tasks_done = job.tasks_done,
          .tasks_running = job.tasks_running,
          .attempts = job.attempts,
          .staged = job.staged,
          .good = job.good,
          .bad = job.bad,
          .written = job.written,
          .deleted = job.deleted,
          .bad_rows = job_parts<muster_bad_row>(arena, job.bad_rows),
          .bad_row_count = job.bad_rows.size(),
          .workers = job_parts<muster_worker>(arena, job.workers),
          .worker_count = job.workers.size(),
          .submitted_ms = job.submitted_ms,
          .committed_ms = job.committed_ms,
          .ended_ms = job.ended_ms,
          .commit_revision = job.commit_revision};
}

}  // namespace

void OwnedResult::fill(const wire::JobInfo& info) {
  job = std::construct_at(arena.array<muster_job>(1), job_of(arena, info));
}

void OwnedResult::fill(const wire::JobReply& reply) {
  fill(reply.job);
  revision = reply.at.revision;
  created = reply.created;
}

void OwnedResult::fill(const wire::JobsReply& reply) {
  count = reply.jobs.size();
  auto* next = arena.array<muster_job>(count);
  jobs = next;
  for (const wire::JobInfo& info : reply.jobs) std::construct_at(next++, job_of(arena, info));
}

void OwnedResult::fill(const wire::ClaimReply& reply) {
  revision = reply.at.revision;
  task = std::construct_at(arena.array<muster_task_info>(1),
                           muster_task_info{.job = static_cast<std::int64_t>(reply.of.job),
                                            .number = reply.of.task,
                                            .attempt = reply.of.attempt,
                                            .label = arena.text(reply.label),
                                            .prefix = arena.text(reply.prefix),
                                            .text = {arena.text(reply.text), reply.text.size()}});
}

}  // namespace muster::client
