#include "agent/core/model/formats/session_record.h"

#include <fmt/compile.h>
#include <fmt/ranges.h>
#include <openssl/sha.h>

#include <array>
#include <nlohmann/json.hpp>

namespace muster::core {

std::string session_key(SessionId session) {
  return fmt::format(FMT_COMPILE("{:016x}"), static_cast<std::uint64_t>(session));
}

std::string hash_secret(std::string_view secret) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> hash{};
  SHA256(reinterpret_cast<const unsigned char*>(secret.data()), secret.size(), hash.data());
  return fmt::format("{:02x}", fmt::join(hash, ""));
}

Record make_session_record(SessionId session, const SessionDetail& detail, AuthorPtr author) {
  nlohmann::json json{{"agent", detail.agent},
                      {"timeout_ms", detail.timeout.count()},
                      {"secret_sha256", detail.secret_hash},
                      {"evicted", detail.evicted},
                      {"attempt", detail.attempt}};
  if (detail.zookeeper) json["zookeeper"] = true;
  std::string text = json.dump();
  if (!detail.eviction.name.empty()) text.insert(text.size() - 1, ',' + detail.eviction.members());
  return Record({.kind = Kind::kSession,
                 .key = session_key(session),
                 .detail = text,
                 .owner = session,
                 .author = std::move(author)});
}

std::optional<SessionDetail> session_detail(const Record& record) try {
  const auto json = nlohmann::json::parse(record.detail());
  const std::chrono::milliseconds timeout(json.at("timeout_ms").get<std::int64_t>());
  const bool valid = timeout >= base::kMinSessionTimeout && timeout <= base::kMaxSessionTimeout;
  if (!valid || record.key() != session_key(record.owner())) return std::nullopt;
  SessionDetail detail{json.at("agent").get<AgentId>(),
                       timeout,
                       json.contains("secret") ? hash_secret(json.at("secret").get<std::string>())
                                               : json.at("secret_sha256").get<std::string>(),
                       json.at("evicted").get<bool>(),
                       json.at("attempt").get<std::int64_t>(),
                       json.value("zookeeper", false)};
  if (detail.evicted) detail.eviction = cause_of(record);
  if (detail.evicted && detail.eviction.name.empty()) detail.eviction = Cause::kEvicted;
  return detail;
} catch (const nlohmann::json::exception&) {
  return std::nullopt;
}

}  // namespace muster::core
