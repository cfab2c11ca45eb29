#include "agent/store/mysql_text.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <map>

#include "agent/store/driver.h"

namespace muster::store {
namespace {

void write_hex(std::string& sql, std::string_view bytes) {
  sql.append("X'").append(absl::BytesToHexString({bytes.data(), bytes.size()})).append("'");
}

}  // namespace

void write_literal(std::string& sql, std::string_view bytes) {
  // A doubled quote is the one escape that every mode reads alike.
  if (bytes.find('\\') != std::string_view::npos) return write_hex(sql, bytes);
  sql += '\'';
  for (std::size_t quote = 0; (quote = bytes.find('\'')) != std::string_view::npos; bytes.remove_prefix(quote + 1)) {
    sql.append(bytes.substr(0, quote)).append("''");
  }
  sql.append(bytes).append("'");
}

void write_literal(std::string& sql, std::int64_t value) {
  const fmt::format_int digits(value);
  sql.append(digits.data(), digits.size());
}

void write_change(std::string& sql, const core::Event& change, std::string_view value) {
  const core::Record& record = change.record;
  sql += ',';
  write_literals(sql, change.action, change.last, record.owner(), record.bytes(), record.kind(), record.key(),
                 record.author()->json, record.detail(), value);
  sql += ')';
}

std::string breaking_condition(const std::vector<core::Dependency>& dependencies) {
  using On = core::Dependency::On;
  // Lists for IN, which the server searches by halves. Prefixes of one size share a list.
  std::map<std::tuple<On, core::Kind, std::size_t>, std::string> lists;
  for (const auto& [on, kind, key, owner] : dependencies) {
    std::string& list = lists[{on, kind, on == On::kPrefix ? key.size() : 0}];
    if (!list.empty()) list += ',';
    if (on == On::kOwner) {
      write_literal(list, number(owner));
    } else {
      write_hex(list, key);  // The procedure that prepares this reads it in its own character set.
    }
  }
  std::string condition = "FALSE";
  for (const auto& [group, list] : lists) {
    const auto [on, kind, size] = group;
    if (on == On::kOwner) {
      condition += fmt::format(" OR owner IN ({})", list);
    } else {
      const std::string key = on == On::kPrefix ? fmt::format("LEFT(record_key, {})", size) : "record_key";
      condition += fmt::format(" OR (kind = {}{} AND {} IN ({}))", number(kind),
                               on == On::kExistence ? " AND action <> 1" : "", key, list);
    }
  }
  return condition;
}

}  // namespace muster::store
