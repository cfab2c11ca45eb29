#include "libclient/src/session/jobs.h"

namespace muster::client {
namespace {

/// A request cannot be taken back, so this is how long an agent keeps one of a closed subscription.
constexpr Duration kLongestJobPoll = std::chrono::seconds(30);

std::vector<Milestone> milestones(std::optional<base::JobState> known, base::JobState state) {
  if (state == base::JobState::kCancelled) return {Milestone::kAborted};
  std::vector<Milestone> passed;
  if (state >= base::JobState::kCommitted && known < base::JobState::kCommitted) {
    passed.push_back(Milestone::kCommitted);
  }
  if (state == base::JobState::kFinished) passed.push_back(Milestone::kVisible);
  return passed;
}

}  // namespace

/// Submitting and cancelling are idempotent, so a lost reply leads to another try. `in_doubt` says that an earlier try
/// may have taken effect, in which case a failure to get through is an unknown outcome.
template <class Request>
void Jobs::send_idempotent(const Request& request, Time deadline, bool in_doubt, Done<wire::JobReply> done) {
  calls_.send(
      request, {.deadline = deadline, .repeat = Repeat::kAtMostOnce},
      [this, request, deadline, in_doubt, done = std::move(done)](const base::Result<wire::JobReply>& reply) {
        if (reply) return done(reply);
        const base::Error& error = reply.error();
        if (error.code == base::Code::kUnknownOutcome && timers_.now() < deadline && !closed_) {
          return send_idempotent(request, deadline, /*in_doubt=*/true, done);
        }
        const bool unanswered = is_transient(error) || error.code == base::Code::kCancelled;
        if (!in_doubt || !unanswered) return done(reply);
        done(base::Error{base::Code::kUnknownOutcome, error.message + "; it is safe to send the request again"});
      });
}

void Jobs::submit(const wire::SubmitJob& request, Time deadline, Done<wire::JobReply> done) {
  send_idempotent(request, deadline, /*in_doubt=*/false, std::move(done));
}

void Jobs::cancel(const wire::CancelJob& request, Time deadline, Done<wire::JobReply> done) {
  send_idempotent(request, deadline, /*in_doubt=*/false, std::move(done));
}

SubscriptionId Jobs::subscribe(wire::ShowJob request, Time deadline, Listener listener, Done<wire::JobReply> done) {
  const SubscriptionId id{++last_number_};
  Subscription& subscription = subscriptions_.try_emplace(id, timers_).first->second;
  subscription.request = std::move(request);
  subscription.listener = std::move(listener);
  subscription.done = std::move(done);
  ask(id, {.deadline = deadline});
  return id;
}

void Jobs::ask(SubscriptionId id, const Policy& policy) {
  Subscription& subscription = subscriptions_.at(id);
  subscription.call = calls_.send(subscription.request, policy, [this, id](const auto& reply) { answered(id, reply); });
}

void Jobs::ask_for_change(SubscriptionId id) { ask(id, {.wait_until = timers_.now() + kLongestJobPoll}); }

void Jobs::answered(SubscriptionId id, const base::Result<wire::JobReply>& reply) {
  Subscription& subscription = subscriptions_.at(id);
  if (!reply && !subscription.done && is_transient(reply.error())) {
    return subscription.timer.set(timers_.now() + kRetryDelay, [this, id] { ask_for_change(id); });
  }
  // Copies, since any callback may unsubscribe.
  const Done<wire::JobReply> done = std::exchange(subscription.done, {});
  const Listener listener = subscription.listener;
  const std::optional<base::JobState> known = subscription.request.after;
  if (!reply) {
    unsubscribe(id);
    return done ? done(reply) : listener.on_error(reply.error());
  }

  const base::JobSummary& job = reply->job;
  // The label may go on to name another job.
  subscription.request = {.job = job.job, .after = std::max(known, std::optional(job.state))};
  if (done) done(reply);
  for (const Milestone milestone : milestones(known, job.state)) {
    if (subscriptions_.contains(id)) listener.on_milestone(milestone, job);
  }
  if (job.state >= base::JobState::kFinished) unsubscribe(id);
  if (subscriptions_.contains(id)) ask_for_change(id);
}

void Jobs::unsubscribe(SubscriptionId id) {
  auto node = subscriptions_.extract(id);
  if (node.empty()) return;
  calls_.drop(node.mapped().call);
  if (node.mapped().done) node.mapped().done(base::Error{base::Code::kCancelled, "the subscription was closed"});
}

void Jobs::close_all() {
  closed_ = true;
  while (!subscriptions_.empty()) unsubscribe(subscriptions_.begin()->first);
}

}  // namespace muster::client
