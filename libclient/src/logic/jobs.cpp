#include "libclient/src/logic/jobs.h"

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

template <class Request>
void Jobs::insist(const Request& request, Time deadline, bool in_doubt, Done<wire::JobReply> done) {
  context_.calls.send(
      request, {.deadline = deadline, .repeat = Repeat::kAtMostOnce},
      [this, request, deadline, in_doubt, done = std::move(done)](const base::Result<wire::JobReply>& reply) {
        if (reply) return done(reply);
        const base::Error& error = reply.error();
        if (error.code == base::Code::kUnknownOutcome && context_.now() < deadline && !closed_) {
          return insist(request, deadline, /*in_doubt=*/true, done);
        }
        const bool unanswered = is_passing(error) || error.code == base::Code::kCancelled;
        if (!in_doubt || !unanswered) return done(reply);
        done(base::Error{base::Code::kUnknownOutcome, error.message + "; it is safe to send the request again"});
      });
}

void Jobs::submit(const wire::SubmitJob& request, Time deadline, Done<wire::JobReply> done) {
  insist(request, deadline, /*in_doubt=*/false, std::move(done));
}

void Jobs::cancel(const wire::CancelJob& request, Time deadline, Done<wire::JobReply> done) {
  insist(request, deadline, /*in_doubt=*/false, std::move(done));
}

SubscriptionId Jobs::subscribe(wire::ShowJob request, Time deadline, Listener listener, Done<wire::JobReply> done) {
  const SubscriptionId id{++last_number_};
  subscriptions_.emplace(id, Subscription{std::move(request), std::move(listener), std::move(done)});
  ask(id, {.deadline = deadline});
  return id;
}

void Jobs::ask(SubscriptionId id, const Policy& policy) {
  Subscription& subscription = subscriptions_.at(id);
  subscription.call =
      context_.calls.send(subscription.request, policy, [this, id](const auto& reply) { answered(id, reply); });
}

void Jobs::ask_for_change(SubscriptionId id) { ask(id, {.wait_until = context_.now() + kLongestJobPoll}); }

void Jobs::answered(SubscriptionId id, const base::Result<wire::JobReply>& reply) {
  Subscription& subscription = subscriptions_.at(id);
  if (!reply && !subscription.done && is_passing(reply.error())) {
    return context_.timers.set(subscription.timer, context_.now() + kRetryDelay, [this, id] { ask_for_change(id); });
  }
  // Copies, since any callback may unsubscribe.
  const Done<wire::JobReply> done = std::exchange(subscription.done, {});
  const Listener listener = subscription.listener;
  const std::optional<base::JobState> known = subscription.request.after;
  if (!reply) {
    unsubscribe(id);
    return done ? done(reply) : listener.on_error(reply.error());
  }

  const wire::JobInfo& job = reply->job;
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
  const auto node = subscriptions_.extract(id);
  if (node.empty()) return;
  context_.calls.drop(node.mapped().call);
  context_.timers.cancel(node.mapped().timer);
  if (node.mapped().done) node.mapped().done(base::Error{base::Code::kCancelled, "the subscription was closed"});
}

void Jobs::close_all() {
  closed_ = true;
  while (!subscriptions_.empty()) unsubscribe(subscriptions_.begin()->first);
}

}  // namespace muster::client
