// The SQL under sql/, and which versions of the schema this agent can use.
//
// sql/DIALECT/vN/ takes the schema from version N - 1 to N, and ends by adding its row to muster_schema. A version
// that older agents cannot use says so in that row, and raises every agent's epoch, so that they join again and stop.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace muster::store {

enum class Dialect { kPostgres, kMysql, kSqlite };

/// Takes the schemes of URLs.
std::optional<Dialect> dialect_named(std::string_view name);

/// A database's latest row of muster_schema; zeros if it has none.
struct SchemaVersion {
  std::int64_t version = 0;
  std::int64_t compatible_from = 0;
};

/// Whether the schema must be created or upgraded. Throws StoreError if it is too new, or if it must and may not.
bool needs_migration(SchemaVersion found, bool may_migrate);

/// The script that brings a schema at this version up to date.
std::string migration_after(Dialect dialect, std::int64_t version);

/// The statement that follows `-- name: NAME` in sql/DIALECT/statements.sql.
std::string_view statement(Dialect dialect, std::string_view name);

/// PostgreSQL's SQL with the quoted name of the schema that holds the tables filled in.
std::string in_schema(std::string_view sql, std::string_view schema);

/// The whole schema and the grants, for the database's own command-line client.
std::string printed_schema(Dialect dialect);

}  // namespace muster::store
