#include "agent/store/postgres/connection.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "agent/store/common/address.h"
#include "agent/store/postgres/fitness.h"

namespace muster::store {
namespace {

constexpr std::string_view kDiskFull = "53100";
/// An upgrade rewrites the log's rows, which may be many millions, and says nothing until it is done.
constexpr std::chrono::hours kLongestMigration{1};

std::string_view error_field(const PGresult* result, int field) {
  const char* text = PQresultErrorField(result, field);
  return text != nullptr ? text : "";
}

/// It takes only the primary message, because the detail may quote a client's value.
StoreError statement_error(const PGresult* result) {
  const std::string message(error_field(result, PG_DIAG_MESSAGE_PRIMARY));
  const std::string_view state = error_field(result, PG_DIAG_SQLSTATE);
  if (state == "42501") {
    return StoreError(
        message + "; `muster-agent print-schema postgres` lists the tables and grants that an agent needs",
        StoreError::Cause::kSettings);
  }
  if (state == kDiskFull) return StoreError("the database's disk is full: " + message, StoreError::Cause::kLasting);
  if (state == "55P03") {
    return StoreError(message +
                      "; one of Muster's tables is locked, or a commit is waiting for its synchronous standby");
  }
  if (state == "42883" || state == "42P01") {
    return settings_error(message, "; `muster-agent migrate` puts back a view or routine that is gone");
  }
  // Class 42 is for objects that are missing or in the way.
  return StoreError(message, state.starts_with("42") ? StoreError::Cause::kSettings : StoreError::Cause::kTransient);
}

/// The routine in which an error arose tells whether it came before the commit.
bool is_refusal_of_batch(const PGresult* result) {
  return error_field(result, PG_DIAG_SQLSTATE) == kDiskFull &&
         error_field(result, PG_DIAG_SEVERITY_NONLOCALIZED) == "ERROR" &&
         mentions(std::string(error_field(result, PG_DIAG_CONTEXT)), {"muster_write_batch(", "muster_spool("});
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

Task<> PostgresConnection::inspect(Findings& findings) {
  ServerFacts facts;
  facts.add(co_await script(sql("inspect")));
  findings = assess_postgres(facts);
  direct_ = facts["pid"] == std::to_string(PQbackendPID(handle_.get()));
  durability_ =
      fmt::format("{} {} {}", facts["fsync"], facts["full_page_writes"], !facts["synchronous_standby_names"].empty());
  co_await find_schema();
  const TextRows unlogged = co_await script(sql("unlogged_tables"));
  if (!unlogged.empty()) {
    findings.push_back(refusal(
        "durability",
        fmt::format("a crash would empty the unlogged table {}; use ALTER TABLE ... SET LOGGED", listed(unlogged))));
  }
}

Task<> PostgresConnection::check(Migrate when, Findings& findings) {
  findings.push_back({"pooler", direct_ ? "none that shares the session" : "there is one, so agents poll for changes"});
  const char* protocol = PQsslAttribute(handle_.get(), "protocol");
  findings.push_back({"TLS", protocol != nullptr ? protocol : "none"});
  const TextRows publications = co_await script(sql("publications"));
  findings.push_back(
      {"publications",
       publications.empty()
           ? "none covers Muster's tables"
           : fmt::format(
                 "{} covers Muster's tables, and a subscriber that lacks them stops; publish a list of tables instead",
                 listed(publications))});
  const RunStatement run = std::bind_front(&PostgresConnection::run_statement, this);
  co_await check_schema_and_rights(Dialect::kPostgres, version_, when, run, findings);
}

Task<TextRows> PostgresConnection::run_statement(std::string_view name, std::string object) {
  const std::string text = absl::StrReplaceAll(sql(name), {{"@object@", object}});
  co_return co_await script(text);
}

void PostgresConnection::require_durability(std::string_view reported) const {
  if (reported != durability_)
    throw StoreError("the server's fsync, full_page_writes or synchronous_standby_names has changed");
}

Task<> PostgresConnection::configure(std::string& backend) {
  const std::string previous = std::exchange(backend, {});
  if (!direct_) {
    spdlog::info("the database is behind a pooler, so this agent polls for other agents' changes");
    co_return;
  }
  if (!previous.empty()) co_await run_statement("end_backend", previous);
  const TextRows own = co_await script(sql("configure"));
  backend = own.at(0).at(0);
}

/// Finds the schema that holds the tables, or else the one in which they are to be created.
Task<> PostgresConnection::find_schema() {
  TextRows schemas = co_await script(sql("find_schema"));
  if (schemas.size() > 1 && schemas[0].at(1).empty()) {
    throw settings_error(
        "several schemas hold Muster's tables; choose one with options=-csearch_path%3DNAME in the URL");
  }
  const bool has_tables = !schemas.empty();
  if (!has_tables) schemas = co_await script(sql("default_schema"));
  schema_ = schemas.at(0).at(0);
  if (schema_.empty()) throw settings_error("no schema in the URL's search_path exists");
  if (has_tables) version_ = version_from(co_await script(sql("version")));
}

/// A subscriber stops at the first row of a table that it lacks, and with it the application's own replication.
Task<> PostgresConnection::require_no_publication() {
  TextRows names = co_await script(sql("publications_of_all_tables"));
  if (names.empty() && PQserverVersion(handle_.get()) >= 150'000)
    names = co_await script(sql("publications_of_schema"));
  if (names.empty()) co_return;
  throw settings_error(fmt::format(
      "the publication {} would take in Muster's new tables, and a subscriber that lacks them would stop; give Muster "
      "another database, or publish a list of tables; if no subscriber would stop, run `muster-agent migrate`",
      listed(names)));
}

Task<> PostgresConnection::prepare_schema(Migrate when) {
  if (!needs_migration(version_, when)) co_return;
  reactor_.allow(kMigrationTime);
  co_await script(sql("begin_migration"));
  // Another agent may have done it meanwhile.
  co_await find_schema();
  if (needs_migration(version_, when)) {
    if (when != Migrate::kAlways) co_await require_no_publication();
    if (excludes_agents_of(version_.version)) {
      const TextRows live = co_await script(sql("old_agents"));
      require_no_old_agents(live);
      reactor_.allow(kLongestMigration);
    }
    const std::string steps = in_schema(migration_after(Dialect::kPostgres, version_.version), schema_);
    const TextRows users = co_await script(steps + sql("agent_users"));
    reactor_.allow(kMigrationTime);
    for (const auto& user : users) co_await script(in_schema(grants_for(Dialect::kPostgres, user.at(0)), schema_));
  }
  co_await script("COMMIT");
}

Task<TextRows> PostgresConnection::script(const std::string& text) {
  co_await collect(PQsendQuery(handle_.get(), text.c_str()));
  TextRows rows(PQntuples(result_.get()));
  for (int row = 0; row < std::ssize(rows); ++row) {
    for (int column = 0; column < PQnfields(result_.get()); ++column)
      rows[row].emplace_back(PQgetvalue(result_.get(), row, column));
  }
  co_return rows;
}

Task<PostgresFields> PostgresConnection::call(std::string_view name, const Arguments& arguments) {
  constexpr int kBinary = 1;
  const int count = static_cast<int>(arguments.values.size());
  const auto [known, is_new] = call_texts_.try_emplace(name);
  std::string& text = known->second;
  std::vector<std::string> numbers(count);
  std::vector<const char*> values(count);
  std::vector<int> sizes(count);
  const std::vector<int> formats(count, kBinary);
  for (int index = 0; index < count; ++index) {
    const auto& [parameter, value] = arguments.values[index];
    if (is_new) text += fmt::format("{}p_{} => ${}", index == 0 ? "" : ", ", parameter, index + 1);
    if (const auto* number = std::get_if<std::int64_t>(&value)) put_number(numbers[index], *number, sizeof *number);
    const std::string_view bytes = numbers[index].empty() ? std::get<std::string_view>(value) : numbers[index];
    values[index] = bytes.empty() ? "" : bytes.data();  // A null pointer would stand for NULL.
    sizes[index] = static_cast<int>(bytes.size());
  }
  if (is_new) text = fmt::format("CALL {}.muster_{}({})", schema_, name, text);

  PGconn* connection = handle_.get();
  if (direct_) {
    if (is_new) co_await collect(PQsendPrepare(connection, std::string(name).c_str(), text.c_str(), count, nullptr));
    co_await collect(PQsendQueryPrepared(connection, std::string(name).c_str(), count, values.data(), sizes.data(),
                                         formats.data(), kBinary));
  } else {
    co_await collect(PQsendQueryParams(connection, text.c_str(), count, nullptr, values.data(), sizes.data(),
                                       formats.data(), kBinary));
  }
  if (PQntuples(result_.get()) == 0) co_return PostgresFields::of_array({});
  co_return PostgresFields::of_record(
      {PQgetvalue(result_.get(), 0, 0), static_cast<std::size_t>(PQgetlength(result_.get(), 0, 0))});
}

/// Sends what libpq has queued, and waits for all of its results. The last of them is left in `result_`.
Task<> PostgresConnection::collect(int sent) {
  PGconn* connection = handle_.get();
  if (sent == 0) throw broken();
  while (true) {
    const int unsent = PQflush(connection);
    if (unsent < 0) throw broken();
    if (unsent > 0 || PQisBusy(connection) != 0) {
      const int ready = co_await reactor_.socket(unsent > 0);
      if ((ready & UV_READABLE) != 0) read_input();
      continue;
    }
    PostgresResult next(PQgetResult(connection), PQclear);
    if (!next) break;
    if (PQresultStatus(next.get()) == PGRES_FATAL_ERROR && !is_refusal_of_batch(next.get())) {
      throw error_field(next.get(), PG_DIAG_SQLSTATE).empty() ? broken() : statement_error(next.get());
    }
    result_ = std::move(next);
  }
  take_notifications();
  if (unreplicated_) throw StoreError("a commit stopped waiting for the synchronous standby");
  if (PQresultStatus(result_.get()) == PGRES_FATAL_ERROR) throw NoSpaceError(statement_error(result_.get()));
}

void PostgresConnection::read_input() {
  if (PQconsumeInput(handle_.get()) == 0) throw broken();
  take_notifications();
}

void PostgresConnection::take_notifications() {
  while (const std::unique_ptr<PGnotify, void (*)(void*)> notification{PQnotifies(handle_.get()), PQfreemem}) {
    bool& seen = notification->be_pid == PQbackendPID(handle_.get()) ? echoed_ : notified_;
    seen = true;
  }
}

StoreError PostgresConnection::broken() const {
  const std::string_view message = PQerrorMessage(handle_.get());
  return StoreError(std::string(message.substr(0, message.find('\n'))));
}

}  // namespace muster::store
