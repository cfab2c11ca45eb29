// The ephemeral keys that a client has, or waits to have.
#pragma once

#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "libclient/src/session/calls.h"
#include "libclient/src/session/identity.h"
#include "libclient/src/session/watches.h"

namespace muster::client {

/// Promises that a new session gets each key back with the last value that the client put, unless the client deleted
/// it, and that a key which another session has is taken as soon as it is free. Requests have passed check().
class Registrations {
 public:
  Registrations(Timers& timers, Calls& calls, Identity& identity, Watches& watches, bool restore)
      : timers_(timers), calls_(calls), identity_(identity), watches_(watches), restore_(restore) {}

  // Each of these sends a write, and notes what it does to the client's ephemeral keys.
  void write(wire::Put request, Time deadline, Done<base::Position> done);
  void write(wire::Add request, Time deadline, Done<wire::AddReply> done);
  void write(wire::Delete request, Time deadline, Done<wire::DeleteReply> done);
  void write(wire::Txn request, Time deadline, Done<wire::TxnReply> done);

  /// Puts an ephemeral key, waiting until `deadline` for another session to give it up.
  void register_key(const std::string& key, std::string value, Time deadline, Done<base::Position> done);
  /// Cancels a register_key that waits, forgets the key, and deletes it if it is this session's.
  void deregister(const std::string& key, Time deadline, Done<wire::Empty> done);

  // For the session:

  void session_lost();
  void restore();
  void close_all();

 private:
  /// A call of register_key that has not been answered.
  struct Waiter {
    std::string value;
    Time deadline;
    Done<base::Position> done;
    base::Error obstacle;  ///< What to report at the deadline.
  };

  struct Key {
    explicit Key(Timers& timers) : waiter_expiry(timers), retry(timers) {}

    std::optional<std::string> value;  ///< The last that was put.
    bool present = false;              ///< In the present session.
    std::optional<Waiter> waiter;
    Timer waiter_expiry;
    CallId put = 0;
    base::WatchId watch{};  ///< On the key, while another has it.
    Timer retry;
  };

  /// The ephemeral puts and the deletes of one write, by branch.
  struct Write {
    std::vector<base::Step> then_steps;
    std::vector<base::Step> else_steps;
  };

  template <class Request>
  void track(Request request, Write write, Time deadline, Done<typename Request::Reply> done);
  void apply(const std::vector<base::Step>& steps);
  std::vector<std::string> covered_by(const base::Step& step) const;
  bool being_written(const std::string& name) const;

  void record_put(const std::string& name, std::string value);
  void ensure_registered(const std::string& name);
  void send_put(const std::string& name, Key& key);
  void on_put_reply(const std::string& name, const base::Result<base::Position>& reply);
  void wait_until_free(const std::string& name, Key& key);
  void retry_later(const std::string& name);
  void cancel_attempt(Key& key);
  void answer_waiter(const std::string& name, const base::Result<base::Position>& outcome);

  Timers& timers_;
  Calls& calls_;
  Identity& identity_;
  Watches& watches_;
  bool restore_;
  std::map<std::string, Key> keys_;
  std::list<Write> writes_;  ///< Those that await an answer.
};

}  // namespace muster::client
