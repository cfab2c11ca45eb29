// An application's connection, which stays open between statements.
#pragma once

#include <memory>
#include <string>

#include "tests/support/database.h"

struct pg_conn;
struct st_mysql;

namespace muster::test {

class SqlConnection {
 public:
  /// `port` is the database's own, or a pooler's.
  SqlConnection(const Database& database, const std::string& user, int port);

  /// Runs one statement, and gives its SQLSTATE, or "ok". It gives "lost" if the connection has ended.
  std::string run(const std::string& statement);

  /// The first column of the last statement's first row, or its error message.
  const std::string& answer() const { return answer_; }

 private:
  std::shared_ptr<pg_conn> postgres_;
  std::shared_ptr<st_mysql> mysql_;
  std::string answer_;
};

}  // namespace muster::test
