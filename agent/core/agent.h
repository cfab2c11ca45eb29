// The whole of an agent, less its I/O. It is stepped, reads no clock, and gives its effects as data.
//
// The driver's round is: `advance` to the present; hand over what has happened; start `next_call`, if there is one;
// then, for each connection in `take_touched`, act on its `traffic`; and sleep until `next_wake` at the latest.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "agent/core/connection.h"
#include "agent/core/model/store_calls.h"
#include "libclient/wire/admin_messages.h"

namespace muster::core {

/// What a connection needs of its socket.
struct Traffic {
  std::string_view output;  ///< Valid until the agent is next stepped. Once it is sent there may be more.
  bool wants_input = true;
  bool close = false;
};

struct Stats {
  wire::StatusReply status;
  std::size_t sessions = 0;  ///< With records, in the whole namespace, as are the next four.
  std::size_t locks_held = 0;
  std::size_t lock_waiters = 0;
  std::size_t jobs_active = 0;
  std::size_t tasks_running = 0;
  std::size_t watches = 0;
  Revision watch_lag = 0;
};

class Agent {
 public:
  Agent(Settings settings, Environment environment, Instant now);
  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;
  ~Agent();

  /// Sets the time, and does what is due.
  void advance(Instant now);
  Instant next_wake() const;

  ConnectionId accept(Peer peer);
  void receive(ConnectionId id, std::string_view bytes);
  void sent(ConnectionId id, std::size_t bytes);
  /// The socket is gone. If the client closed it, its session ends at once.
  void closed(ConnectionId id, bool by_client);
  std::vector<ConnectionId> take_touched();
  Traffic traffic(ConnectionId id);

  /// The call to give the store now, if any. It lives until `answered`.
  const Call* next_call();
  void answered(Answer answer);
  void notified();

  void set_rules(std::vector<Rule> rules);

  /// Voids all history and evicts every session, as after a restore, and then calls `done`.
  void declare_restored(std::function<void()> done);

  /// Takes no more requests, commits what is pending, and leaves the clients' sessions for a successor.
  void shut_down();
  /// Whether it has said goodbye to its clients.
  bool stopping() const;
  /// Whether shutting down has nothing left for the store.
  bool finished() const;
  /// Whether the store has said that the settings can never work. The status says why.
  bool failed() const;

  wire::StatusReply status() const;
  Stats stats() const;
  const Replica& replica() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace muster::core
