#include "agent/store/mysql_connection.h"

#include <absl/strings/str_replace.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <mysqld_error.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <charconv>

#include "agent/store/driver.h"
#include "libclient/wire/limits.h"

namespace muster::store {
namespace {

constexpr const char* kMysqlMalformed = "the database's reply does not fit Muster's schema";

std::string_view mysql_statement(std::string_view name) { return statement(Dialect::kMysql, name); }

/// DELIMITER is for the command-line client. The server finds the end of a procedure by itself.
std::string without_delimiters(const std::string& script) {
  return absl::StrReplaceAll(script, {{"DELIMITER //\n", ""}, {"DELIMITER ;\n", ""}, {"//\n", ";\n"}});
}

}  // namespace

void MysqlRows::next() {
  row_ = mysql_fetch_row(result_.get());
  sizes_ = mysql_fetch_lengths(result_.get());
}

std::string_view MysqlRows::bytes(unsigned column) const {
  if (row_ == nullptr || column >= mysql_num_fields(result_.get())) throw Trouble(kMysqlMalformed);
  return {row_[column], sizes_[column]};
}

std::int64_t MysqlRows::integer(unsigned column) const {
  const std::string_view text = bytes(column);
  std::int64_t value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

MysqlRows& MysqlReply::operator[](std::size_t index) {
  if (index >= sets.size()) throw Trouble(kMysqlMalformed);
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

Task<> MysqlConnection::configure() {
  MysqlReply reply = co_await query(mysql_statement("configure"));
  const MysqlRows& server = reply[0];
  if (server.integer(0) != 0) throw Trouble("the server is read-only");
  const auto packet_bytes = static_cast<std::size_t>(server.integer(1));
  if (packet_bytes < wire::kMaxValueBytes) {
    throw Trouble(fmt::format("the server's max_allowed_packet is {} bytes; Muster needs 1M or more", packet_bytes),
                  Trouble::Cause::kSettings);
  }
  max_query_bytes_ = std::min(packet_bytes, 8 * wire::kMiB) - wire::kKiB;
  if (server.integer(2) == 0 || server.integer(3) == 0) {
    spdlog::warn("the database does not have {}=1: a crash can lose acknowledged writes and break locks",
                 server.integer(2) == 0 ? "innodb_flush_log_at_trx_commit" : "sync_binlog");
  }
  co_await query(mysql_statement("allow_concurrent_updates"), ER_UNKNOWN_SYSTEM_VARIABLE, ER_UNKNOWN_SYSTEM_VARIABLE);
}

Task<SchemaVersion> MysqlConnection::schema_version() {
  MysqlReply reply = co_await query(mysql_statement("version"), ER_NO_SUCH_TABLE, ER_NO_SUCH_TABLE);
  if (reply.error != 0 || !reply[0]) co_return SchemaVersion();
  co_return SchemaVersion{reply[0].integer(0), reply[0].integer(1)};
}

Task<> MysqlConnection::prepare_schema(bool may_migrate) {
  SchemaVersion found = co_await schema_version();
  if (needs_migration(found, may_migrate)) {
    reactor_.allow(kMigrationTime);
    MysqlReply locked = co_await query(mysql_statement("begin_migration"));
    if (locked[0].integer(0) != 1) throw Trouble("another agent is still creating the tables");
    // Another agent may have done it meanwhile.
    found = co_await schema_version();
    std::string steps;
    if (needs_migration(found, may_migrate))
      steps = without_delimiters(migration_after(Dialect::kMysql, found.version));
    steps += mysql_statement("end_migration");
    co_await query(steps);
  }
  co_await query("SET NAMES binary");
}

Task<int> MysqlConnection::wait(int asked) {
  const int ready = co_await reactor_.socket((asked & MYSQL_WAIT_WRITE) != 0);
  co_return ((ready & UV_READABLE) != 0 ? MYSQL_WAIT_READ : 0) | ((ready & UV_WRITABLE) != 0 ? MYSQL_WAIT_WRITE : 0);
}

Task<MysqlReply> MysqlConnection::query(std::string_view sql, unsigned first_expected, unsigned last_expected) {
  MYSQL* connection = handle_.get();
  MysqlReply reply;
  int failed = 0;
  busy_ = true;
  for (int asked = mysql_real_query_start(&failed, connection, sql.data(), sql.size()); asked != 0;) {
    const int ready = co_await wait(asked);
    asked = mysql_real_query_cont(&failed, connection, ready);
  }
  while (failed == 0) {
    if (mysql_field_count(connection) > 0) {
      MYSQL_RES* result = nullptr;
      for (int asked = mysql_store_result_start(&result, connection); asked != 0;) {
        const int ready = co_await wait(asked);
        asked = mysql_store_result_cont(&result, connection, ready);
      }
      if (result == nullptr) throw mysql_trouble(connection);
      reply.sets.emplace_back(result);
    }
    if (mysql_more_results(connection) == 0) break;
    for (int asked = mysql_next_result_start(&failed, connection); asked != 0;) {
      const int ready = co_await wait(asked);
      asked = mysql_next_result_cont(&failed, connection, ready);
    }
  }
  busy_ = false;
  if (failed != 0) {
    reply.error = mysql_errno(connection);
    if (reply.error == 0 || reply.error < first_expected || reply.error > last_expected)
      throw mysql_trouble(connection);
  }
  co_return reply;
}

}  // namespace muster::store
