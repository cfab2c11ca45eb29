#include "agent/core/model/formats/lock_record.h"

#include <fmt/compile.h>

#include <nlohmann/json.hpp>

namespace muster::core {

std::string lock_prefix(std::string_view lock) { return std::string(lock) + ' '; }

std::string lock_prefix(std::string_view lock, SessionId session) {
  return fmt::format(FMT_COMPILE("{} {:016x}"), lock, static_cast<std::uint64_t>(session));
}

std::string lock_record_key(std::string_view lock, SessionId session, LockHandle handle) {
  return fmt::format(FMT_COMPILE("{}{:016x}"), lock_prefix(lock, session), static_cast<std::uint64_t>(handle));
}

std::string lock_detail(LockMode mode) {
  nlohmann::json json{{"limit", mode.limit}};
  if (mode.shared) json["shared"] = true;
  return json.dump();
}

std::string departure_detail(const Cause& cause, const Tenure& tenure) {
  return fmt::format(R"({{{},"token":{},"joined_ms":{},"held":{},"granted_ms":{}}})", cause.members(), tenure.token,
                     tenure.joined_ms, tenure.held, tenure.granted_ms);
}

std::string_view lock_of(const Record& record) {
  return record.key().substr(0, record.key().size() - kLockSuffixBytes);
}

LockHandle handle_of(const Record& record) {
  const std::string_view key = record.key();
  return LockHandle{from_hex(key.substr(key.size() - std::min(key.size(), kLockIdDigits)))};
}

LockMode mode_of(const Record& record) try {
  const auto json = nlohmann::json::parse(record.detail());
  return {std::max(json.at("limit").get<std::int64_t>(), kUnknownLimit),
          json.contains("shared") && json["shared"] == true};
} catch (const nlohmann::json::exception&) {
  return {kUnknownLimit};
}

std::optional<Tenure> tenure_of(const Record& record) try {
  const auto json = nlohmann::json::parse(record.detail());
  return Tenure{json.at("token"), json.at("joined_ms"), json.at("held"), json.at("granted_ms")};
} catch (const nlohmann::json::exception&) {
  return std::nullopt;
}

}  // namespace muster::core
