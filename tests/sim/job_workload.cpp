#include "tests/sim/job_workload.h"

namespace muster::sim {

JobWorkload::JobWorkload(World& world, JobChecks& checks) : world_(world), checks_(checks) {
  // A run with jobs is longer, since publishing waits ten seconds for a dead agent.
  if (!world.random.one_in(4)) return;
  world.add(static_cast<Workload&>(*this));
  world.add(static_cast<Check&>(*this));
}

void JobWorkload::begin(ClientProcess& client) {
  for (std::size_t count = world_.random.below(3); count > 0; --count) workers_.start(client);
  if (submitted_.empty()) submit(client);
}

void JobWorkload::act(ClientProcess& client) {
  Random& random = world_.random;
  const std::size_t choice = random.below(8);
  if (choice < 4) return submit(client);
  if (choice == 4) return cancel(client);
  if (choice == 5) return subscribe(client, random.pick(submitted_).label);
  const std::string name = random.pick<std::string>({"a", "b", "other", "ephemeral"});
  client.session().submit(
      wire::Put{random.pick(submitted_).prefix + '/' + name, std::string(kPlainValue), name == "ephemeral"},
      client.session().now() + 1s, client::kIgnore);
}

void JobWorkload::submit(ClientProcess& client) {
  Random& random = world_.random;
  wire::SubmitJob request{.label = random.pick<std::string>({"one", "one more", "two", "three", "four"}),
                          .type = std::string(kJobType),
                          .spec = fmt::format("spec {}", submitted_.size()),
                          .prefix = std::string(kJobRoot) + random.pick({"", "/a", "/a", "/b"}),
                          .replace = random.one_in(3),
                          .all = true,
                          .max_filter_ratio = random.pick({0.0, 0.29, 0.29, 1.0}),
                          .max_attempts = random.pick({1, 3, 3, 10})};
  if (random.one_in(5)) request.job_timeout_ms = 1 + base::to_ms(random.up_to(3s));
  if (!submitted_.empty() && random.one_in(4)) request = random.pick(submitted_);
  submitted_.push_back(request);

  const auto answered = [this, &client, request](const base::Result<wire::JobReply>& reply) {
    if (reply) {
      check_reply(*reply);
      if (reply->job.label != request.label || checks_.spec_of(reply->job.job) != request.spec) {
        throw Violation("J2 labels", "{} was given another's job for '{}'", client.name, request.label);
      }
      if (world_.random.one_in(4))
        client.later({}, [this, &client, job = reply->job.job] { workers_.start(client, job); });
      return;
    }
    const auto differs = [&](const auto& other) { return other.label == request.label && other.spec != request.spec; };
    if (reply.error().code == base::Code::kCondition && std::ranges::none_of(submitted_, differs)) {
      throw Violation("J2 labels", "{} was refused for no reason: {}", client.name, reply.error().message);
    }
  };
  client.session().jobs().submit(request, client.session().now() + random.up_to(10s), answered);
  if (random.one_in(2)) subscribe(client, request.label);
}

void JobWorkload::cancel(ClientProcess& client) {
  const std::string label = submitted_.back().label;
  checks_.cancelling(label);
  client.session().jobs().cancel({label}, client.session().now() + world_.random.up_to(5s), [this](const auto& reply) {
    if (!reply) return;
    check_reply(*reply);
    if (reply->job.state != base::JobState::kCancelled)
      throw Violation("J4", "'{}' is not cancelled", reply->job.label);
  });
}

void JobWorkload::check_reply(const wire::JobReply& reply) const {
  const std::optional<core::JobSummary> job = job_at(world_.ledger.at(reply.at), reply.job.job);
  if (!job || job->state != reply.job.state) {
    throw Violation("J1 truth", "'{}' is not as it was at revision {}", reply.job.label, reply.at.revision);
  }
}

void JobWorkload::subscribe(ClientProcess& client, const std::string& label) {
  Subscriber& subscriber = subscribers_.emplace_back(Subscriber{&client});
  const auto on_error = [this, &subscriber](const base::Error& error) {
    subscriber.over = true;
    if (!log_may_forget()) throw Violation("callbacks", "a subscription failed: {}", error.message);
  };
  client.session().jobs().subscribe(
      {label}, client.session().now() + 5s,
      {[this, &subscriber](client::Milestone milestone, const auto& job) { told(subscriber, milestone, job); },
       on_error},
      [this, &subscriber](const auto& reply) { reply ? check_reply(*reply) : void(subscriber.over = true); });
}

void JobWorkload::told(Subscriber& subscriber, client::Milestone milestone, const base::JobSummary& job) const {
  using client::Milestone;
  world_.scheduler.count("job callbacks");
  const std::optional<Milestone> last = std::exchange(subscriber.last, milestone);
  const bool was_over = std::exchange(subscriber.over, milestone != Milestone::kCommitted);
  if (world_.ledger.rewinds() > 0) return;
  if (was_over || (milestone == Milestone::kVisible ? last != Milestone::kCommitted : last.has_value())) {
    throw Violation("callbacks", "{} heard of '{}' out of order", subscriber.client->name, job.label);
  }
  const std::optional<core::JobSummary> real = job_at(world_.ledger.head(), job.job);
  if (!real) return;
  const bool happened = milestone == Milestone::kAborted
                            ? real->state == base::JobState::kCancelled
                            : real->state == base::JobState::kFinished ||
                                  (real->state == base::JobState::kCommitted && milestone == Milestone::kCommitted);
  if (!happened) throw Violation("callbacks", "{} heard of what '{}' has not done", subscriber.client->name, job.label);
}

std::string JobWorkload::outstanding() const {
  for (const Subscriber& subscriber : subscribers_) {
    if (!subscriber.over && subscriber.client->active()) return subscriber.client->name + " awaits a job's callback";
  }
  return {};
}

}  // namespace muster::sim
