// A client's side of the jobs that it submits, cancels and follows.
#pragma once

#include <functional>
#include <map>

#include "libclient/src/session/calls.h"
#include "libclient/wire/job_messages.h"

namespace muster::client {

enum class SubscriptionId : std::int64_t {};

enum class Milestone { kCommitted, kVisible, kAborted };

/// Promises that a subscriber hears of each milestone once and in order, whenever it subscribed and whatever became of
/// the connection.
class Jobs {
 public:
  struct Listener {
    std::function<void(Milestone, const base::JobSummary&)> on_milestone;
    std::function<void(const base::Error&)> on_error;
  };

  Jobs(Timers& timers, Calls& calls) : timers_(timers), calls_(calls) {}

  // These are sent again after a lost reply. The outcome is unknown only if it still is at the deadline.
  void submit(const wire::SubmitJob& request, Time deadline, Done<wire::JobReply> done);
  void cancel(const wire::CancelJob& request, Time deadline, Done<wire::JobReply> done);

  /// `done` gets the job as it is now. If it gets an error, the listener hears nothing.
  SubscriptionId subscribe(wire::ShowJob request, Time deadline, Listener listener, Done<wire::JobReply> done);
  void unsubscribe(SubscriptionId id);

  void close_all();

 private:
  struct Subscription {
    explicit Subscription(Timers& timers) : timer(timers) {}

    wire::ShowJob request;  ///< `after` is the last state that the listener knows.
    Listener listener;
    Done<wire::JobReply> done;
    CallId call = 0;
    Timer timer;
  };

  template <class Request>
  void send_idempotent(const Request& request, Time deadline, bool in_doubt, Done<wire::JobReply> done);
  void ask(SubscriptionId id, const Policy& policy);
  void ask_for_change(SubscriptionId id);
  void answered(SubscriptionId id, const base::Result<wire::JobReply>& reply);

  Timers& timers_;
  Calls& calls_;
  std::map<SubscriptionId, Subscription> subscriptions_;
  std::int64_t last_number_ = 0;
  bool closed_ = false;
};

}  // namespace muster::client
