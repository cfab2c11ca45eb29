// The agent's side of its one database connection: what to ask next, and what each answer means.
#pragma once

#include <functional>
#include <limits>
#include <optional>

#include "agent/core/history.h"
#include "agent/core/janitor.h"
#include "agent/core/pipeline.h"

namespace muster::core {

/// With no heartbeat for this long, an agent stops saying that it is in touch, so a job need not wait for it.
inline constexpr Duration kStaleAfter = 5s;
/// What a stopping agent reports as applied, so that no job waits for it.
inline constexpr Revision kRetired = std::numeric_limits<Revision>::max();

/// Keeps the replica following the log, the heartbeat going and the pipeline moving, in that order of priority.
class Link {
 public:
  struct Listener {
    std::function<void()> touch_changed;
    /// The database has lost writes that this agent saw. The replica is about to be replaced.
    std::function<void()> rewound;
    /// The heartbeat interval that the local sessions need.
    std::function<Duration()> interval;
  };

  Link(Context& context, Pipeline& pipeline, History& history, Janitor& janitor, Listener listener);

  /// The call to make now, if there is one and none is in flight. It lives until its answer.
  const Call* next_call();
  /// When `next_call` may have one, if nothing else happens first.
  Instant next_due() const;
  void answered(Answer answer);
  void notified() { notified_ = true; }

  /// When the latest heartbeat was sent that has committed, with the log applied as far as it then went. No session
  /// that the replica gives to this agent can be reaped sooner than its timeout after that.
  std::optional<Instant> renewed() const { return renewed_; }
  bool in_touch() const { return in_touch_; }
  const std::string& problem() const { return problem_; }
  bool fatal() const { return fatal_; }
  RegistryId registry() const { return registry_; }
  std::int64_t database_ms() const { return database_ms_ + to_ms(context_.now - database_ms_at_); }

  /// Sends a heartbeat before anything else, which tells others how far this agent is.
  void beat_now() { beat_sent_.reset(); }
  /// The same, and has it bring every agent's row.
  void refresh_roster() { roster_wanted_ = true; }
  struct Roster {
    std::vector<AgentRow> agents;
    Revision head = 0;
    std::int64_t now_ms = 0;
    Instant asked;
  };
  const Roster& roster() const { return roster_; }

  /// The agent serves nobody any more, and says so with a heartbeat.
  void retire();
  bool retired() const { return retired_; }

  /// Voids history, and evicts every session, unless that has been done since `seen`. Revisions go on above `seen`.
  void mark_rewind(Revision seen, std::function<void()> done);

 private:
  enum class Purpose { kFollow, kBatch, kHistory };
  /// A replica in the making.
  struct Load {
    Records records;
    std::optional<Scan> scan = Scan{};  ///< Empty once the checkpoint is read, and the log is being replayed.
    Position position;
    std::vector<Position> checkpoints;  ///< The positions of the pages that the replay has yet to pass through.
  };
  struct Beat {
    Instant sent;
    Revision head = 0;
  };
  using What = decltype(Call::what);

  std::optional<What> choose();
  std::optional<What> choose_work();
  Heartbeat begin_heartbeat();
  Instant beat_due() const;
  Instant poll_due() const;
  Position received() const;

  void failed(const Failure& failure);
  void joined(const Joined& result);
  void note(const LogPage& page);
  void was_read(const Read& read, LogPage page);
  void scanned(const RecordPage& page);
  void heard(const Heartbeat& heartbeat, HeartbeatResult result);
  void appended(const Append& append, AppendResult result);
  void replay(const LogPage& tail);
  bool continues(Position after, const LogPage& tail);
  void absorb(std::vector<Event> events);
  void follow(Position after, LogPage tail);
  void rewind();
  void rejoin();
  void confirm_beat();
  void set_problem(std::string problem);

  Context& context_;
  Pipeline& pipeline_;
  History& history_;
  Janitor& janitor_;
  Listener listener_;

  std::optional<Call> call_;
  Purpose purpose_ = Purpose::kFollow;
  Position asked_after_;

  std::int64_t epoch_ = 0;
  bool joined_ = false;
  Instant join_due_;
  Duration join_backoff_{};
  RegistryId registry_{};
  std::string problem_;
  bool in_touch_ = false;
  bool fatal_ = false;

  bool reload_ = true;
  std::optional<Load> load_;
  /// The highest revision seen before a rewind whose marker is still to be written.
  std::optional<Revision> lost_;
  /// The start of a transaction whose end is on the next page.
  std::vector<Event> partial_;
  bool behind_ = false;

  std::int64_t beat_ = 0;
  std::optional<Instant> beat_sent_;
  Instant call_sent_;
  std::optional<Beat> unconfirmed_;
  std::optional<Instant> renewed_;
  Timer staleness_{context_.timers};
  bool retiring_ = false;
  bool retired_ = false;
  bool roster_wanted_ = false;
  Roster roster_;
  std::int64_t database_ms_ = 0;
  Instant database_ms_at_;

  Instant batch_due_;
  Duration busy_backoff_{};

  bool notified_ = false;
  bool notifications_arrive_ = false;
  bool listening_ = false;
  Instant interested_at_;
  Instant read_at_;
  Instant active_at_;
};

}  // namespace muster::core
