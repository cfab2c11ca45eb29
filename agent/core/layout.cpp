#include "agent/core/layout.h"

#include <fmt/compile.h>

#include <charconv>
#include <nlohmann/json.hpp>

namespace muster::core {
namespace {

constexpr std::size_t kIdDigits = 16;

}  // namespace

std::string session_key(SessionId session) {
  return fmt::format(FMT_COMPILE("{:016x}"), static_cast<std::uint64_t>(session));
}

Record make_session_record(SessionId session, const SessionDetail& detail, AuthorPtr author) {
  const nlohmann::json json{{"agent", detail.agent},
                            {"timeout_ms", detail.timeout.count()},
                            {"secret", detail.secret},
                            {"evicted", detail.evicted},
                            {"attempt", detail.attempt}};
  return Record({.kind = Kind::kSession,
                 .key = session_key(session),
                 .detail = json.dump(),
                 .owner = session,
                 .author = std::move(author)});
}

SessionDetail session_detail(const Record& record) {
  const auto json = nlohmann::json::parse(record.detail());
  return {json.at("agent").get<AgentId>(), std::chrono::milliseconds(json.at("timeout_ms").get<std::int64_t>()),
          json.at("secret").get<std::string>(), json.at("evicted").get<bool>(), json.at("attempt").get<std::int64_t>()};
}

std::string lock_prefix(std::string_view lock) { return std::string(lock) + ' '; }

std::string lock_record_key(std::string_view lock, SessionId session, base::LockHandle handle) {
  return fmt::format(FMT_COMPILE("{}{}{:016x}"), lock_prefix(lock), session_key(session),
                     static_cast<std::uint64_t>(handle));
}

std::string lock_detail(std::int64_t limit) { return fmt::format(R"({{"limit":{}}})", limit); }

std::string_view lock_of(const Record& record) {
  return record.key().substr(0, record.key().size() - 2 * kIdDigits - 1);
}

base::LockHandle handle_of(const Record& record) {
  const char* end = record.key().data() + record.key().size();
  std::uint64_t handle = 0;
  std::from_chars(end - kIdDigits, end, handle, 16);
  return static_cast<base::LockHandle>(handle);
}

std::int64_t limit_of(const Record& record) {
  return nlohmann::json::parse(record.detail()).at("limit").get<std::int64_t>();
}

}  // namespace muster::core
