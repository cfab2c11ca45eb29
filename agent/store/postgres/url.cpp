#include "agent/store/postgres/url.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "agent/store/common/address.h"
#include "agent/store/common/driver.h"

namespace muster::store {
namespace {

/// libpq quotes the part of a URL that it dislikes, which may be the password.
std::string without_quotation(std::string message) {
  absl::RemoveExtraAsciiWhitespace(&message);
  if (message.starts_with("invalid URI query parameter")) return message;
  return message.substr(0, message.find(": \""));
}

/// libpq gives no error code for a failed connection, so this reads the message. One in another language counts as
/// transient, and the agent keeps trying.
StoreError connect_error(PGconn* connection) {
  std::string message = PQerrorMessage(connection);
  absl::RemoveExtraAsciiWhitespace(&message);
  if (mentions(message, {"does not support SSL"})) return settings_error(message, kNoTlsAdvice);
  if (mentions(message, {"certificate verify failed", "does not match host name", "root certificate file"})) {
    // The end of libpq's message about a missing file suggests turning verification off.
    return settings_error(message.substr(0, message.find(" Either provide")), kCertificateAdvice);
  }
  const bool settings =
      PQconnectionNeedsPassword(connection) != 0 ||
      mentions(message, {"authentication failed", "does not exist", "pg_hba.conf", "permission denied for", "invalid ",
                         "not permitted to log in", "certificate", "private key", "unknown ca", "could not match",
                         "unsupported startup parameter", "definition of service", "service file"});
  if (settings) return settings_error(message);
  if (mentions(message, {"timeout expired"})) message += " (see --db-connect-timeout)";
  const bool lasting = mentions(message, {"too many clients", "too many connections", "connection slots are reserved",
                                          "no more connections allowed", "No space left"});
  return StoreError(message, lasting ? StoreError::Cause::kLasting : StoreError::Cause::kTransient);
}

}  // namespace

PostgresUrl::PostgresUrl(const std::string& url, std::chrono::seconds connect_time) {
  check_credentials_are_escaped(url);
  if (mentions(url, {"?ssl=true", "&ssl=true"})) {
    throw StoreError("ssl=true verifies the server in JDBC, but not in libpq; write sslmode=verify-full instead");
  }
  char* error = nullptr;
  const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> parsed(PQconninfoParse(url.c_str(), &error),
                                                                              PQconninfoFree);
  const std::unique_ptr<char, void (*)(void*)> problem(error, PQfreemem);
  if (!parsed) throw StoreError(without_quotation(error != nullptr ? error : "out of memory"));
  for (const PQconninfoOption* option = parsed.get(); option->keyword != nullptr; ++option) {
    if (option->val != nullptr && *option->val != '\0') settings_[option->keyword] = option->val;
  }
  for (const std::string& port : split(setting("port", "PGPORT"), ',')) {
    if (!port.empty()) parse_port(port);
  }
  choose_tls();
  settings_["target_session_attrs"] = "read-write";
  settings_["client_encoding"] = "UTF8";
  settings_.try_emplace("connect_timeout", std::to_string(connect_time.count()));
  // A migration can be silent for long, so these are what end its wait for a host that has gone.
  settings_.insert({{"keepalives_idle", "30"}, {"keepalives_interval", "10"}, {"keepalives_count", "3"}});
  settings_.try_emplace("fallback_application_name", "muster-agent");
}

std::string PostgresUrl::setting(const std::string& keyword, const char* variable) const {
  if (const auto found = settings_.find(keyword); found != settings_.end()) return found->second;
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

void PostgresUrl::choose_tls() {
  const std::string hosts = setting("host", "PGHOST") + "," + setting("hostaddr", "PGHOSTADDR");
  // A service file could name any host.
  local_ = std::ranges::all_of(split(hosts, ','), is_local) && setting("service", "PGSERVICE").empty();
  const std::string authorities = setting("sslrootcert", "PGSSLROOTCERT");
  if (setting("sslmode", "PGSSLMODE").empty() && (!local_ || !authorities.empty() || settings_.contains("sslcert"))) {
    settings_["sslmode"] = "verify-full";
  }

  if (setting("sslmode", "PGSSLMODE") == "verify-ca" && authorities == "system")
    throw StoreError(kVerifyCaNeedsAuthority);

  const char* home = std::getenv("HOME");
  const bool has_own = home != nullptr && access(fmt::format("{}/.postgresql/root.crt", home).c_str(), R_OK) == 0;
  const bool needs_any = setting("sslmode", "PGSSLMODE") == "verify-full" && authorities.empty() && !has_own;
  if (const auto system = system_authorities(); system && (needs_any || authorities == "system")) {
    settings_["sslrootcert"] = *system;
  }
}

std::string PostgresUrl::describe() const {
  const std::string host = setting("host", "PGHOST");
  const std::vector<std::string> hosts = split(host.empty() ? setting("hostaddr", "PGHOSTADDR") : host, ',');
  const std::vector<std::string> ports = split(setting("port", "PGPORT"), ',');
  const std::string user = setting("user", "PGUSER");
  std::string text = "postgres://" + user + (user.empty() ? "" : "@");
  for (std::size_t index = 0; index < hosts.size(); ++index) {
    const std::string& port = ports[std::min(index, ports.size() - 1)];
    text += fmt::format("{}{}{}{}", index == 0 ? "" : ",", hosts[index], port.empty() ? "" : ":", port);
  }
  return text + "/" + setting("dbname", "PGDATABASE");
}

std::chrono::seconds PostgresUrl::connect_time() const {
  // libpq gives each address its own time, and a name may have several.
  constexpr std::int64_t kAddressesPerHost = 4;
  constexpr std::chrono::seconds kLeastTime{2};
  const std::chrono::seconds each(std::strtol(settings_.at("connect_timeout").c_str(), nullptr, 10));
  return std::max(each, kLeastTime) * kAddressesPerHost * std::ssize(split(setting("host", "PGHOST"), ','));
}

PostgresHandle PostgresUrl::connect(const std::optional<std::string>& password) const {
  std::map<std::string, std::string> settings = settings_;
  if (password) settings["password"] = *password;
  std::vector<const char*> keywords;
  std::vector<const char*> values;
  for (const auto& [keyword, value] : settings) {
    keywords.push_back(keyword.c_str());
    values.push_back(value.c_str());
  }
  keywords.push_back(nullptr);
  values.push_back(nullptr);
  PostgresHandle connection(PQconnectdbParams(keywords.data(), values.data(), 0));
  if (PQstatus(connection.get()) != CONNECTION_OK) throw connect_error(connection.get());
  if (!local_ && PQsslInUse(connection.get()) == 0 && mentions(setting("sslmode", "PGSSLMODE"), {"prefer", "allow"})) {
    spdlog::warn("the database connection is not encrypted, which this sslmode allows; use sslmode=verify-full");
  }
  return connection;
}

}  // namespace muster::store
