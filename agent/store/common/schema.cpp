#include "agent/store/common/schema.h"

#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <mysqld_error.h>

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <span>

#include "agent/core/model/formats/lock_record.h"
#include "agent/core/model/formats/markers.h"
#include "agent/store/mysql/chunk.h"
#include "agent/store/postgres/chunk.h"

namespace muster::store {
namespace {

constexpr std::int64_t kSchemaVersion = 2;
/// Agents that were written for this version or a later one can use the schema.
constexpr std::int64_t kCompatibleFrom = 2;
/// An older agent sends a heartbeat every second, and counts as running for this long after one, unless it has retired.
constexpr std::int64_t kOldAgentLiveMs = 5000;

/// MySQL's error for a commit that Group Replication rolled back. MariaDB's headers do not have it.
constexpr int kLostToAnotherMember = 3101;

/// sql/postgres/migrations/2.sql says what a generation is. This number is part of the stored format.
constexpr std::int64_t kUpdatesPerGeneration = 32;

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

/// Maps each @name@ in the SQL to the text that replaces it.
std::map<std::string, std::string> constants_of(Dialect dialect) {
  constexpr const char* kEntries = "COALESCE(b.entries, l.entries)";
  const auto text = [](auto value) { return std::to_string(number(value)); };
  const auto list = [&](std::string_view files, std::string_view keyword) {
    return "'" + absl::StrJoin(created_by(files_under(dialect, files), keyword), "', '") + "'";
  };
  std::map<std::string, std::string> constants{
      {"@version@", text(kSchemaVersion)},
      {"@compatible_from@", text(kCompatibleFrom)},
      {"@table_names@", list("migrations/", "TABLE")},
      {"@view_names@", list("views.sql", "VIEW")},
      {"@fence_names@", list("fence.sql", "")},
      {"@routine_names@", list("routines/", "")},
      {"@add@", text(core::Action::kAdd)},
      {"@update@", text(core::Action::kUpdate)},
      {"@delete@", text(core::Action::kDelete)},
      {"@data@", text(core::Kind::kData)},
      {"@session@", text(core::Kind::kSession)},
      {"@lock@", text(core::Kind::kLock)},
      {"@committed@", text(core::Outcome::kCommitted)},
      {"@conflict@", text(core::Outcome::kConflict)},
      {"@busy@", text(core::Outcome::kBusy)},
      {"@fenced@", text(core::Outcome::kFenced)},
      {"@no_space@", text(core::Outcome::kNoSpace)},
      {"@live_ms@", text(kOldAgentLiveMs)},
      {"@retired@", text(std::numeric_limits<core::Revision>::max())},
      {"@chunk_events@", text(MysqlChunk::kMaxEvents)},
      {"@entries@", kEntries},
      {"@page_rows@", text(core::kPageRows)},
      {"@page_bytes@", text(core::kPageBytes)},
      {"@max_key_bytes@", text(core::kMaxRecordKeyBytes)},
      {"@marker@", text(core::Kind::kMarker)},
      {"@pause_key@", std::string(core::kPauseKey)},
      {"@value_omitted@", std::string(core::kValueOmitted)},
      {"@lock_suffix_bytes@", text(core::kLockSuffixBytes)},
      {"@compaction_bytes@", text(CompactionSize::kMaxBytes)},
      {"@generation@", text(kUpdatesPerGeneration)},
      {"@busy_after_ms@", text(kBusyAfter.count())},
      {"@delete_mask@", text(MysqlChunk::kDeleteMask)},
      {"@lock_errors@", fmt::format("{}, {}, {}", ER_LOCK_WAIT_TIMEOUT, ER_LOCK_DEADLOCK, kLostToAnotherMember)},
      {"@no_such_statement@", text(ER_UNKNOWN_STMT_HANDLER)},
  };
  // On PostgreSQL a field's name stands for its offset, and on MySQL for the expression that reads it.
  for (std::size_t offset = 0; const auto& [name, width] : kPostgresHeader) {
    constants[fmt::format("@header.{}@", name)] = text(offset);
    offset += width;
  }
  for (std::size_t offset = 0; const auto& [name, width] : kMysqlEntry) {
    constants[fmt::format("@entry.{}@", name)] =
        fmt::format("CAST(SUBSTRING({}, entry + {}, {}) AS SIGNED)", kEntries, offset + 1, width);
    offset += width;
  }
  constants["@entry.key@"] =
      fmt::format("SUBSTRING({}, {}, {})", kEntries, constants["@entry.key_at@"], constants["@entry.key_size@"]);
  return constants;
}

std::string filled_in(Dialect dialect, const std::string& sql) {
  static const std::array names{constants_of(Dialect::kPostgres), constants_of(Dialect::kMysql),
                                constants_of(Dialect::kSqlite)};
  return absl::StrReplaceAll(sql, names.at(static_cast<std::size_t>(dialect)));
}

/// A server's script as its command-line client takes it.
std::string for_client(Dialect dialect, const std::string& script) {
  if (dialect == Dialect::kMysql) return script;
  return "-- To use a schema other than public, replace that word, in lower case, throughout.\n" +
         in_schema("BEGIN;" + script + "COMMIT;\n", "public");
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

bool excludes_agents_of(std::int64_t version) { return version > 0 && version < kCompatibleFrom; }

void require_no_old_agents(const TextRows& live) {
  if (live.empty()) return;
  const std::vector<std::string>& first = live.front();
  throw StoreError(fmt::format(
      "the schema needs an upgrade that older agents cannot use, and {} still running, such as "
      "version {:?} on {:?} with pid {}; stop them all, and then upgrade",
      live.size() == 1 ? "1 is" : fmt::format("{} are", live.size()), first.at(2), first.at(0), first.at(1)));
}

std::string migration_after(Dialect dialect, std::int64_t version, std::string_view grants) {
  std::string script = files_under(dialect, "start.sql");
  while (++version <= kSchemaVersion) script += files_under(dialect, fmt::format("migrations/{}.sql", version));
  std::string routines = files_under(dialect, "routines/");
  if (dialect == Dialect::kMysql) {
    const std::string drops = absl::StrJoin(created_by(routines), ";\nDROP PROCEDURE IF EXISTS ");
    routines = fmt::format("\nDROP PROCEDURE IF EXISTS {};\nDELIMITER //\n{}DELIMITER ;\n", drops, routines);
  }
  script += files_under(dialect, "helper_rows.sql") + files_under(dialect, "views.sql") + routines;
  script += files_under(dialect, "fence.sql") + files_under(dialect, "revoke.sql");
  // The version is recorded last, so that a migration that stops short is run again.
  return filled_in(dialect, script).append(grants) + filled_in(dialect, files_under(dialect, "finish.sql"));
}

std::string grants_for(Dialect dialect, std::string_view user) {
  std::string script = files_under(dialect, "grants.sql");
  for (const std::string& routine : created_by(files_under(dialect, "routines/"))) {
    script += fmt::format("GRANT EXECUTE ON {} {} TO @agent@;\n", dialect == Dialect::kMysql ? "PROCEDURE" : "ROUTINE",
                          routine);
  }
  return absl::StrReplaceAll(script, {{"@agent@", std::string(user)}});
}

std::vector<std::pair<std::string, std::string>> needed_grants(Dialect dialect) {
  std::vector<std::pair<std::string, std::string>> grants;
  const std::vector<std::string> statements = absl::StrSplit(grants_for(dialect, "someone"), ';');
  for (const std::string& grant : statements) {
    const std::vector<std::string> words = absl::StrSplit(grant, absl::ByAnyChar(", \n"), absl::SkipEmpty());
    const auto on = std::ranges::find(words, "ON");
    for (const std::string& object : std::span(on, words.end())) {
      if (!object.starts_with("muster_")) continue;
      for (const std::string& privilege : std::span(words.begin() + 1, on)) grants.emplace_back(privilege, object);
    }
  }
  return grants;
}

std::string statement(Dialect dialect, std::string_view name) {
  const std::string all = files_under(dialect, "statements.sql");
  const std::size_t start = all.find('\n', all.find(fmt::format("-- name: {}\n", name)));
  if (start == std::string::npos) throw std::logic_error(fmt::format("there is no statement {}", name));
  return filled_in(dialect, all.substr(start + 1, all.find("\n\n", start) - start - 1));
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
  return text + for_client(dialect, script);
}

std::string printed_fence(Dialect dialect) {
  std::string script;
  for (const char* file : {"start.sql", "fence.sql", "revoke.sql"}) script += files_under(dialect, file);
  return "-- Muster's fence. Applying it again keeps its tokens and grants.\n" +
         for_client(dialect, filled_in(dialect, script));
}

}  // namespace muster::store
