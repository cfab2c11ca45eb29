// Plain SQL, as an operator would type it. Each call connects anew, and throws the database's error.
#pragma once

#include <string>
#include <vector>

namespace muster::test {

/// What the last statement that gives rows gave, as text. NULL reads "NULL".
using Rows = std::vector<std::vector<std::string>>;

Rows run_on_sqlite(const std::string& path, const std::string& sql);
Rows run_on_postgres(const std::string& connection, const std::string& sql);
Rows run_on_mysql(const std::string& socket, const std::string& database, const std::string& sql);

}  // namespace muster::test
