// A node as ZooKeeper's clients see it: its path, its Stat, and what can go wrong with it.
#pragma once

#include <optional>
#include <string>

#include "agent/core/model/formats/node_record.h"
#include "agent/core/model/records.h"

namespace muster::core {

/// The numbers are ZooKeeper's.
enum class NodeError : std::int32_t {
  kNone = 0,
  kNotReached = -2,  ///< An earlier step of the multi failed.
  kMarshalling = -5,
  kUnimplemented = -6,
  kBadArguments = -8,
  kNoNode = -101,
  kNoAuth = -102,
  kBadVersion = -103,
  kEphemeralParent = -108,
  kNodeExists = -110,
  kNotEmpty = -111,
  kInvalidAcl = -114,
  kAuthFailed = -115,
  kNoWatcher = -121,
  kReconfigDisabled = -123,
  kQuotaExceeded = -125,
};

/// A value, unless there is an error.
template <class T>
struct NodeResult {
  NodeResult(NodeError its_error) : error(its_error) {}
  NodeResult(T its_value) : value(std::move(its_value)) {}

  explicit operator bool() const { return error == NodeError::kNone; }

  NodeError error = NodeError::kNone;
  T value{};
};

/// A zxid is a revision. That of a multi is the revision of its first event.
struct Stat {
  Revision czxid = 0;
  Revision mzxid = 0;
  std::int64_t ctime = 0;
  std::int64_t mtime = 0;
  std::int32_t version = 0;
  std::int32_t cversion = 0;
  std::int32_t aversion = 0;
  SessionId ephemeral_owner{};
  std::int32_t data_length = 0;
  std::int32_t num_children = 0;
  Revision pzxid = 0;

  MUSTER_FIELDS(czxid, mzxid, ctime, mtime, version, cversion, aversion, ephemeral_owner, data_length, num_children,
                pzxid);
};

struct Node {
  Node() = default;
  Node(Record its_key, Record its_record)
      : key(std::move(its_key)), record(std::move(its_record)), state(node_state(record)) {}

  /// A node that is kept for an answer has no more use for its ACL, which can be large.
  void forget_acl() { state.acl = Acl(); }
  bool exists() const { return key || record; }
  /// It gives nothing for null data, which ZooKeeper tells from empty data.
  std::optional<std::string_view> data() const;
  /// Its version, given how many times its key has been written.
  std::int32_t version_after(std::int64_t writes) const {
    return static_cast<std::int32_t>(state.first_version + writes - 1);
  }
  /// The key must be committed by now.
  Stat stat() const;

  Record key;     ///< It is null if the node is only implied.
  Record record;  ///< It is null if the state is the default.
  NodeState state;
};

inline Node find_node(const Records& records, std::string_view key) {
  return {records.find(Kind::kData, key), records.find(Kind::kNode, key)};
}

/// Whether ZooKeeper would let a node have this path.
bool is_node_path(std::string_view path);

/// The subtree that clients see as "/".
class NodeRoot {
 public:
  explicit NodeRoot(std::string key) : key_(std::move(key)) {}

  const std::string& key() const { return key_; }
  /// The path is taken as it is spelt, so a key that this gives is in the subtree or else belongs to no record.
  std::string key_of(std::string_view path) const;
  /// `key` is in the subtree.
  std::string_view path_of(std::string_view key) const;

 private:
  std::string key_;
};

/// What the keys below this one start with.
inline std::string prefix_below(std::string_view key) { return key == "/" ? "/" : std::string(key) + '/'; }

}  // namespace muster::core
