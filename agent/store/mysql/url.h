// From a mysql:// or mariadb:// URL to a connection.
#pragma once

#include <mysql.h>

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/store/common/store_error.h"

namespace muster::store {

struct CloseMysql {
  void operator()(MYSQL* connection) const { mysql_close(connection); }
};
using MysqlHandle = std::unique_ptr<MYSQL, CloseMysql>;

/// `mysql://USER:PASSWORD@HOST:PORT,HOST:PORT/DATABASE?NAME=VALUE&…`, with verified TLS for hosts that are not local.
class MysqlUrl {
 public:
  /// Throws StoreError.
  MysqlUrl(std::string_view url, std::chrono::seconds connect_time);

  std::size_t hosts() const { return hosts_.size(); }
  std::string describe() const;
  std::string describe_host(std::size_t index) const;

  /// It blocks, and throws StoreError.
  MysqlHandle connect(std::size_t index, const std::optional<std::string>& password) const;

 private:
  struct Host {
    std::string name;
    unsigned port = 3306;
  };

  static Host parse_host(const std::string& text);
  void parse_parameters(std::string_view query);
  const char* parameter(const std::string& name) const;
  /// The file that `sslrootcert` names, or null for the system's authorities.
  const char* own_authorities() const;
  std::string_view tls_mode(const Host& host) const;

  std::chrono::seconds connect_time_;
  std::string user_;
  std::string password_;
  std::vector<Host> hosts_;
  std::string database_;
  std::map<std::string, std::string> parameters_;
};

/// Turns one of the library's errors into a StoreError, whose cause says whether the settings are to blame.
StoreError mysql_store_error(unsigned error, const std::string& message);

}  // namespace muster::store
