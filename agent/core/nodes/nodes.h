// The service for ZooKeeper's clients. It carries their requests through the pipeline in the order that they came.
#pragma once

#include <absl/container/inlined_vector.h>

#include "agent/core/nodes/node_import.h"
#include "agent/core/nodes/node_planner.h"
#include "agent/core/nodes/node_reads.h"
#include "agent/core/sessions/sessions.h"

namespace muster::core {

using NodeWrites = absl::InlinedVector<NodeWrite, 1>;

struct Written {
  struct Step {
    std::string path;  ///< Of a create.
    Stat stat;
  };

  /// If there is an error, nothing was written, and `steps` has one entry for each step before the one that failed.
  NodeError error = NodeError::kNone;
  absl::InlinedVector<Step, 1> steps;
  std::optional<Error> refusal;  ///< Which of the namespace's limits was met, if the error is kQuotaExceeded.
};

/// A request here fails only if the database did not answer or the session is no longer this agent's. The front end
/// must then close the connection, which is how ZooKeeper says that an outcome is unknown.
class Nodes : private Common {
 public:
  Nodes(const Common& common, const Heartbeats& heartbeats, Poller& poller, const Sessions& sessions,
        const Clients& clients);

  /// Takes on a client that has just been given a session. The session gets a record before the answer, since its
  /// client will come back with nothing to show but its id and password.
  void admit(NodeClient& newcomer, Request<Done> request);
  /// Answers once the client's earlier requests are answered, and the replica is as fresh as the database is now.
  void sync(Request<Done> request);
  void write(NodeClient& writer, Request<Written> request, NodeWrites writes);

  /// Adds all the nodes in one transaction, or none of them.
  void import(std::vector<ImportedNode> nodes, std::function<void(std::optional<Error>)> done);

  NodeReads& reads() { return reads_; }
  NodeWatches& watches() { return watches_; }
  const NodeRoot& root() const { return root_; }
  const absl::btree_map<ClientId, NodeClient*>& clients() const { return admitted_; }

 private:
  class WriteOperation;

  void departed(const Client& client);

  Poller& poller_;
  const Sessions& sessions_;
  const NodeRoot root_;
  NodeWatches watches_;
  NodeReads reads_;
  absl::btree_map<ClientId, NodeClient*> admitted_;
  Subscriptions subscriptions_;
};

}  // namespace muster::core
