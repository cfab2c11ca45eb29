// A client's lock handles.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "libclient/src/session/calls.h"
#include "libclient/src/session/identity.h"
#include "libclient/src/session/lease.h"
#include "libclient/wire/lock_messages.h"

namespace muster::client {

enum class LockId : std::int64_t {};

/// Promises that a handle holds its lock only under a valid lease, that a failed attempt leaves no place in the queue,
/// and that a lost lock is kept from others until its holder has stopped or has had its time to.
class Locks {
 public:
  /// `on_all_stopped` is called when the last lost lock has been let go.
  Locks(Timers& timers, Calls& calls, Identity& identity, const Lease& lease, std::function<void()> on_all_stopped)
      : timers_(timers),
        calls_(calls),
        identity_(identity),
        lease_(lease),
        on_all_stopped_(std::move(on_all_stopped)) {}

  /// `request` has the key, value, limit and mode, and has passed check().
  LockId open(wire::Lock request, std::function<void()> on_lost);
  void close(LockId id);

  /// Waits its turn until `wait_until`. The agent has until the later of that and `deadline` to answer.
  void acquire(LockId id, Time wait_until, Time deadline, Done<wire::LockReply> done);
  void cancel(LockId id);
  void release(LockId id, Time deadline, const Done<base::Position>& done);

  /// 0 unless it is safe to act on the lock now.
  base::Revision token(LockId id) const;
  /// Until when nobody else can be granted it. The clock's zero if the handle has no lock.
  Time deadline(LockId id) const;

  // For the session:

  /// The attempts that must keep their place in a resume.
  std::vector<base::LockHandle> handles() const;
  /// Whether each grant is among the handles that the agent lists.
  bool all_granted_in(const std::vector<base::LockHandle>& queued) const;
  /// Releases the handles that the agent lists and the client does not know.
  void release_strays(const std::vector<base::LockHandle>& queued);
  /// Hands over the grants that came while the lease was not valid.
  void lease_renewed();
  /// Tells holders and waiters, which get `error`, that the lease or the session is over. Without `unsent_too`, it
  /// spares the attempts that have not reached an agent.
  void lose_all(const base::Error& error, bool unsent_too);
  /// Whether the holder of a lost lock may still be acting on it.
  bool any_stopping() const { return stopping_count_ != 0; }
  bool any_held() const;
  /// For the end of the session.
  void close_all();

 private:
  enum class State {
    kIdle,
    kWaiting,
    kGranted,  ///< By the agent, but not yet under a valid lease.
    kHeld,
    kLost,  ///< And not yet released.
  };

  struct Lock {
    explicit Lock(Timers& timers) : timer(timers) {}

    wire::Lock request;  ///< Its handle is set while the attempt may have a place in the queue.
    std::function<void()> on_lost;
    State state = State::kIdle;
    std::int64_t count = 0;
    wire::LockReply grant;
    std::string loss;  ///< Why it was lost.
    Done<wire::LockReply> done;
    CallId call = 0;
    Time deadline;  ///< To be granted by, or once lost, to have stopped by.
    Timer timer;
  };

  void on_lock_reply(LockId id, const base::Result<wire::LockReply>& reply);
  void deliver_grant(Lock& lock);
  void fail_wait(Lock& lock, const base::Error& error);
  void lose(LockId id, Lock& lock);
  void release_lost(Lock& lock);
  void unlock(Lock& lock, Time deadline = kNever, Done<base::Position> done = kIgnore);
  void unlock(base::LockHandle handle, Time deadline = kNever, Done<base::Position> done = kIgnore);

  Timers& timers_;
  Calls& calls_;
  Identity& identity_;
  const Lease& lease_;
  std::function<void()> on_all_stopped_;
  std::map<LockId, Lock> locks_;
  std::vector<LockId> granted_;  ///< Holds every lock in kGranted.
  std::int64_t last_number_ = 0;
  std::size_t stopping_count_ = 0;
};

}  // namespace muster::client
