// ZooKeeper's writes, planned into a draft. Each makes its checks in ZooKeeper's order, so that it gives the same
// error.
#pragma once

#include "agent/core/commit/key_rules.h"
#include "agent/core/nodes/node_client.h"
#include "agent/core/sessions/sessions.h"

namespace muster::core {

inline constexpr std::int32_t kAnyVersion = -1;

/// The numbers are ZooKeeper's.
enum class CreateMode : std::int32_t {
  kPersistent = 0,
  kEphemeral = 1,
  kSequential = 2,
  kEphemeralSequential = 3,
  kContainer = 4,
  kTtl = 5,
  kTtlSequential = 6,
};

inline bool is_ephemeral(CreateMode mode) {
  return mode == CreateMode::kEphemeral || mode == CreateMode::kEphemeralSequential;
}

/// One write, or one step of a multi.
struct NodeWrite {
  enum class Verb { kCreate, kDelete, kSetData, kSetAcl, kCheck };

  Verb verb = Verb::kCheck;
  std::string path;
  std::optional<std::string> data;
  Acl acl;
  std::int32_t version = kAnyVersion;
  CreateMode mode = CreateMode::kPersistent;
  std::int64_t ttl_ms = -1;
};

/// Makes the root a tree, and gives it the nodes that every ZooKeeper has, unless that has been done.
void prepare_root(Draft& draft, const NodeRoot& root, const AuthorPtr& author);
/// Whether the path is one of those nodes, or the root.
bool is_system_path(std::string_view path);

class NodePlanner : private Common {
 public:
  NodePlanner(const Common& common, Draft& draft, const NodeRoot& root, const NodeClient& writer)
      : Common(common),
        draft_(draft),
        root_(root),
        credentials_(writer.credentials),
        session_(writer.client.session->id),
        author_(writer.client.author) {}

  /// Gives the node as the write leaves it. After an error the caller must roll the draft back.
  NodeResult<Node> plan(const NodeWrite& write);

 private:
  NodeResult<Node> create(const NodeWrite& write);
  NodeResult<Node> erase(const NodeWrite& write);
  NodeResult<Node> set_data(const NodeWrite& write);
  NodeResult<Node> set_acl(const NodeWrite& write);
  NodeResult<Node> check(const NodeWrite& write);

  NodeResult<Node> open(std::string_view path, std::int32_t permission, Dependency::On on);
  bool has_version(const Node& node, std::int32_t version) const;
  Ttl start_ttl(std::int64_t length_ms) const;
  Record put_key(std::string_view key, const NodeWrite& write, KeyDetail detail, SessionId owner,
                 const Record& previous);

  Draft& draft_;
  const NodeRoot& root_;
  const Credentials& credentials_;
  SessionId session_;
  const AuthorPtr& author_;
};

}  // namespace muster::core
