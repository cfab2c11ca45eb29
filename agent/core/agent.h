// The core of an agent: every rule, with no I/O, no clock and no protocol.
//
// A driver steps it. In each round the driver calls `advance`, hands over what has happened, starts `next_call` if
// there is one, and then sleeps until `next_wake` at the latest. Front ends call the services, and get answers by
// callback.
#pragma once

#include <memory>
#include <vector>

#include "agent/core/admin/admin.h"
#include "agent/core/admin/session_ends.h"

namespace muster::core {

class Claims;
class Elections;
class Jobs;
class Keys;
class Listings;
class Locks;
class Nodes;
class SessionHandshake;
class TaskResults;
class Watches;

/// What a front end uses.
struct Services {
  const Settings& settings;
  const Environment& environment;
  Timers& timers;
  const DatabaseStatus& database;
  Clients& clients;
  SessionHandshake& handshake;
  Sessions& sessions;
  Keys& keys;
  Listings& listings;
  Locks& locks;
  Elections& elections;
  Watches& watches;
  Jobs& jobs;
  Claims& claims;
  TaskResults& task_results;
  Nodes& nodes;
  Admin& admin;
  /// The agent is stopping, and every client should be dismissed.
  const Signal<>& stopping;
};

struct Stats {
  Status status;
  // These count the whole namespace.
  std::size_t sessions = 0;
  std::size_t locks_held = 0;
  std::size_t lock_waiters = 0;
  std::size_t jobs_active = 0;
  std::size_t tasks_running = 0;
  std::size_t silent_agents = 0;
  SessionEnds::Counts sessions_ended;
  // These leave out elections, where a leader holds and a stand-by waits for as long as all is well.
  std::int64_t longest_hold_ms = 0;
  std::int64_t longest_wait_ms = 0;

  std::size_t watches = 0;
  Revision watch_lag = 0;
};

class Agent {
 public:
  Agent(Settings settings, Environment environment, Instant now);
  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;
  ~Agent();

  const Services& services();

  /// Sets the time, and does what is due.
  void advance(Instant now);
  Instant next_wake() const;

  /// The call to give the store now, if any. It lives until `answered`.
  const Call* next_call();
  void answered(Answer answer);
  /// The store has heard that another agent may have committed.
  void notified();

  void set_rules(std::vector<Rule> rules);
  /// Voids all history and evicts every session, as is needed after a restore, and then calls `done`.
  void declare_restored(std::function<void()> done);

  /// Begins to stop. The agent first serves the clients that are stopping too, unless this is called a second time.
  /// Then it dismisses all clients, commits what is pending, and leaves their sessions for a successor.
  void shut_down();
  /// Whether it has dismissed its clients.
  bool stopping() const;
  /// Whether it has nothing left to ask of the store.
  bool finished() const;
  /// Whether the store has said that the settings can never work. The status says why.
  bool failed() const;

  const Settings& settings() const;
  Status status() const;
  Stats stats() const;
  const Replica& replica() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace muster::core
