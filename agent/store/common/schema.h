// The SQL under sql/, and which versions of the schema this agent can use.
//
// Tables are versioned: sql/DIALECT/migrations/N.sql takes them from version N - 1 to N. Helper rows, views and
// routines exist only in their current form. Every migration puts them back, between start.sql and finish.sql.
//
// The SQL names what it shares with the C++ as @name@, and this module fills those in.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "agent/store/common/driver.h"

namespace muster::store {

enum class Dialect { kPostgres, kMysql, kSqlite };

/// Accepts the schemes of URLs.
std::optional<Dialect> dialect_named(std::string_view name);

/// A database's latest row of muster_schema, or zeros if it has none.
struct SchemaVersion {
  std::int64_t version = 0;
  std::int64_t compatible_from = 0;
};

/// Reads the rows that the statement "version" gives.
inline SchemaVersion version_from(const TextRows& rows) {
  return rows.empty() ? SchemaVersion{} : SchemaVersion{std::stoll(rows[0].at(0)), std::stoll(rows[0].at(1))};
}

/// Whether a migration is to run. Throws StoreError if the schema is too new, or is too old and may not be changed.
bool needs_migration(SchemaVersion found, Migrate migrate);

/// Whether agents that were written for this version cannot use the current one.
bool excludes_agents_of(std::int64_t version);

/// Throws StoreError, saying what to do, if the statement "old_agents" gave any rows. A new agent keeps trying, so it
/// migrates as soon as they have stopped.
void require_no_old_agents(const TextRows& live);

/// The script that brings a schema at this version up to date, and runs `grants` just before it finishes.
std::string migration_after(Dialect dialect, std::int64_t version, std::string_view grants = "");

/// The script that gives a user all the rights that an agent needs. The user's name is already quoted.
std::string grants_for(Dialect dialect, std::string_view user);

/// The same rights one by one, each as a privilege and the name of an object.
std::vector<std::pair<std::string, std::string>> needed_grants(Dialect dialect);

/// The statement that follows `-- name: NAME` in sql/DIALECT/statements.sql.
std::string statement(Dialect dialect, std::string_view name);

/// The names of the parameters of the procedure muster_NAME, in order and less their `p_`.
std::vector<std::string> parameters_of(Dialect dialect, std::string_view procedure);

/// Fills in the quoted name of the PostgreSQL schema that holds the tables.
std::string in_schema(std::string_view sql, std::string_view schema);

/// The whole schema and the grants, for the database's own command-line client.
std::string printed_schema(Dialect dialect);

/// The fence alone, in the same form. SQLite has none.
std::string printed_fence(Dialect dialect);

}  // namespace muster::store
