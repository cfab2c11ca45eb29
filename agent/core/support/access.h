// Who may do what, and where.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/core/support/signal.h"
#include "agent/core/support/types.h"

namespace muster::core {

/// The other end of a connection, as the kernel reports it. Over TCP only its address is known, and its uid is -1.
struct Peer {
  std::int64_t uid = 0;
  std::vector<std::int64_t> gids;
  std::int64_t pid = 0;
  std::string address;
  std::uint16_t port = 0;
  std::string user;  ///< The uid's name, if it is known. It is only for people to read.
};

/// Each right includes those before it.
enum class Right { kRead, kWrite, kAdmin };
constexpr auto names(Right /*tag*/) { return std::to_array<std::string_view>({"read", "write", "admin"}); }

/// Gives a right on a subtree to one user or one group.
struct Rule {
  std::optional<std::int64_t> uid;
  std::optional<std::int64_t> gid;
  std::string path;
  Right right = Right::kRead;
};

/// With no rules everything is allowed. With any, only what a rule gives is.
struct AccessRules {
  std::vector<Rule> rules;
  Signal<> changed;
};

/// A peer, with the rights that the rules give it at the time of each question.
class Principal {
 public:
  Principal(const AccessRules& access, Peer peer) : rules_(access.rules), peer_(std::move(peer)) {}

  const Peer& peer() const { return peer_; }
  /// Whether it has `right` on `path` and on everything below that.
  bool may(Right right, std::string_view path) const;
  /// The subtrees within `path` on which it has `right`. That is just `path` if it has the right on all of it.
  std::vector<std::string> subtrees(Right right, std::string_view path) const;

  /// Normalizes `path`. Gives an error if that is not a valid key, or if the principal lacks the right.
  std::optional<Error> authorize(Right right, std::string& path) const;
  Error denial(Right right, std::string_view path) const;

 private:
  const std::vector<Rule>& rules_;
  Peer peer_;
};

}  // namespace muster::core
