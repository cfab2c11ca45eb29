#include "agent/core/nodes/acl.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace muster::core {
namespace {

constexpr std::size_t kMaxDigests = 64;
constexpr std::size_t kMaxIdBytes = 512;
/// An ACL is read with each request for its node, and written again with each new child.
constexpr std::size_t kMaxAclBytes = 8192;
constexpr std::size_t kAclEntryBytes = 32;  ///< What an entry takes besides its id.

std::string digest_of(std::string_view user_and_password) {
  std::array<unsigned char, SHA_DIGEST_LENGTH> hash{};
  SHA1(reinterpret_cast<const unsigned char*>(user_and_password.data()), user_and_password.size(), hash.data());
  std::array<unsigned char, std::size_t{2} * SHA_DIGEST_LENGTH> base64{};
  const int size = EVP_EncodeBlock(base64.data(), hash.data(), hash.size());
  std::string digest(user_and_password.substr(0, user_and_password.find(':')));
  return digest.append(1, ':').append(base64.begin(), base64.begin() + size);
}

/// ZooKeeper 3.8 knows only IPv4 in ACLs.
struct Network {
  std::uint32_t address = 0;
  unsigned bits = 32;

  bool contains(Network other) const { return (std::uint64_t{address ^ other.address} >> (32 - bits)) == 0; }
};

/// Reads 10.1.2.3, or 10.1.0.0/16.
std::optional<Network> parse_network(std::string_view text) {
  const auto take = [&](std::string_view separator, unsigned most, unsigned& number) {
    if (!text.starts_with(separator)) return false;
    const auto [end, error] = std::from_chars(text.data() + separator.size(), text.data() + text.size(), number);
    text.remove_prefix(end - text.data());
    return error == std::errc() && number <= most;
  };
  Network network;
  for (const std::string_view separator : {"", ".", ".", "."}) {
    unsigned octet = 0;
    if (!take(separator, 255, octet)) return std::nullopt;
    network.address = network.address << 8U | octet;
  }
  if (!text.empty() && (!take("/", 32, network.bits) || !text.empty())) return std::nullopt;
  return network;
}

bool is_valid(const AclEntry& entry) {
  if (entry.id.size() > kMaxIdBytes) return false;
  if (entry.scheme == "world") return entry.id == "anyone";
  if (entry.scheme == "ip") return parse_network(entry.id).has_value();
  // ZooKeeper overlooks colons at the end.
  const std::string_view id = std::string_view(entry.id).substr(0, entry.id.find_last_not_of(':') + 1);
  return entry.scheme == "digest" && std::ranges::count(id, ':') == 1;
}

}  // namespace

const Acl& open_acl() {
  static const Acl open{{kMayRead | kMayWrite | kMayCreate | kMayDelete | kMayAdminister, "world", "anyone"}};
  return open;
}

bool Credentials::add(std::string_view scheme, std::string_view secret) {
  if (scheme == "ip") return true;
  if (scheme != "digest") return false;
  std::string digest = digest_of(secret);
  if (std::ranges::count(digests_, digest) > 0) return true;
  if (digests_.size() == kMaxDigests || digest.size() > kMaxIdBytes) return false;
  digests_.push_back(std::move(digest));
  return true;
}

bool Credentials::matches(const AclEntry& entry) const {
  if (entry.scheme == "world") return true;
  if (entry.scheme == "digest") return std::ranges::count(digests_, entry.id) > 0;
  const std::optional<Network> network = parse_network(entry.id);
  const std::optional<Network> own = parse_network(address_);
  return entry.scheme == "ip" && network && own && network->contains(*own);
}

bool Credentials::allowed(const Acl& acl, std::int32_t permissions) const {
  return acl.empty() || std::ranges::any_of(acl, [&](const AclEntry& entry) {
           return (entry.permissions & permissions) != 0 && matches(entry);
         });
}

std::optional<Acl> Credentials::resolve(const Acl& sent) const {
  if (sent == open_acl()) return Acl();
  if (sent.empty() || sent.size() * kAclEntryBytes > kMaxAclBytes) return std::nullopt;
  Acl stored;
  for (auto entry = sent.begin(); entry != sent.end(); ++entry) {
    if (std::find(sent.begin(), entry, *entry) != entry) continue;
    // The scheme "auth" stands for every user that the client has logged in as.
    if (entry->scheme == "auth" && !digests_.empty()) {
      for (const std::string& digest : digests_) stored.push_back({entry->permissions, "digest", digest});
    } else if (is_valid(*entry)) {
      stored.push_back(*entry);
    } else {
      return std::nullopt;
    }
  }
  std::size_t bytes = 0;
  for (const AclEntry& entry : stored) bytes += kAclEntryBytes + entry.id.size();
  return bytes <= kMaxAclBytes ? std::optional(std::move(stored)) : std::nullopt;
}

Acl Credentials::show(const Acl& stored) const {
  if (stored.empty()) return open_acl();
  Acl shown = stored;
  if (allowed(stored, kMayAdminister)) return shown;
  for (AclEntry& entry : shown) {
    if (entry.scheme == "digest") entry.id = entry.id.substr(0, entry.id.find(':')) + ":x";
  }
  return shown;
}

}  // namespace muster::core
