// The ephemeral keys that a client has, or waits to have.
#pragma once

#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "libclient/src/logic/context.h"
#include "libclient/src/logic/watches.h"

namespace muster::client {

/// Promises that a new session gets each key back with the last value that the client put, unless the client deleted
/// it, and that a key which another session has is taken as soon as it is free. Requests have passed check().
class Registrations {
 public:
  Registrations(Context& context, Watches& watches, bool restore)
      : context_(context), watches_(watches), restore_(restore) {}

  // Each of these sends a write, and notes what it does to the client's ephemeral keys.
  void write(wire::Put request, Time deadline, Done<base::Position> done);
  void write(wire::Delete request, Time deadline, Done<wire::DeleteReply> done);
  void write(wire::Txn request, Time deadline, Done<wire::TxnReply> done);

  /// Puts an ephemeral key, waiting until `deadline` for another session to give it up.
  void claim(const std::string& key, std::string value, Time deadline, Done<base::Position> done);
  /// Ends a claim, forgets the key, and deletes it if it is this session's.
  void withdraw(const std::string& key, Time deadline, Done<wire::Empty> done);

  // For the session:

  void session_lost();
  void restore();
  void close_all();

 private:
  struct Claim {
    std::string value;
    Time deadline;
    Done<base::Position> done;
    base::Error obstacle;  ///< What to report at the deadline.
    Timers::Id expiry;
  };

  struct Key {
    std::optional<std::string> value;  ///< The last that was put.
    bool placed = false;               ///< In the present session.
    std::optional<Claim> claim;
    CallId put = 0;
    base::WatchId watch{};  ///< On the key, while another has it.
    Timers::Id retry;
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

  void place(const std::string& name, std::string value);
  void pursue(const std::string& name);
  void attempt(const std::string& name, Key& key);
  void attempted(const std::string& name, const base::Result<base::Position>& reply);
  void await_vacancy(const std::string& name, Key& key);
  void retry_later(const std::string& name);
  void stop_pursuit(Key& key);
  void settle(const std::string& name, const base::Result<base::Position>& outcome);

  Context& context_;
  Watches& watches_;
  bool restore_;
  std::map<std::string, Key> keys_;
  std::list<Write> writes_;  ///< Those that await an answer.
};

}  // namespace muster::client
