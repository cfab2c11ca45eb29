#include "agent/store/mysql/connection.h"

#include <absl/strings/str_replace.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <mysqld_error.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include "agent/store/common/driver.h"

namespace muster::store {
namespace {

constexpr const char* kMysqlMalformed = "the database's reply does not fit Muster's schema";

std::string mysql_statement(std::string_view name) { return statement(Dialect::kMysql, name); }

/// DELIMITER is for the command-line client. The server finds the end of a procedure by itself.
std::string without_delimiters(const std::string& script) {
  return absl::StrReplaceAll(script, {{"DELIMITER //\n", ""}, {"DELIMITER ;\n", ""}, {"//\n", ";\n"}});
}

void check_statement(MYSQL_STMT* statement, int failed) {
  if (failed != 0) throw mysql_store_error(mysql_stmt_errno(statement), mysql_stmt_error(statement));
}

}  // namespace

MysqlRows::MysqlRows(MYSQL_STMT* statement) : columns_(mysql_stmt_field_count(statement)) {
  const std::unique_ptr<MYSQL_RES, void (*)(MYSQL_RES*)> about(mysql_stmt_result_metadata(statement),
                                                               mysql_free_result);
  if (!about) throw StoreError(kMysqlMalformed);
  // A fetch gives the integers, and the sizes of the rest, for which there is then room to be made.
  std::vector<Cell> row(columns_);
  std::vector<MYSQL_BIND> binds(columns_);
  for (unsigned column = 0; column < columns_; ++column) {
    const bool numeric = IS_NUM(mysql_fetch_field_direct(about.get(), column)->type);
    binds[column].buffer_type = numeric ? MYSQL_TYPE_LONGLONG : MYSQL_TYPE_BLOB;
    if (numeric) {
      binds[column].buffer = &row[column].integer;
    } else {
      binds[column].length = &row[column].size;
    }
  }
  check_statement(statement, mysql_stmt_bind_result(statement, binds.data()));
  cells_.reserve(mysql_stmt_num_rows(statement) * columns_);
  for (int status = 0; (status = mysql_stmt_fetch(statement)) != MYSQL_NO_DATA;) {
    if (status != MYSQL_DATA_TRUNCATED) check_statement(statement, status);
    for (unsigned column = 0; column < columns_; ++column) {
      Cell& cell = cells_.emplace_back(std::exchange(row[column], {}));
      if (cell.size == 0) continue;
      cell.offset = bytes_.size();
      bytes_.resize(cell.offset + cell.size);
      MYSQL_BIND into{.buffer = &bytes_[cell.offset], .buffer_length = cell.size, .buffer_type = MYSQL_TYPE_BLOB};
      check_statement(statement, mysql_stmt_fetch_column(statement, &into, column, 0));
    }
  }
}

const MysqlRows::Cell& MysqlRows::cell(unsigned column) const {
  if (!*this || column >= columns_) throw StoreError(kMysqlMalformed);
  return cells_[row_ + column];
}

std::string_view MysqlRows::bytes(unsigned column) const {
  const Cell& found = cell(column);
  return {bytes_.data() + found.offset, found.size};
}

MysqlRows& MysqlReply::operator[](std::size_t index) {
  if (index >= sets.size()) throw StoreError(kMysqlMalformed);
  return sets[index];
}

MysqlConnection::MysqlConnection(Reactor& reactor, MysqlHandle handle) : reactor_(reactor), handle_(std::move(handle)) {
  const int socket = mysql_get_socket(handle_.get());
  fcntl(socket, F_SETFD, FD_CLOEXEC);
  reactor_.watch(socket);
}

MysqlConnection::~MysqlConnection() {
  reactor_.unwatch();
  // Otherwise closing would wait to send its goodbye behind a query that the server is not reading.
  if (busy_) shutdown(mysql_get_socket(handle_.get()), SHUT_RDWR);
}

template <class Result, class Handle, class... Arguments>
Task<Result> MysqlConnection::drive(int (*start)(Result*, Handle*, Arguments...), int (*resume)(Result*, Handle*, int),
                                    Handle* handle, std::type_identity_t<Arguments>... arguments) {
  Result result{};
  busy_ = true;
  for (int asked = start(&result, handle, arguments...); asked != 0;) {
    const int ready = co_await reactor_.socket((asked & MYSQL_WAIT_WRITE) != 0);
    asked = resume(
        &result, handle,
        ((ready & UV_READABLE) != 0 ? MYSQL_WAIT_READ : 0) | ((ready & UV_WRITABLE) != 0 ? MYSQL_WAIT_WRITE : 0));
  }
  busy_ = false;
  co_return result;
}

Task<> MysqlConnection::configure() {
  co_await script(mysql_statement("configure"));
  MysqlReply reply = co_await call("inspect");
  const MysqlRows& server = reply[0];
  if (server.integer(0) != 0) throw StoreError("the server is read-only");
  if (std::cmp_less(server.integer(1), kMysqlPacketBytes)) {
    throw StoreError(
        fmt::format("the server's max_allowed_packet is {} bytes; Muster needs 4M or more", server.integer(1)),
        StoreError::Cause::kSettings);
  }
  if (server.integer(2) == 0 || server.integer(3) == 0) {
    spdlog::warn("the database does not have {}=1: a crash can lose acknowledged writes and break locks",
                 server.integer(2) == 0 ? "innodb_flush_log_at_trx_commit" : "sync_binlog");
  }
  co_await script(mysql_statement("allow_concurrent_updates"), ER_UNKNOWN_SYSTEM_VARIABLE);
}

Task<SchemaVersion> MysqlConnection::schema_version() {
  co_await script(mysql_statement("find_version"), ER_NO_SUCH_TABLE);
  MysqlReply reply = co_await call("version");
  co_return SchemaVersion{reply[0].integer(0), reply[0].integer(1)};
}

Task<> MysqlConnection::prepare_schema(Migrate when) {
  SchemaVersion found = co_await schema_version();
  if (!needs_migration(found, when)) co_return;
  reactor_.allow(kMigrationTime);
  co_await script(mysql_statement("begin_migration"));
  MysqlReply locked = co_await call("lock_migration");
  if (locked[0].integer(0) != 1) throw StoreError("another agent is still creating the tables");
  // Another agent may have done it meanwhile.
  found = co_await schema_version();
  if (needs_migration(found, when)) {
    co_await script(without_delimiters(migration_after(Dialect::kMysql, found.version)));
    // Dropping a procedure has dropped its grants too.
    MysqlReply users = co_await call("agent_users");
    for (MysqlRows& user = users[0]; user; user.next()) co_await script(grants_for(Dialect::kMysql, user.bytes(0)));
  }
  co_await script(mysql_statement("end_migration"));
}

Task<> MysqlConnection::script(std::string_view sql, unsigned ignored) {
  MYSQL* connection = handle_.get();
  int failed = co_await drive(mysql_real_query_start, mysql_real_query_cont, connection, sql.data(), sql.size());
  while (failed == 0 && mysql_more_results(connection) != 0) {
    failed = co_await drive(mysql_next_result_start, mysql_next_result_cont, connection);
  }
  if (failed != 0 && (ignored == 0 || mysql_errno(connection) != ignored)) {
    throw mysql_store_error(mysql_errno(connection), mysql_error(connection));
  }
}

Task<MYSQL_STMT*> MysqlConnection::prepared(std::string_view name) {
  if (const auto known = statements_.find(name); known != statements_.end()) co_return known->second.get();
  MYSQL_STMT* statement = mysql_stmt_init(handle_.get());
  if (statement == nullptr) throw std::bad_alloc();
  statements_.try_emplace(name, statement, mysql_stmt_close);
  const std::string sql = mysql_statement(name);
  const int failed =
      co_await drive(mysql_stmt_prepare_start, mysql_stmt_prepare_cont, statement, sql.data(), sql.size());
  check_statement(statement, failed);
  co_return statement;
}

void MysqlConnection::bind(MYSQL_STMT* statement, std::vector<Parameter>& parameters) {
  std::vector<MYSQL_BIND> binds;
  binds.reserve(parameters.size());
  for (Parameter& parameter : parameters) {
    if (const auto* bytes = std::get_if<std::string_view>(&parameter)) {
      char* data = const_cast<char*>(bytes->empty() ? "" : bytes->data());  // It only reads, and takes none for NULL.
      binds.push_back({.buffer = data, .buffer_length = bytes->size(), .buffer_type = MYSQL_TYPE_BLOB});
    } else {
      binds.push_back({.buffer = &std::get<std::int64_t>(parameter), .buffer_type = MYSQL_TYPE_LONGLONG});
    }
  }
  if (binds.size() != mysql_stmt_param_count(statement)) throw std::logic_error("a statement has other parameters");
  check_statement(statement, mysql_stmt_bind_param(statement, binds.data()));
}

Task<MysqlReply> MysqlConnection::execute(std::string_view name, std::vector<Parameter> parameters) {
  MYSQL_STMT* statement = co_await prepared(name);
  bind(statement, parameters);
  MysqlReply reply;
  int failed = co_await drive(mysql_stmt_execute_start, mysql_stmt_execute_cont, statement);
  while (failed == 0) {
    if (mysql_stmt_field_count(statement) > 0) {
      failed = co_await drive(mysql_stmt_store_result_start, mysql_stmt_store_result_cont, statement);
      if (failed != 0) break;
      reply.sets.emplace_back(statement);
      mysql_stmt_free_result(statement);
    }
    if (mysql_stmt_more_results(statement) == 0) break;
    failed = co_await drive(mysql_stmt_next_result_start, mysql_stmt_next_result_cont, statement);
  }
  check_statement(statement, failed);
  co_return reply;
}

}  // namespace muster::store
