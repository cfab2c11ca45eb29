#include "agent/store/sqlite/fitness.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <sqlite3.h>
#include <unistd.h>

#include <filesystem>
#include <memory>

namespace muster::store {
namespace {

SchemaVersion read_schema_version(const std::string& path) {
  // With no log beside the file, even a read-only connection would create one, unless it takes the file as immutable.
  const bool has_log = access((path + "-wal").c_str(), F_OK) == 0;
  const std::string uri = fmt::format("file:{}?{}", absl::StrReplaceAll(path, {{"%", "%25"}, {"#", "%23"}}),
                                      has_log ? "mode=ro" : "immutable=1");
  sqlite3* opened = nullptr;
  int status = sqlite3_open_v2(uri.c_str(), &opened, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, nullptr);
  const std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection(opened, sqlite3_close);
  const auto query = [&](std::string_view name) {
    TextRows rows;
    const auto collect = [](void* into, int count, char** values, char** /*names*/) {
      static_cast<TextRows*>(into)->emplace_back(values, values + count);
      return 0;
    };
    if (status == SQLITE_OK)
      status = sqlite3_exec(opened, statement(Dialect::kSqlite, name).c_str(), collect, &rows, nullptr);
    if (status != SQLITE_OK) throw settings_error(sqlite3_errmsg(opened));
    return rows;
  };
  return query("has_schema").empty() ? SchemaVersion{} : version_from(query("version"));
}

}  // namespace

Finding assess_sqlite_library() {
  constexpr int kOldest = 3'032'000;  // It brought iif.
  const std::string version = fmt::format("SQLite {}", sqlite3_libversion());
  if (sqlite3_libversion_number() >= kOldest) return {"version", version};
  return refusal("version", fmt::format("the library is {}; Muster needs 3.32 or later", version));
}

void check_sqlite_file(const std::string& path, Migrate migrate, Findings& findings) {
  findings.push_back(assess_sqlite_library());
  const bool exists = access(path.c_str(), F_OK) == 0;
  const std::string directory = std::filesystem::absolute(path).parent_path();
  if (access(directory.c_str(), W_OK) != 0 || (exists && access(path.c_str(), R_OK | W_OK) != 0)) {
    findings.push_back(
        refusal("privileges", "the file's directory must exist, and this user must be able to write to both"));
  } else {
    findings.push_back({"privileges", "this user can write the file and its directory"});
  }
  findings.push_back(schema_finding(exists ? read_schema_version(path) : SchemaVersion{}, migrate));
}

}  // namespace muster::store
