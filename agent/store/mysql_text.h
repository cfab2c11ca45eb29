// Values as MySQL's SQL text. MySQL has no arrays, so only text can carry a whole batch in one message.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "agent/core/calls.h"

namespace muster::store {

/// A literal that means the same in every sql_mode. It takes at most twice the bytes, and three more.
void write_literal(std::string& sql, std::string_view bytes);
void write_literal(std::string& sql, std::int64_t value);

/// Literals with commas between them.
template <class... Values>
void write_literals(std::string& sql, const Values&... values) {
  const auto write = [&]<class T>(const T& value) {
    if constexpr (std::is_convertible_v<T, std::string_view>) {
      write_literal(sql, value);
    } else {
      write_literal(sql, static_cast<std::int64_t>(value));
    }
    sql += ',';
  };
  (write(values), ...);
  sql.pop_back();
}

template <class... Values>
void write_call(std::string& sql, std::string_view procedure, const Values&... values) {
  sql.append("CALL ").append(procedure).append("(");
  write_literals(sql, values...);
  sql += ");";
}

/// The rest of a row of muster_log or muster_spool, from `action` on. `value` is the record's, or its first part.
void write_change(std::string& sql, const core::Event& change, std::string_view value);

/// A condition on a row of muster_log that holds if it breaks one of these.
std::string breaking_condition(const std::vector<core::Dependency>& dependencies);

}  // namespace muster::store
