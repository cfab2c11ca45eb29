#include "agent/store/common/schema.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "agent/store/common/store_error.h"

namespace muster::store {
namespace {

constexpr std::int64_t kSchemaVersion = 1;

struct SqlFile {
  std::string_view name;
  std::string_view text;
};

constexpr SqlFile kSqlFiles[] = {
#include "sql_files.inc"
};

std::string_view folder_of(Dialect dialect) {
  if (dialect == Dialect::kPostgres) return "postgres";
  return dialect == Dialect::kMysql ? "mysql" : "sqlite";
}

/// The files whose names start so, in order.
std::string files_under(Dialect dialect, std::string_view start) {
  const std::string prefix = fmt::format("{}/{}", folder_of(dialect), start);
  std::string text;
  for (const SqlFile& file : kSqlFiles) {
    if (file.name.starts_with(prefix)) text.append("\n").append(file.text);
  }
  return text;
}

}  // namespace

std::optional<Dialect> dialect_named(std::string_view name) {
  if (name == "postgres" || name == "postgresql") return Dialect::kPostgres;
  if (name == "mysql" || name == "mariadb") return Dialect::kMysql;
  if (name == "sqlite") return Dialect::kSqlite;
  return std::nullopt;
}

bool needs_migration(SchemaVersion found, bool may_migrate) {
  if (found.compatible_from > kSchemaVersion) {
    throw StoreError(fmt::format("the database's schema is version {}, too new for this agent, which knows version {}; "
                                 "upgrade muster-agent",
                                 found.version, kSchemaVersion),
                     StoreError::Cause::kFatal);
  }
  if (found.version >= kSchemaVersion) return false;
  if (may_migrate) return true;
  const std::string state = found.version == 0 ? "has no Muster tables that this user can see"
                                               : fmt::format("has version {} of the schema", found.version);
  throw StoreError(fmt::format("the database {}, and --no-migrate is set; run `muster-agent migrate` as a user who may "
                               "create tables, or apply the output of `muster-agent print-schema`",
                               state),
                   StoreError::Cause::kSettings);
}

std::string migration_after(Dialect dialect, std::int64_t version) {
  std::string script;
  while (++version <= kSchemaVersion) script += files_under(dialect, fmt::format("v{}/", version));
  return script;
}

std::string_view statement(Dialect dialect, std::string_view name) {
  const std::string path = fmt::format("{}/statements.sql", folder_of(dialect));
  const std::string heading = fmt::format("-- name: {}\n", name);
  for (const SqlFile& file : kSqlFiles) {
    const std::size_t at = file.name == path ? file.text.find(heading) : std::string_view::npos;
    if (at == std::string_view::npos) continue;
    const std::string_view rest = file.text.substr(at + heading.size());
    return rest.substr(0, rest.find("\n\n"));
  }
  throw std::logic_error(fmt::format("{} has no statement {}", path, name));
}

std::string in_schema(std::string_view sql, std::string_view schema) {
  return absl::StrReplaceAll({sql.data(), sql.size()}, {{"@schema@", std::string(schema)}});
}

std::string printed_schema(Dialect dialect) {
  std::string text = fmt::format("-- Version {} of Muster's schema.\n", kSchemaVersion);
  if (dialect == Dialect::kSqlite) return text + migration_after(dialect, 0);
  if (dialect == Dialect::kMysql) {
    text += migration_after(dialect, 0);
  } else {
    text += "-- To use a schema other than public, replace that word throughout.\n";
    text += fmt::format("BEGIN;\n{}\n{}COMMIT;\n", statement(dialect, "enter_schema"), migration_after(dialect, 0));
  }
  text += "\n-- All that an agent needs, for a user named muster_agent that already exists.";
  return in_schema(text + files_under(dialect, "grants.sql"), "public");
}

}  // namespace muster::store
