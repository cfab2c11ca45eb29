// ZooKeeper's access control: who a client has shown itself to be, and what a node's ACL lets it do.
#pragma once

#include "agent/core/nodes/node.h"

namespace muster::core {

enum Permission : std::int32_t { kMayRead = 1, kMayWrite = 2, kMayCreate = 4, kMayDelete = 8, kMayAdminister = 16 };

/// The ACL that lets anyone do anything, as clients spell it. It is stored as an empty one.
const Acl& open_acl();

class Credentials {
 public:
  explicit Credentials(std::string address) : address_(std::move(address)) {}

  const std::string& address() const { return address_; }
  /// Each is a user's name, a colon and the hash of the name and password.
  const std::vector<std::string>& digests() const { return digests_; }

  /// Says whether the scheme is known, and the credentials are within the limits.
  bool add(std::string_view scheme, std::string_view secret);

  /// Whether a stored ACL gives any of these permissions.
  bool allowed(const Acl& acl, std::int32_t permissions) const;
  /// The stored form of an ACL that this client has sent. It gives nothing if that is not valid.
  std::optional<Acl> resolve(const Acl& sent) const;
  /// A stored ACL as this client is to see it. Only its administrators see the hashes.
  Acl show(const Acl& stored) const;

 private:
  bool matches(const AclEntry& entry) const;

  std::string address_;
  std::vector<std::string> digests_;
};

}  // namespace muster::core
