#include "agent/store/mysql/url.h"

#include <errmsg.h>
#include <fmt/format.h>
#include <mysqld_error.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "agent/store/common/address.h"
#include "agent/store/common/driver.h"
#include "agent/store/mysql/verify_ca.h"

namespace muster::store {
namespace {

/// What comes before the first separator, and what comes after it.
std::pair<std::string_view, std::string_view> cut_at(std::string_view text, char separator) {
  const std::size_t at = text.find(separator);
  return {text.substr(0, at), at == std::string_view::npos ? "" : text.substr(at + 1)};
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (; !text.empty(); text.remove_prefix(text[0] == '%' ? 3 : 1)) {
    auto byte = static_cast<unsigned char>(text[0]);
    if (byte == '%' && (text.size() < 3 || std::from_chars(&text[1], &text[1] + 2, byte, 16).ptr != &text[1] + 2)) {
      throw StoreError("a % must be followed by two hex digits; write % itself as %25");
    }
    decoded.push_back(static_cast<char>(byte));
  }
  return decoded;
}

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, text) != choices.end();
}

}  // namespace

MysqlUrl::MysqlUrl(std::string_view url, std::chrono::seconds connect_time) : connect_time_(connect_time) {
  check_credentials_are_escaped(url);
  const auto [address, query] = cut_at(url.substr(url.find("://") + 3), '?');
  auto [authority, database] = cut_at(address, '/');
  if (authority.find('@') != std::string_view::npos) {
    const auto [credentials, rest] = cut_at(authority, '@');
    user_ = percent_decoded(cut_at(credentials, ':').first);
    password_ = percent_decoded(cut_at(credentials, ':').second);
    authority = rest;
  }
  for (const std::string& host : split(authority, ',')) hosts_.push_back(parse_host(host));
  database_ = percent_decoded(database);
  if (database_.empty()) throw StoreError("it names no database; write mysql://USER@HOST/DATABASE");
  parse_parameters(query);
  if (mysql_library_init(0, nullptr, nullptr) != 0) throw StoreError("MariaDB Connector/C did not start");
}

MysqlUrl::Host MysqlUrl::parse_host(const std::string& text) {
  auto [name, port] = cut_at(text, ':');
  if (text.starts_with('[')) {
    std::tie(name, port) = cut_at(std::string_view(text).substr(1), ']');
    port = cut_at(port, ':').second;
  }
  Host host{name.empty() ? "localhost" : std::string(name)};
  if (!port.empty()) host.port = parse_port(std::string(port));
  return host;
}

void MysqlUrl::parse_parameters(std::string_view query) {
  for (const std::string& pair : split(query, '&')) {
    if (pair.empty()) continue;
    const auto [name, value] = cut_at(pair, '=');
    if (!is_one_of(name, {"sslmode", "sslrootcert", "sslcert", "sslkey", "socket"})) {
      throw StoreError(
          fmt::format("unknown parameter {:?}; there are sslmode, sslrootcert, sslcert, sslkey and socket", name));
    }
    parameters_[std::string(name)] = percent_decoded(value);
  }
  if (!is_one_of(tls_mode(hosts_[0]), {"verify-full", "verify-ca", "require", "disable"})) {
    throw StoreError("sslmode must be verify-full, verify-ca, require or disable");
  }
  if (tls_mode(hosts_[0]) == "verify-ca" && own_authorities() == nullptr) throw StoreError(kVerifyCaNeedsAuthority);
}

const char* MysqlUrl::own_authorities() const {
  const char* file = parameter("sslrootcert");
  return file == nullptr || is_one_of(file, {"", "system"}) ? nullptr : file;
}

const char* MysqlUrl::parameter(const std::string& name) const {
  const auto found = parameters_.find(name);
  return found != parameters_.end() ? found->second.c_str() : nullptr;
}

std::string_view MysqlUrl::tls_mode(const Host& host) const {
  if (const char* mode = parameter("sslmode")) return mode;
  const bool local = parameters_.contains("socket") || is_local(host.name);
  return local && !parameters_.contains("sslrootcert") && !parameters_.contains("sslcert") ? "disable" : "verify-full";
}

std::string MysqlUrl::describe_host(std::size_t index) const {
  const auto& [name, port] = hosts_[index];
  if (const char* socket = parameter("socket")) return socket;
  return name.find(':') == std::string::npos ? fmt::format("{}:{}", name, port) : fmt::format("[{}]:{}", name, port);
}

std::string MysqlUrl::describe() const {
  std::string text = "mysql://" + user_ + (user_.empty() ? "" : "@");
  for (std::size_t index = 0; index < hosts(); ++index) text += (index == 0 ? "" : ",") + describe_host(index);
  return text + "/" + database_;
}

