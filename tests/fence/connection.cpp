#include "tests/fence/connection.h"

#include <errmsg.h>
#include <fmt/format.h>
#include <libpq-fe.h>
#include <mysql.h>
#include <mysqld_error.h>

#include <stdexcept>

namespace muster::test {

SqlConnection::SqlConnection(const Database& database, const std::string& user, int port) {
  if (database.engine() == Engine::kPostgres) {
    const std::string url = fmt::format("postgres://{}@127.0.0.1:{}/{}", user, port, database.name());
    postgres_.reset(PQconnectdb(url.c_str()), PQfinish);
    if (PQstatus(postgres_.get()) != CONNECTION_OK) throw std::runtime_error(PQerrorMessage(postgres_.get()));
    PQsetNoticeProcessor(postgres_.get(), [](void*, const char*) {}, nullptr);
    return;
  }
  mysql_.reset(mysql_init(nullptr), mysql_close);
  mysql_options(mysql_.get(), MYSQL_SET_CHARSET_NAME, "utf8mb4");
  if (!mysql_real_connect(mysql_.get(), "127.0.0.1", user.c_str(), "", database.name().c_str(), port, nullptr, 0)) {
    throw std::runtime_error(mysql_error(mysql_.get()));
  }
}

std::string SqlConnection::run(const std::string& statement) {
  if (postgres_) {
    const std::shared_ptr<PGresult> result(PQexec(postgres_.get(), statement.c_str()), PQclear);
    answer_ = PQntuples(result.get()) > 0 ? PQgetvalue(result.get(), 0, 0) : PQerrorMessage(postgres_.get());
    if (PQstatus(postgres_.get()) != CONNECTION_OK) return "lost";
    const char* state = PQresultErrorField(result.get(), PG_DIAG_SQLSTATE);
    return state != nullptr ? state : "ok";
  }
  if (mysql_query(mysql_.get(), statement.c_str()) == 0) {
    const std::shared_ptr<MYSQL_RES> result(mysql_store_result(mysql_.get()), mysql_free_result);
    MYSQL_ROW row = result ? mysql_fetch_row(result.get()) : nullptr;
    answer_ = row != nullptr && row[0] != nullptr ? row[0] : "";
  }
  const unsigned error = mysql_errno(mysql_.get());
  if (error == 0) return "ok";
  answer_ = mysql_error(mysql_.get());
  const bool lost = error == CR_SERVER_GONE_ERROR || error == CR_SERVER_LOST || error == ER_CONNECTION_KILLED;
  return lost ? "lost" : mysql_sqlstate(mysql_.get());
}

}  // namespace muster::test
