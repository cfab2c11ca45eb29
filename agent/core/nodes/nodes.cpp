#include "agent/core/nodes/nodes.h"

#include <algorithm>

namespace muster::core {

class Nodes::WriteOperation final : public RequestOperation<Written> {
 public:
  WriteOperation(const Nodes& nodes, NodeClient& writer, Request<Written> request, NodeWrites writes)
      : RequestOperation(std::move(request), Mode::kWrite),
        nodes_(nodes),
        writer_(writer),
        writes_(std::move(writes)) {}

  void plan(Draft& draft) override {
    results_.clear();
    error_ = NodeError::kNone;
    refusal_.reset();
    failure_ = nodes_.sessions_.require_current(draft, *writer_.client.session);
    if (writer_.lost_a_write) failure_ = Error{Code::kUnavailable, "an earlier write of this client has failed"};
    if (failure_) return;

    NodePlanner planner(nodes_, draft, nodes_.root_, writer_);
    const Quota::Use use = quota_use();
    for (const NodeWrite& write : writes_) {
      NodeResult<Node> result = planner.plan(write);
      if (result) refusal_ = nodes_.quota_.check(draft, use);
      error_ = refusal_ ? NodeError::kQuotaExceeded : result.error;
      if (error_ != NodeError::kNone) return draft.roll_back();
      result.value.forget_acl();
      results_.push_back(std::move(result.value));
    }
  }

  void finish() override {
    if (failure_) return fail(*failure_);
    Written written{.error = error_, .refusal = std::move(refusal_)};
    written.steps.resize(results_.size());
    for (std::size_t index = 0; index < results_.size() && error_ == NodeError::kNone; ++index) {
      const Node& node = results_[index];
      written.steps[index].stat = node.stat();
      if (writes_[index].verb == NodeWrite::Verb::kCreate)
        written.steps[index].path = nodes_.root_.path_of(node.key.key());
    }
    request_.reply(std::move(written));
  }

  void fail(const Error& error) override {
    writer_.lost_a_write = true;
    request_.reply(error);
  }

 private:
  /// ZooKeeper's locks are ephemeral nodes, and must still work when the namespace is full.
  Quota::Use quota_use() const {
    const auto is_ephemeral_create = [](const NodeWrite& write) { return is_ephemeral(write.mode); };
    return std::ranges::all_of(writes_, is_ephemeral_create) ? Quota::Use::kLock : Quota::Use::kData;
  }

  const Nodes& nodes_;
  NodeClient& writer_;
  NodeWrites writes_;

  absl::InlinedVector<Node, 1> results_;
  NodeError error_ = NodeError::kNone;
  std::optional<Error> refusal_;
  std::optional<Error> failure_;
};

Nodes::Nodes(const Common& common, const Heartbeats& heartbeats, Poller& poller, const Sessions& sessions,
             const Clients& clients)
    : Common(common),
      poller_(poller),
      sessions_(sessions),
      root_(settings_.zookeeper_root),
      watches_(common, root_, clients),
      reads_(common, root_, watches_),
      subscriptions_{clients.departed.subscribe([this](const Client& client) { departed(client); }),
                     // A reload brings no events, so the clients must set their watches again to learn what changed.
                     replica_.reloaded.subscribe([this] {
                       while (!admitted_.empty()) admitted_.begin()->second->cut_off();
                     }),
                     // Answers that wait for the lease can go now.
                     heartbeats.renewing.subscribe([this] {
                       for (const auto& [id, admitted] : admitted_) admitted->client.load_changed();
                     })} {}

void Nodes::admit(NodeClient& newcomer, Request<Done> request) {
  const Result<SessionPtr> session = Sessions::owner(newcomer.client);
  if (!session) return request.reply(session.error());
  admitted_[newcomer.client.id] = &newcomer;
  newcomer.interest = poller_.declare(
      {{Dependency::On::kPrefix, Kind::kData, root_.key()}, {Dependency::On::kPrefix, Kind::kNode, root_.key()}});
  const auto plan = [this, session = *session](Draft& draft) -> Result<Done> {
    if (auto error = sessions_.ensure_stored(draft, *session)) return *error;
    if (auto error = quota_.check(draft, Quota::Use::kLock)) return *error;
    prepare_root(draft, root_, self_);
    return Done{};
  };
  pipeline_.submit(make_write(std::move(request), plan, std::identity()));
}

void Nodes::import(std::vector<ImportedNode> nodes, std::function<void(std::optional<Error>)> done) {
  const auto refusal = std::make_shared<std::optional<Error>>();
  pipeline_.submit(
      [this, nodes = std::move(nodes), refusal](Draft& draft) {
        *refusal = plan_import(draft, root_, nodes, self_);
        if (!*refusal) *refusal = quota_.check(draft);
        if (*refusal) draft.roll_back();
      },
      [refusal, done = std::move(done)] { done(*refusal); });
}

void Nodes::departed(const Client& client) {
  if (const auto found = admitted_.extract(client.id)) found.mapped()->interest = {};
}

void Nodes::sync(Request<Done> request) {
  read(pipeline_, std::move(request), [](Request<Done>& waiting) { waiting.reply(Done{}); });
}

void Nodes::write(NodeClient& writer, Request<Written> request, NodeWrites writes) {
  pipeline_.submit(std::make_unique<WriteOperation>(*this, writer, std::move(request), std::move(writes)));
}

}  // namespace muster::core