MysqlHandle MysqlUrl::connect(std::size_t index, const std::optional<std::string>& password) const {
  const Host& host = hosts_[index];
  MysqlHandle handle(mysql_init(nullptr));
  MYSQL* connection = handle.get();
  const char* socket = parameter("socket");
  const unsigned protocol = socket != nullptr ? MYSQL_PROTOCOL_SOCKET : MYSQL_PROTOCOL_TCP;
  const auto timeout_s = static_cast<unsigned>(connect_time_.count());
  const unsigned never = 0;
  mysql_options(connection, MYSQL_OPT_PROTOCOL, &protocol);
  mysql_options(connection, MYSQL_OPT_CONNECT_TIMEOUT, &timeout_s);
  mysql_options(connection, MYSQL_OPT_LOCAL_INFILE, &never);
  mysql_options(connection, MYSQL_OPT_NONBLOCK, nullptr);
  mysql_options(connection, MYSQL_SET_CHARSET_NAME, "utf8mb4");

  const std::string_view mode = tls_mode(host);
  const bool encrypt = mode != "disable";
  const my_bool verify = mode == "verify-full" ? 1 : 0;
  mysql_options(connection, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &verify);
  if (encrypt) {
    const char* authorities = own_authorities();
    const std::optional<std::string> system = system_authorities();
    if (authorities == nullptr && verify != 0 && system) authorities = system->c_str();
    mysql_ssl_set(connection, parameter("sslkey"), parameter("sslcert"), authorities, nullptr, nullptr);
  }
  if (mode == "verify-ca") require_trusted_authority(connection);

  if (mysql_real_connect(connection, socket != nullptr ? "localhost" : host.name.c_str(), user_.c_str(),
                         password.value_or(password_).c_str(), database_.c_str(), host.port, socket,
                         CLIENT_MULTI_STATEMENTS | CLIENT_FOUND_ROWS) == nullptr) {
    throw mysql_store_error(mysql_errno(connection), mysql_error(connection));
  }
  // Unless it verifies, the library falls back to plain text by itself.
  if (encrypt && mysql_get_ssl_cipher(connection) == nullptr) {
    throw settings_error("the server does not offer TLS", kNoTlsAdvice);
  }
  if (mode == "verify-ca" && !has_trusted_authority(connection)) {
    throw settings_error("the server's certificate is not trusted");
  }
  return handle;
}

StoreError mysql_store_error(unsigned error, const std::string& message) {
  constexpr unsigned kSecureTransportRequired = 3159;
  switch (error) {
    case CR_SSL_CONNECTION_ERROR:
      if (mentions(message, {"does not support"})) return settings_error(message, kNoTlsAdvice);
      // The same code stands for a connection that broke.
      if (!mentions(message, {"ertificate", "No such file"})) return StoreError(message);
      return settings_error(message, kCertificateAdvice);
    case ER_DBACCESS_DENIED_ERROR:
    case ER_TABLEACCESS_DENIED_ERROR:
    case ER_COLUMNACCESS_DENIED_ERROR:
    case ER_PROCACCESS_DENIED_ERROR:
      return settings_error(message,
                            "; `muster-agent print-schema mysql` lists the tables and grants that an agent needs");
    case ER_SP_DOES_NOT_EXIST:
    case ER_NO_SUCH_TABLE:
    case ER_VIEW_INVALID:
      // It is not fatal, since a migration that is running now drops each procedure for a moment.
      return StoreError(message + "; run `muster-agent migrate`, which puts back views and routines",
                        StoreError::Cause::kLasting);
    case ER_DISK_FULL:
    case ER_RECORD_FILE_FULL:
      return StoreError("the database's disk or tablespace is full: " + message, StoreError::Cause::kLasting);
    case ER_CON_COUNT_ERROR:
    case ER_TOO_MANY_USER_CONNECTIONS:
    case ER_USER_LIMIT_REACHED:
    case ER_HOST_IS_BLOCKED:
    case ER_MAX_PREPARED_STMT_COUNT_REACHED:
      return StoreError(message, StoreError::Cause::kLasting);
    case ER_BINLOG_STMT_MODE_AND_ROW_ENGINE:
      return settings_error("the server has binlog_format=STATEMENT; Muster needs ROW or MIXED");
    case kSecureTransportRequired:
      return settings_error(message, "; add sslmode=verify-full to the URL");
    case ER_ACCESS_DENIED_ERROR:
    case ER_ACCESS_DENIED_NO_PASSWORD_ERROR:
    case ER_HOST_NOT_PRIVILEGED:
    case ER_BAD_DB_ERROR:
    case CR_AUTH_PLUGIN_CANNOT_LOAD:
      return settings_error(message);
    default:
      return StoreError(message);
  }
}

}  // namespace muster::store
