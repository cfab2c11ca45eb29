// Every job and its progress, worked out from the records.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include <functional>
#include <map>
#include <optional>
#include <ranges>

#include "agent/core/context.h"
#include "agent/core/jobs/job_layout.h"

namespace muster::core {

inline constexpr Duration kEndedJobLifetime = 72h;

/// How a worker knows its claim.
using ClaimName = std::pair<SessionId, base::LockHandle>;

struct Task {
  std::string_view text;
  Record source;  ///< What `text` views.
  /// As its latest note has it, but with no claim that has gone with its session.
  StoredTask stored;
  Record note;
  Volume staged;
  Instant retry_at;

  ClaimName claim() const { return {stored.session, stored.handle}; }
};

/// All that is known of a job's tasks until it ends.
struct Progress {
  std::vector<Task> tasks;  ///< The pending task, and then the loading tasks.
  absl::btree_set<std::int64_t> ready;
  absl::btree_set<std::pair<Instant, std::int64_t>> backing_off;
  absl::btree_set<std::int64_t> exhausted;
  absl::btree_set<std::int64_t> with_bad_rows;
  std::int64_t running = 0;
  std::int64_t done = 0;  ///< Loading tasks only, as is `staged`.
  std::int64_t attempts = 0;
  std::int64_t good = 0;
  std::int64_t bad = 0;
  Volume staged;  ///< By attempts that are running or done.
  std::int64_t notes = 0;
};

struct Job : Progress {
  explicit Job(Timers& timers) : retry(timers) {}

  Record record;
  StoredJob stored;
  /// When it times out, or once it has ended, when it is forgotten. Set on first sight, so that no clock's jump moves
  /// it.
  Instant deadline;
  Timer retry;

  JobId id() const { return stored.info.job; }
  JobState state() const { return stored.info.state; }
  bool active() const { return state() <= JobState::kLoading; }
  bool ended() const { return state() >= JobState::kFinished; }
  bool loaded() const { return state() == JobState::kLoading && done == stored.info.tasks; }
  /// Whether tasks were tried again so often that most notes are outdated.
  bool cluttered() const { return notes > 2 * std::ssize(tasks) + 4; }

  /// The task, if this is its latest attempt.
  const Task* find(const base::Attempt& of) const;

  /// What is stored, with the present counts and times. `in_full` adds the workers and the bad rows.
  wire::JobInfo describe(bool in_full) const;
  std::vector<wire::BadRow> first_bad_rows() const;
  bool allows(const Access& access, const Peer& peer, Right right) const;
};

class JobTable final : public Observer {
 public:
  /// `database_ms` tells the time that records are stamped by.
  JobTable(Context& context, std::function<std::int64_t()> database_ms)
      : context_(context), database_ms_(std::move(database_ms)) {}

  /// `changed` runs after each transaction that touched the job, and when one of its tasks may be tried again.
  void listen(std::function<void(JobId)> changed) { listeners_.push_back(std::move(changed)); }

  /// `released` runs when a claim stops standing, but not if a reload shows that.
  void listen_to_claims(std::function<void(ClaimName, const Job&)> released) { released_ = std::move(released); }

  const Job* find(JobId job) const;
  /// By id if one is given, or else the label's latest.
  const Job* find(JobId job, std::string_view label) const;
  const std::map<JobId, Job>& all() const { return jobs_; }

  struct Counts {
    std::size_t active = 0;
    std::size_t kept = 0;  ///< Ended jobs too.
  };
  Counts counts(const std::string& type) const;

  /// By type, and then by when they were submitted.
  using Active = absl::btree_set<std::tuple<std::string, std::int64_t, JobId>>;
  const Active& active() const { return active_; }
  /// Those of them that have a task ready.
  const Active& offering() const { return offering_; }

  struct Standing {
    ClaimName name;
    JobId job{};
    std::int64_t task = 0;

    auto operator<=>(const Standing&) const = default;
  };
  /// The session's claims that stand, or those with one handle.
  std::ranges::subrange<absl::btree_set<Standing>::const_iterator> claims_of(
      SessionId session, std::optional<base::LockHandle> handle = {}) const;

  void applied(const Event& event, const Record& previous) override;
  void settled() override;
  void reloaded() override;

 private:
  void take(const Record& record, const Record& previous, bool present);
  void take_job(const Record& record, const Record& previous, bool present);
  void take_plan(Job& job);
  void take_note(Job& job, const Record& note);
  void release_claims(Job& job, SessionId session);
  static void add_task(Job& job, std::string_view text, const Record& source);
  template <class Change>
  void change_task(Job& job, std::int64_t index, Change change);
  static void tally(Job& job, const Task& task, std::int64_t sign);
  void await_retry(Job& job);
  Instant when(std::int64_t since_ms, std::int64_t wait_ms) const;

  Context& context_;
  std::function<std::int64_t()> database_ms_;
  std::vector<std::function<void(JobId)>> listeners_;
  std::map<JobId, Job> jobs_;
  std::function<void(ClaimName, const Job&)> released_;
  absl::btree_map<std::string, std::size_t> kept_by_type_;
  Active active_;
  Active offering_;
  absl::btree_set<Standing> claims_;
  absl::btree_set<JobId> changed_;
};

}  // namespace muster::core
