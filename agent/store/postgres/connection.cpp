#include "agent/store/postgres/connection.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <array>
#include <cstdlib>

#include "agent/store/common/driver.h"

namespace muster::store {
namespace {

std::string_view error_field(const PGresult* result, int field) {
  const char* text = PQresultErrorField(result, field);
  return text != nullptr ? text : "";
}

std::int64_t parsed_integer(const PostgresResult& result, int column) {
  return result.rows() == 0 ? 0 : std::strtoll(PQgetvalue(result.get(), 0, column), nullptr, 10);
}

/// Only the primary message: the detail may quote a client's value.
StoreError statement_trouble(const PGresult* result) {
  const std::string message(error_field(result, PG_DIAG_MESSAGE_PRIMARY));
  const std::string_view state = error_field(result, PG_DIAG_SQLSTATE);
  if (state == "42501") {
    return StoreError(
        message + "; `muster-agent print-schema postgres` lists the tables and grants that an agent needs",
        StoreError::Cause::kSettings);
  }
  // Class 42 is for objects that are missing or in the way.
  return StoreError(message, state.starts_with("42") ? StoreError::Cause::kSettings : StoreError::Cause::kTransient);
}

}  // namespace

PostgresConnection::PostgresConnection(Reactor& reactor, PostgresHandle handle)
    : reactor_(reactor), handle_(std::move(handle)) {
  PQsetnonblocking(handle_.get(), 1);
  // A commit whose wait for the standby is cancelled succeeds, with only a warning that it may not last.
  const auto on_notice = [](void* self, const PGresult* notice) {
    if (error_field(notice, PG_DIAG_SOURCE_FUNCTION) == "SyncRepWaitForLSN") {
      static_cast<PostgresConnection*>(self)->unreplicated_ = true;
    }
  };
  PQsetNoticeReceiver(handle_.get(), on_notice, this);
  reactor_.watch(PQsocket(handle_.get()));
}

std::string PostgresConnection::sql(std::string_view name) const {
  return in_schema(statement(Dialect::kPostgres, name), schema_);
}

Task<> PostgresConnection::set_up(Migrate when) {
  if (PQserverVersion(handle_.get()) < 120'000) {
    throw StoreError("Muster needs PostgreSQL 12 or later", StoreError::Cause::kSettings);
  }
  const PostgresResult server = co_await script(sql("inspect"));
  direct_ = parsed_integer(server, 0) == PQbackendPID(handle_.get());
  if (server.row(0).bytes(1) != "on") {
    spdlog::warn("the database has fsync=off: a crash of its host can lose acknowledged writes and break locks");
  }
  if (direct_) {
    co_await script(sql("configure"));
  } else {
    spdlog::info("the database is behind a pooler, so this agent polls for other agents' changes");
  }
  const SchemaVersion found = co_await find_schema();
  if (needs_migration(found, when)) co_await migrate(when);
}

Task<SchemaVersion> PostgresConnection::find_schema() {
  const PostgresResult schemas = co_await script(sql("find_schema"));
  if (schemas.rows() == 0) co_return SchemaVersion();
  if (schemas.rows() > 1 && parsed_integer(schemas, 1) == 0) {
    throw StoreError("several schemas hold Muster's tables; choose one with options=-csearch_path%3DNAME in the URL",
                     StoreError::Cause::kSettings);
  }
  schema_ = schemas.row(0).bytes(0);
  const PostgresResult version = co_await script(sql("version"));
  co_return SchemaVersion{parsed_integer(version, 0), parsed_integer(version, 1)};
}

Task<> PostgresConnection::migrate(Migrate when) {
  reactor_.allow(kMigrationTime);
  co_await script(sql("begin_migration"));
  // Another agent may have done it meanwhile.
  const SchemaVersion found = co_await find_schema();
  if (needs_migration(found, when)) {
    if (schema_.empty()) {
      const PostgresResult chosen = co_await script(sql("default_schema"));
      schema_ = chosen.row(0).bytes(0);
    }
    if (schema_.empty()) throw StoreError("no schema in the URL's search_path exists", StoreError::Cause::kSettings);
    const PostgresResult users =
        co_await script(in_schema(migration_after(Dialect::kPostgres, found.version), schema_) + sql("agent_users"));
    for (int index = 0; index < users.rows(); ++index) {
      co_await script(in_schema(grants_for(Dialect::kPostgres, users.row(index).bytes(0)), schema_));
    }
  }
  co_await script("COMMIT");
}

Task<PostgresResult> PostgresConnection::script(const std::string& text) {
  return collect(PQsendQuery(handle_.get(), text.c_str()));
}

Task<PostgresResult> PostgresConnection::call(std::string_view name, const PostgresParameters& parameters) {
  constexpr std::size_t kMaxParameters = 32;
  constexpr int kBinary = 1;
  std::array<const char*, kMaxParameters> values{};
  std::array<int, kMaxParameters> sizes{};
  std::array<int, kMaxParameters> formats{};
  formats.fill(kBinary);
  const int count = static_cast<int>(parameters.size());
  for (int index = 0; index < count; ++index) {
    values.at(index) = parameters[index].data();
    sizes.at(index) = static_cast<int>(parameters[index].size());
  }

  PGconn* connection = handle_.get();
  if (!direct_) {
    co_return co_await collect(PQsendQueryParams(connection, sql(name).c_str(), count, nullptr, values.data(),
                                                 sizes.data(), formats.data(), kBinary));
  }
  const auto [entry, is_new] = prepared_.try_emplace(name, name);
  const char* prepared = entry->second.c_str();
  if (is_new) co_await collect(PQsendPrepare(connection, prepared, sql(name).c_str(), count, nullptr));
  co_return co_await collect(
      PQsendQueryPrepared(connection, prepared, count, values.data(), sizes.data(), formats.data(), kBinary));
}

Task<PostgresResult> PostgresConnection::collect(int sent) {
  PGconn* connection = handle_.get();
  if (sent == 0) throw broken();
  PostgresResult last;
  while (true) {
    const int unsent = PQflush(connection);
    if (unsent < 0) throw broken();
    if (unsent > 0 || PQisBusy(connection) != 0) {
      const int ready = co_await reactor_.socket(unsent > 0);
      if ((ready & UV_READABLE) != 0) read_input();
      continue;
    }
    PostgresResult next(PQgetResult(connection));
    if (next.get() == nullptr) break;
    if (PQresultStatus(next.get()) == PGRES_FATAL_ERROR) {
      throw error_field(next.get(), PG_DIAG_SQLSTATE).empty() ? broken() : statement_trouble(next.get());
    }
    last = std::move(next);
  }
  take_notifications();
  if (unreplicated_) throw StoreError("a commit stopped waiting for the synchronous standby");
  co_return last;
}

void PostgresConnection::read_input() {
  if (PQconsumeInput(handle_.get()) == 0) throw broken();
  take_notifications();
}

void PostgresConnection::take_notifications() {
  while (const std::unique_ptr<PGnotify, void (*)(void*)> notification{PQnotifies(handle_.get()), PQfreemem}) {
    (notification->be_pid == PQbackendPID(handle_.get()) ? echoed_ : notified_) = true;
  }
}

StoreError PostgresConnection::broken() const {
  const std::string_view message = PQerrorMessage(handle_.get());
  return StoreError(std::string(message.substr(0, message.find('\n'))));
}

}  // namespace muster::store
