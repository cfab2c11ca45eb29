// From a postgres:// URL to a connection.
#pragma once

#include <libpq-fe.h>

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>

namespace muster::store {

struct FinishPostgres {
  void operator()(PGconn* connection) const { PQfinish(connection); }
};
using PostgresHandle = std::unique_ptr<PGconn, FinishPostgres>;

/// All that libpq takes, with safer defaults: verified TLS unless every host is local, and only a writable server.
class PostgresUrl {
 public:
  /// Throws StoreError. A `connect_timeout` in the URL overrides `connect_time`.
  PostgresUrl(const std::string& url, std::chrono::seconds connect_time);

  std::string describe() const;
  /// How long `connect` may take.
  std::chrono::seconds connect_time() const;

  /// Tries each host in turn. It blocks, and throws StoreError.
  PostgresHandle connect(const std::optional<std::string>& password) const;

 private:
  /// From the URL, or else from libpq's environment variable.
  std::string setting(const std::string& keyword, const char* variable) const;
  void choose_tls();

  std::map<std::string, std::string> settings_;
  bool local_ = true;
};

}  // namespace muster::store
