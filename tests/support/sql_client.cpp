#include "tests/support/sql_client.h"

#include <libpq-fe.h>
#include <mysql.h>
#include <sqlite3.h>

#include <memory>
#include <stdexcept>

namespace muster::test {
namespace {

template <class T, class Free>
std::unique_ptr<T, Free> own(T* handle, Free free) {
  return {handle, free};
}

}  // namespace

Rows run_on_sqlite(const std::string& path, const std::string& sql) {
  sqlite3* opened = nullptr;
  sqlite3_open(path.c_str(), &opened);
  const auto connection = own(opened, sqlite3_close);
  sqlite3_busy_timeout(opened, 10'000);
  Rows rows;
  const auto collect = [](void* into, int count, char** values, char** /*names*/) {
    auto& row = static_cast<Rows*>(into)->emplace_back();
    for (int column = 0; column < count; ++column) row.emplace_back(values[column] ? values[column] : "NULL");
    return 0;
  };
  if (sqlite3_exec(opened, sql.c_str(), collect, &rows, nullptr) != SQLITE_OK) {
    throw std::runtime_error(sqlite3_errmsg(opened));
  }
  return rows;
}

Rows run_on_postgres(const std::string& connection, const std::string& sql) {
  const auto link = own(PQconnectdb(connection.c_str()), PQfinish);
  if (PQstatus(link.get()) != CONNECTION_OK) throw std::runtime_error(PQerrorMessage(link.get()));
  PQsetNoticeProcessor(link.get(), [](void*, const char*) {}, nullptr);
  const auto result = own(PQexec(link.get(), sql.c_str()), PQclear);
  const ExecStatusType status = PQresultStatus(result.get());
  if (status != PGRES_TUPLES_OK && status != PGRES_COMMAND_OK) throw std::runtime_error(PQerrorMessage(link.get()));
  Rows rows(PQntuples(result.get()));
  for (int row = 0; row < std::ssize(rows); ++row) {
    for (int column = 0; column < PQnfields(result.get()); ++column) {
      rows[row].emplace_back(PQgetisnull(result.get(), row, column) ? "NULL" : PQgetvalue(result.get(), row, column));
    }
  }
  return rows;
}

Rows run_on_mysql(const std::string& socket, const std::string& database, const std::string& sql) {
  const auto connection = own(mysql_init(nullptr), mysql_close);
  MYSQL* link = connection.get();
  mysql_options(link, MYSQL_SET_CHARSET_NAME, "utf8mb4");
  if (!mysql_real_connect(link, nullptr, "root", "", database.c_str(), 0, socket.c_str(), CLIENT_MULTI_STATEMENTS)) {
    throw std::runtime_error(mysql_error(link));
  }
  Rows rows;
  int status = mysql_real_query(link, sql.data(), sql.size());
  for (; status == 0; status = mysql_next_result(link)) {
    const auto result = own(mysql_store_result(link), mysql_free_result);
    if (!result) continue;
    rows.clear();
    while (MYSQL_ROW values = mysql_fetch_row(result.get())) {
      const unsigned long* sizes = mysql_fetch_lengths(result.get());
      auto& row = rows.emplace_back();
      for (unsigned column = 0; column < mysql_num_fields(result.get()); ++column) {
        row.push_back(values[column] ? std::string(values[column], sizes[column]) : "NULL");
      }
    }
  }
  if (mysql_errno(link) != 0) throw std::runtime_error(mysql_error(link));
  return rows;
}

}  // namespace muster::test
