// PostgreSQL's binary forms of integers, arrays and records, which spare both sides all escaping and parsing.
#pragma once

#include <endian.h>

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "agent/store/trouble.h"

namespace muster::store {

/// A statement's parameters. bool, int16_t and bytes are boolean, smallint and bytea; other numbers and ids are bigint.
class PostgresParameters {
 public:
  /// Starts afresh with these.
  template <class... Values>
  PostgresParameters& reset(const Values&... values) {
    buffer_.clear();
    ends_.clear();
    ((put(values), ends_.push_back(buffer_.size())), ...);
    return *this;
  }

  /// Adds an array for each function, with what that gives for each item.
  template <class Items, class... Functions>
  PostgresParameters& arrays(const Items& items, Functions... functions) {
    (add_array(items, functions), ...);
    return *this;
  }

  std::size_t size() const { return ends_.size(); }
  std::string_view operator[](std::size_t index) const {
    const std::size_t begin = index == 0 ? 0 : ends_[index - 1];
    return std::string_view(buffer_).substr(begin, ends_[index] - begin);
  }

 private:
  template <class T>
  static constexpr bool kIsBytes = std::is_convertible_v<T, std::string_view>;
  template <class T>
  static constexpr bool kIsNarrow = std::is_same_v<T, bool> || std::is_same_v<T, std::int16_t>;

  template <class T>
  static constexpr std::size_t type_oid() {
    if (kIsBytes<T>) return 17;
    if (std::is_same_v<T, bool>) return 16;
    return std::is_same_v<T, std::int16_t> ? 21 : 20;
  }

  template <class T>
  static std::size_t size_of(const T& value) {
    if constexpr (kIsBytes<T>) return value.size();
    return kIsNarrow<T> ? sizeof(T) : sizeof(std::int64_t);
  }

  void put_integer(std::uint64_t value, std::size_t size) {
    const std::uint64_t big_endian = htobe64(value);
    buffer_.append(reinterpret_cast<const char*>(&big_endian) + sizeof big_endian - size, size);
  }

  template <class T>
  void put(const T& value) {
    if constexpr (kIsBytes<T>) {
      buffer_.append(value);
    } else {
      put_integer(static_cast<std::uint64_t>(value), size_of(value));
    }
  }

  template <class Items, class Function>
  void add_array(const Items& items, Function function) {
    using Element = std::remove_cvref_t<std::invoke_result_t<Function, typename Items::const_reference>>;
    // One dimension, no NULL, the type, the length and the first subscript.
    for (const std::size_t word : std::array<std::size_t, 5>{1, 0, type_oid<Element>(), items.size(), 1}) {
      put_integer(word, 4);
    }
    for (const auto& item : items) {
      const Element& element = std::invoke(function, item);
      put_integer(size_of(element), 4);
      put(element);
    }
    ends_.push_back(buffer_.size());
  }

  std::string buffer_;
  std::vector<std::size_t> ends_;
};

/// A boolean or an integer of any width. NULL, which has no bytes, is 0.
inline std::int64_t postgres_integer(std::string_view bytes) {
  std::uint64_t value = 0;
  for (const char byte : bytes) value = value << 8U | static_cast<unsigned char>(byte);
  return static_cast<std::int64_t>(value);
}

/// The fields of a record or the elements of an array, as views of its bytes. A NULL one is empty.
class PostgresFields {
 public:
  static PostgresFields of_record(std::string_view bytes) {
    const std::int64_t count = postgres_integer(take(bytes, 4));
    return {bytes, count, 4};  // Each field starts with its type.
  }

  static PostgresFields of_array(std::string_view bytes) {
    const bool empty = bytes.empty() || postgres_integer(take(bytes, 12).substr(0, 4)) == 0;
    const std::int64_t count = empty ? 0 : postgres_integer(take(bytes, 8).substr(0, 4));
    return {bytes, count, 0};
  }

  const std::vector<std::string_view>& all() const { return fields_; }
  std::int64_t integer(std::size_t index) const { return postgres_integer(bytes(index)); }
  std::string_view bytes(std::size_t index) const {
    if (index >= fields_.size()) throw Trouble(kMalformed);
    return fields_[index];
  }

 private:
  static constexpr const char* kMalformed = "the database's reply does not fit Muster's schema";

  PostgresFields(std::string_view bytes, std::int64_t count, std::size_t skipped) {
    fields_.reserve(std::min<std::size_t>(count, bytes.size()));
    for (; count > 0; --count) {
      const auto size = static_cast<std::int32_t>(postgres_integer(take(bytes, skipped + 4).substr(skipped)));
      fields_.push_back(take(bytes, std::max(size, 0)));
    }
  }

  static std::string_view take(std::string_view& bytes, std::size_t size) {
    if (size > bytes.size()) throw Trouble(kMalformed);
    return std::exchange(bytes, bytes.substr(size)).substr(0, size);
  }

  std::vector<std::string_view> fields_;
};

}  // namespace muster::store
