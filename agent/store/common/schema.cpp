#include "agent/store/common/schema.h"

#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <array>
#include <vector>

#include "agent/store/common/sql_constants.h"
#include "agent/store/common/store_error.h"

namespace muster::store {
namespace {

constexpr std::int64_t kSchemaVersion = 2;
/// Agents that were written for this version or a later one can use the schema.
constexpr std::int64_t kCompatibleFrom = 2;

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

/// The text of the files whose names have this start, in order.
std::string files_under(Dialect dialect, std::string_view start) {
  const std::string prefix = fmt::format("{}/{}", folder_of(dialect), start);
  std::string text;
  for (const SqlFile& file : kSqlFiles) {
    if (file.name.starts_with(prefix)) text.append("\n").append(file.text);
  }
  return text;
}

/// The names of the objects that a script creates. Each CREATE starts a line, and has its object's name on that line.
std::vector<std::string> created_by(const std::string& script, std::string_view keyword = "") {
  std::vector<std::string> names;
  const std::vector<std::string> lines = absl::StrSplit(script, '\n');
  for (const std::string& line : lines) {
    if (!line.starts_with("CREATE ") || line.find(keyword) == std::string::npos) continue;
    const std::size_t start = line.find("muster_");
    names.push_back(line.substr(start, line.find_first_of(" (", start) - start));
  }
  return names;
}

SqlConstants constants_of(Dialect dialect) {
  const auto list = [&](std::string_view files, std::string_view keyword) {
    return "'" + absl::StrJoin(created_by(files_under(dialect, files), keyword), "', '") + "'";
  };
  SqlConstants constants = sql_constants();
  constants.insert({{"@version@", std::to_string(kSchemaVersion)},
                    {"@compatible_from@", std::to_string(kCompatibleFrom)},
                    {"@table_names@", list("migrations/", "TABLE")},
                    {"@view_names@", list("views.sql", "VIEW")},
                    {"@routine_names@", list("routines/", "")}});
  return constants;
}

std::string filled_in(Dialect dialect, const std::string& sql) {
  static const std::array names{constants_of(Dialect::kPostgres), constants_of(Dialect::kMysql),
                                constants_of(Dialect::kSqlite)};
  return absl::StrReplaceAll(sql, names.at(static_cast<std::size_t>(dialect)));
}

}  // namespace

std::optional<Dialect> dialect_named(std::string_view name) {
  if (name == "postgres" || name == "postgresql") return Dialect::kPostgres;
  if (name == "mysql" || name == "mariadb") return Dialect::kMysql;
  if (name == "sqlite") return Dialect::kSqlite;
  return std::nullopt;
}

bool needs_migration(SchemaVersion found, Migrate migrate) {
  if (found.compatible_from > kSchemaVersion) {
    throw StoreError(fmt::format("the database's schema is version {}, too new for this agent, which knows version {}; "
                                 "upgrade muster-agent",
                                 found.version, kSchemaVersion),
                     StoreError::Cause::kFatal);
  }
  if (found.version >= kSchemaVersion) return found.version == kSchemaVersion && migrate == Migrate::kAlways;
  if (migrate != Migrate::kNever) return true;
  const std::string state = found.version == 0 ? "has no Muster tables that this user can see"
                                               : fmt::format("has version {} of the schema", found.version);
  throw StoreError(fmt::format("the database {}, and --no-migrate is set; run `muster-agent migrate` as a user who may "
                               "create tables{}",
                               state, found.version == 0 ? ", or apply the output of `muster-agent print-schema`" : ""),
                   StoreError::Cause::kSettings);
}

std::string migration_after(Dialect dialect, std::int64_t version) {
  std::string script = files_under(dialect, "start.sql");
  while (++version <= kSchemaVersion) script += files_under(dialect, fmt::format("migrations/{}.sql", version));
  for (const char* files : {"views.sql", "routines/", "finish.sql"}) script += files_under(dialect, files);
  return filled_in(dialect, script);
}

std::string grants_for(Dialect dialect, std::string_view user) {
  std::string script = files_under(dialect, "grants.sql");
  for (const std::string& routine : created_by(files_under(dialect, "routines/"))) {
    script += fmt::format("GRANT EXECUTE ON {} {} TO @agent@;\n", dialect == Dialect::kMysql ? "PROCEDURE" : "ROUTINE",
                          routine);
  }
  return absl::StrReplaceAll(script, {{"@agent@", std::string(user)}});
}

std::string statement(Dialect dialect, std::string_view name) {
  const std::string path = fmt::format("{}/statements.sql", folder_of(dialect));
  const std::string heading = fmt::format("-- name: {}\n", name);
  for (const SqlFile& file : kSqlFiles) {
    const std::size_t at = file.name == path ? file.text.find(heading) : std::string_view::npos;
    if (at == std::string_view::npos) continue;
    const std::string_view rest = file.text.substr(at + heading.size());
    return filled_in(dialect, std::string(rest.substr(0, rest.find("\n\n"))));
  }
  throw std::logic_error(fmt::format("{} has no statement {}", path, name));
}

std::vector<std::string> parameters_of(Dialect dialect, std::string_view procedure) {
  const std::string routines = files_under(dialect, "routines/");
  const std::size_t start = routines.find(fmt::format("PROCEDURE muster_{}(", procedure));
  const std::string declaration = routines.substr(start, routines.find("BEGIN", start) - start);
  std::vector<std::string> names;
  for (const absl::string_view word : absl::StrSplit(declaration, absl::ByAnyChar("( "))) {
    if (absl::StartsWith(word, "p_")) names.emplace_back(word.substr(2));
  }
  return names;
}

std::string in_schema(std::string_view sql, std::string_view schema) {
  return absl::StrReplaceAll(
      {sql.data(), sql.size()},
      {{"@schema@", std::string(schema)}, {"@search_path@", fmt::format("$path${}, pg_temp$path$", schema)}});
}

std::string printed_schema(Dialect dialect) {
  std::string text = fmt::format("-- Version {} of Muster's schema.\n", kSchemaVersion);
  if (dialect == Dialect::kSqlite) return text + migration_after(dialect, 0);
  const std::string script =
      migration_after(dialect, 0) +
      "\n-- These are all the rights that an agent needs. The user muster_agent must already exist." +
      grants_for(dialect, "muster_agent");
  if (dialect == Dialect::kMysql) return text + script;
  text += "-- To use a schema other than public, replace that word, in lower case, throughout.\n";
  return text + in_schema("BEGIN;" + script + "COMMIT;\n", "public");
}

}  // namespace muster::store
