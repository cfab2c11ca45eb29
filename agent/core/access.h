// Who may do what, and where.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "libclient/base/result.h"

namespace muster::core {

/// The process at the other end of a connection, as the kernel reports it.
struct Peer {
  std::int64_t uid = 0;
  std::vector<std::int64_t> gids;
  std::int64_t pid = 0;
};

/// Each includes those before it.
enum class Right { kRead, kWrite, kAdmin };
constexpr auto names(Right /*tag*/) { return std::to_array<std::string_view>({"read", "write", "admin"}); }

/// Gives a right on a subtree to one user or one group.
struct Rule {
  std::optional<std::int64_t> uid;
  std::optional<std::int64_t> gid;
  std::string path;
  Right right = Right::kRead;
};

/// With no rules everything is allowed. With any, only what a rule gives.
class Access {
 public:
  Access() = default;
  explicit Access(std::vector<Rule> rules) : rules_(std::move(rules)) {}

  /// Whether `peer` has `right` on `path` and everything below it.
  bool allows(const Peer& peer, Right right, std::string_view path) const;

  /// The subtrees within `path` on which `peer` has `right`: just `path`, if it has it on all of that.
  std::vector<std::string> subtrees(const Peer& peer, Right right, std::string_view path) const;

  /// Normalizes `path`, and says why if it is no key or `peer` lacks the right.
  std::optional<base::Error> admit(const Peer& peer, Right right, std::string& path) const;

  static base::Error denial(const Peer& peer, Right right, std::string_view path);

 private:
  std::vector<Rule> rules_;
};

}  // namespace muster::core
