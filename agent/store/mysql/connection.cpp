#include "agent/store/mysql/connection.h"

#include <absl/strings/str_replace.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <mysqld_error.h>
#include <sys/socket.h>

#include <algorithm>
#include <span>

#include "agent/store/common/address.h"
#include "agent/store/mysql/fitness.h"

namespace muster::store {
namespace {

constexpr const char* kMysqlMalformed = "the database's reply does not fit Muster's schema";

std::string mysql_statement(std::string_view name) { return statement(Dialect::kMysql, name); }

/// DELIMITER is for the command-line client. The server finds the end of a procedure by itself.
std::string without_delimiters(const std::string& script) {
  return absl::StrReplaceAll(script, {{"DELIMITER //\n", ""}, {"DELIMITER ;\n", ""}, {"//\n", ";\n"}});
}

/// Copies a stored result, and frees it.
TextRows text_rows(MYSQL_RES* stored) {
  const std::unique_ptr<MYSQL_RES, void (*)(MYSQL_RES*)> result(stored, mysql_free_result);
  TextRows rows;
  while (MYSQL_ROW values = mysql_fetch_row(stored)) {
    auto& row = rows.emplace_back();
    for (const char* value : std::span(values, mysql_num_fields(stored)))
      row.emplace_back(value != nullptr ? value : "");
  }
  return rows;
}

void check_statement(MYSQL_STMT* statement, int failed) {
  if (failed != 0) throw mysql_store_error(mysql_stmt_errno(statement), mysql_stmt_error(statement));
}

}  // namespace

MysqlRows::MysqlRows(MYSQL_STMT* statement) : columns_(mysql_stmt_field_count(statement)) {
  const std::unique_ptr<MYSQL_RES, void (*)(MYSQL_RES*)> about(mysql_stmt_result_metadata(statement),
                                                               mysql_free_result);
  if (!about) throw StoreError(kMysqlMalformed);
  // A fetch gives the integers, but only the sizes of other values. Those are fetched once there is room for them.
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
      Cell& cell = cells_.emplace_back(row[column]);
      row[column] = {};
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

Task<> MysqlConnection::inspect(Findings& findings) {
  co_await script(mysql_statement("configure"));
  facts_.add(co_await script(mysql_statement("variables")));
  facts_.add(co_await script(mysql_statement("status")));
  if (!is_mariadb(facts_)) facts_.add(co_await script(mysql_statement("replica_status"), ER_TABLEACCESS_DENIED_ERROR));
  const TextRows tables = co_await script(mysql_statement("other_engines"));
  co_await script("COMMIT");
  findings = assess_mysql(facts_);
  if (!tables.empty()) {
    findings.push_back(
        refusal("durability",
                fmt::format("Muster needs InnoDB's transactions, which {} lacks; use ALTER TABLE ... ENGINE = InnoDB",
                            listed(tables))));
  }
}

Task<> MysqlConnection::check(Migrate when, Findings& findings) {
  const TextRows id = co_await script("SELECT CONNECTION_ID()");
  const bool direct = id.at(0).at(0) == std::to_string(mysql_thread_id(handle_.get()));
  findings.push_back(
      {"pooler", direct ? "none that shares the session" : "there is a proxy, which must keep each agent's session"});
  const char* cipher = mysql_get_ssl_cipher(handle_.get());
  findings.push_back({"TLS", cipher != nullptr ? cipher : "none"});
  const SchemaVersion found = co_await schema_version();
  const RunStatement run = std::bind_front(&MysqlConnection::run_statement, this);
  co_await check_schema_and_rights(Dialect::kMysql, found, when, run, findings);
}

Task<TextRows> MysqlConnection::run_statement(std::string_view name, std::string object) {
  const std::string text = absl::StrReplaceAll(mysql_statement(name), {{"@object@", object}});
  co_return co_await script(text, ER_TABLEACCESS_DENIED_ERROR);
}

Task<SchemaVersion> MysqlConnection::schema_version() {
  const TextRows rows = co_await script(mysql_statement("version"), ER_NO_SUCH_TABLE);
  co_return version_from(rows);
}

Task<> MysqlConnection::set_up(Migrate when) {
  co_await script(mysql_statement("allow_concurrent_updates"), ER_UNKNOWN_SYSTEM_VARIABLE);
  co_await script(mysql_session_script(facts_));
  SchemaVersion found = co_await schema_version();
  if (!needs_migration(found, when)) co_return;
  reactor_.allow(kMigrationTime);
  const TextRows locked = co_await script(mysql_statement("begin_migration"));
  if (locked.at(0).at(0) != "1") throw StoreError("another agent is still creating the tables");
  // Another agent may have done it meanwhile.
  found = co_await schema_version();
  if (needs_migration(found, when)) co_await migrate(found.version);
  co_await script(mysql_statement("end_migration"));
}

Task<> MysqlConnection::migrate(std::int64_t from_version) {
  // The column is missing only if a migration has passed this point before, and no old agent has worked since.
  if (excludes_agents_of(from_version)) {
    const TextRows live = co_await script(mysql_statement("old_agents"), ER_BAD_FIELD_ERROR);
    require_no_old_agents(live);
  }
  // Dropping a procedure drops its grants too.
  std::string grants;
  const TextRows users = co_await script(mysql_statement("agent_users"));
  for (const auto& user : users) grants += grants_for(Dialect::kMysql, user.at(0));
  co_await script(without_delimiters(migration_after(Dialect::kMysql, from_version, grants)));
}

Task<> MysqlConnection::replace_last_connection(std::string name) {
  const TextRows claimed = co_await run_statement("claim_connection", name);
  if (claimed.at(0).at(0) == "1") co_return;
  // Only an idle connection is ended. Ending one that waits for a replica would show its commit to everybody.
  const TextRows last = co_await run_statement("last_connection", name);
  if (!last.empty() && last[0].at(1) == "1") co_await script("KILL " + last[0][0], ER_NO_SUCH_THREAD);
  const TextRows awaited = co_await run_statement("await_connection", name);
  if (awaited.at(0).at(0) == "1") co_return;
  throw StoreError(fmt::format("this agent's last call is still running on the server, in the state {:?}",
                               last.empty() ? "unknown" : last[0].at(2)));
}

Task<bool> MysqlConnection::is_purged(core::RegistryId registry, core::Revision first, core::Revision last) {
  const std::string range =
      fmt::format("registry = {} AND last_revision BETWEEN {} AND {}", number(registry), first, last);
  const TextRows plan = co_await run_statement("unpurged", range);
  const std::string& rows = plan.at(0).at(is_mariadb(facts_) ? 8 : 9);
  co_return rows.empty() || std::stoll(rows) <= 1;
}

Task<TextRows> MysqlConnection::script(const std::string& sql, unsigned ignored) {
  MYSQL* connection = handle_.get();
  TextRows rows;
  int failed = co_await drive(mysql_real_query_start, mysql_real_query_cont, connection, sql.data(), sql.size());
  while (failed == 0) {
    MYSQL_RES* stored = co_await drive(mysql_store_result_start, mysql_store_result_cont, connection);
    if (stored != nullptr) rows = text_rows(stored);
    if (mysql_errno(connection) != 0 || mysql_more_results(connection) == 0) break;
    failed = co_await drive(mysql_next_result_start, mysql_next_result_cont, connection);
  }
  const unsigned error = mysql_errno(connection);
  if (error != 0 && error != ignored) throw mysql_store_error(error, mysql_error(connection));
  co_return rows;
}

Task<const MysqlConnection::Procedure*> MysqlConnection::prepared(std::string_view name) {
  if (const auto known = procedures_.find(name); known != procedures_.end()) co_return &known->second;
  MYSQL_STMT* statement = mysql_stmt_init(handle_.get());
  if (statement == nullptr) throw std::bad_alloc();
  Procedure& procedure = procedures_.emplace(name, Procedure{{statement, mysql_stmt_close}, {}}).first->second;
  std::string sql;
  if (name == "head" || name == "poll") {
    sql = mysql_statement(name);
    procedure.parameters = {"registry", "after"};
    procedure.parameters.resize(std::ranges::count(sql, '?'));
  } else {
    procedure.parameters = parameters_of(Dialect::kMysql, name);
    sql = fmt::format("CALL muster_{}({})", name, fmt::join(std::string(procedure.parameters.size(), '?'), ", "));
  }
  const int failed =
      co_await drive(mysql_stmt_prepare_start, mysql_stmt_prepare_cont, statement, sql.data(), sql.size());
  check_statement(statement, failed);
  co_return &procedure;
}

void MysqlConnection::bind(const Procedure& procedure, Arguments& arguments) {
  std::vector<MYSQL_BIND> binds;
  for (const std::string& name : procedure.parameters) {
    const auto argument = std::ranges::find_if(arguments.values, [&](const auto& any) { return any.first == name; });
    if (argument == arguments.values.end()) throw std::logic_error("no argument was given for p_" + name);
    if (const auto* bytes = std::get_if<std::string_view>(&argument->second)) {
      // The library only reads the bytes, and takes a null pointer for NULL.
      char* data = const_cast<char*>(bytes->empty() ? "" : bytes->data());
      binds.push_back({.buffer = data, .buffer_length = bytes->size(), .buffer_type = MYSQL_TYPE_BLOB});
    } else {
      binds.push_back({.buffer = &std::get<std::int64_t>(argument->second), .buffer_type = MYSQL_TYPE_LONGLONG});
    }
  }
  check_statement(procedure.statement.get(), mysql_stmt_bind_param(procedure.statement.get(), binds.data()));
}

Task<MysqlReply> MysqlConnection::call(std::string_view name, Arguments& arguments, IfFull if_full) {
  const Procedure* procedure = co_await prepared(name);
  bind(*procedure, arguments);
  MYSQL_STMT* statement = procedure->statement.get();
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
  // On MySQL this error passes by a procedure's handlers. Only muster_agent is written after an append has committed.
  reply.full = if_full == IfFull::kRollBack && mysql_stmt_errno(statement) == ER_RECORD_FILE_FULL &&
               reply.sets.empty() && !mentions(mysql_stmt_error(statement), {"muster_agent"});
  if (reply.full) {
    co_await script("ROLLBACK");
  } else {
    check_statement(statement, failed);
  }
  co_return reply;
}

}  // namespace muster::store
