#include "agent/monitor/metrics.h"

#include <prometheus/gauge.h>
#include <prometheus/text_serializer.h>
#include <uv.h>

namespace muster::monitor {
namespace {

prometheus::Counter& add_counter(prometheus::Registry& registry, const char* name, const char* help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry).Add({});
}

prometheus::Histogram& add_histogram(prometheus::Registry& registry, const char* name, const char* help,
                                     const prometheus::Histogram::BucketBoundaries& buckets) {
  return prometheus::BuildHistogram().Name(name).Help(help).Register(registry).Add({}, buckets);
}

std::size_t resident_bytes() {
  std::size_t bytes = 0;
  uv_resident_set_memory(&bytes);
  return bytes;
}

}  // namespace

Metrics::Metrics(const core::Settings& settings)
    : settings_(settings),
      commit_seconds_(add_histogram(registry_, "muster_commit_duration_seconds",
                                    "The round trip of each batch that this agent committed.",
                                    {.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10})),
      batch_changes_(add_histogram(registry_, "muster_batch_changes", "The changes in each batch that it committed.",
                                   {1, 4, 16, 64, 256, 1024, 4096, 16384})),
      conflicts_(add_counter(registry_, "muster_commit_conflicts_total",
                             "Batches planned again because another agent changed what they had read.")),
      busy_(add_counter(registry_, "muster_commit_busy_total", "Batches put off because another agent was writing.")),
      failures_(add_counter(registry_, "muster_database_failures_total",
                            "Calls and connections to the database that failed or timed out.")),
      connections_(add_counter(registry_, "muster_database_connections_total",
                               "Connections to the database that it has opened or tried to open.")),
      writes_(add_counter(registry_, "muster_database_write_transactions_total",
                          "Transactions that it has begun in order to write.")) {}

void Metrics::observe(const core::Call& call, const core::Answer& answer, base::Duration took) {
  if (std::holds_alternative<core::Join>(call.what)) connections_.Increment();
  if (core::can_write(call.what)) writes_.Increment();
  if (std::holds_alternative<core::Failure>(answer)) return failures_.Increment();
  const auto* append = std::get_if<core::Append>(&call.what);
  if (append == nullptr) return;
  const core::Outcome outcome = std::get<core::AppendResult>(answer).outcome;
  if (outcome == core::Outcome::kConflict) conflicts_.Increment();
  if (outcome == core::Outcome::kBusy) busy_.Increment();
  if (outcome != core::Outcome::kCommitted) return;
  commit_seconds_.Observe(std::chrono::duration<double>(took).count());
  batch_changes_.Observe(static_cast<double>(append->spooled + append->changes.size()));
}

std::string Metrics::text(const core::Stats& stats) const {
  prometheus::Registry now;
  const auto gauge = [&now](const char* name, const char* help, auto value, const prometheus::Labels& labels = {}) {
    prometheus::BuildGauge().Name(name).Help(help).Register(now).Add(labels).Set(static_cast<double>(value));
  };
  const core::Status& status = stats.status;
  // The label is not `namespace`, since Prometheus sets that to the pod's Kubernetes namespace.
  gauge("muster_info", "The agent's version and namespace.", 1,
        {{"version", MUSTER_VERSION_TEXT}, {"muster_namespace", settings_.namespace_name}});
  gauge("muster_ready", "1 if the agent can serve writes.", status.ready());
  for (const std::string& risk : status.accepted_risks) {
    gauge("muster_accepted_risk", "1 for each risk that the database has and --accept-risk accepts.", 1,
          {{"risk", risk}});
  }
  gauge("muster_heartbeat_age_seconds", "Since the last heartbeat that committed was sent; 0 before the first.",
        static_cast<double>(status.heartbeat_age_ms) / 1000);
  gauge("muster_revision", "The revision that this agent has reached.", status.revision);
  gauge("muster_clients", "Clients connected to this agent.", status.clients);
  gauge("muster_watches", "Watches on this agent.", stats.watches);
  gauge("muster_watch_lag_revisions", "How far its slowest watch is behind.", stats.watch_lag);
  gauge("muster_keys", "Keys in the namespace.", status.keys);
  gauge("muster_max_keys", "The limit on keys.", settings_.max_keys);
  gauge("muster_stored_bytes", "Bytes of keys, locks and jobs in the namespace.", status.bytes);
  gauge("muster_max_stored_bytes", "The limit on bytes.", settings_.max_bytes);
  gauge("muster_log_bytes", "The space that the namespace's log takes in the database.", status.log_bytes);
  gauge("muster_max_log_bytes", "The limit on that space.", settings_.max_log_bytes);
  gauge("muster_memory_used_bytes", "The memory that the namespace takes in each agent.", status.memory_used_bytes);
  gauge("muster_memory_capacity_bytes", "The limit on that memory, from the live agent that has the least.",
        status.memory_capacity_bytes);
  gauge("muster_memory_resident_bytes", "All the memory that this agent uses.", resident_bytes());
  gauge("muster_memory_limit_bytes", "All the memory that this agent may use.", settings_.memory_bytes);
  gauge("muster_grants_resume_in_seconds", "How much longer no lock is granted, after a failover.",
        static_cast<double>(status.grants_resume_in_ms) / 1000);
  gauge("muster_sessions", "Sessions in the namespace that own something.", stats.sessions);
  gauge("muster_locks_held", "Locks held in the namespace.", stats.locks_held);
  gauge("muster_lock_waiters", "Waiters for locks in the namespace.", stats.lock_waiters);
  gauge("muster_lock_longest_hold_seconds", "The longest that a present holder has had its lock, elections aside.",
        static_cast<double>(stats.longest_hold_ms) / 1000);
  gauge("muster_lock_longest_wait_seconds", "The longest that a present waiter has waited, elections aside.",
        static_cast<double>(stats.longest_wait_ms) / 1000);
  gauge("muster_silent_agents", "Agents whose heartbeats have stopped. Only the agent that leads counts them.",
        stats.silent_agents);
  auto& ends = prometheus::BuildCounter()
                   .Name("muster_sessions_ended_total")
                   .Help("Sessions in the namespace that owned something and have ended.")
                   .Register(now);
  for (const auto& [cause, count] : stats.sessions_ended)
    ends.Add({{"cause", cause}}).Increment(static_cast<double>(count));
  gauge("muster_jobs_active", "Jobs in the namespace that have not ended.", stats.jobs_active);
  gauge("muster_tasks_running", "Tasks of those jobs that a worker has.", stats.tasks_running);

  const prometheus::TextSerializer text;
  const prometheus::Serializer& serializer = text;
  return serializer.Serialize(now.Collect()) + serializer.Serialize(registry_.Collect());
}

}  // namespace muster::monitor
