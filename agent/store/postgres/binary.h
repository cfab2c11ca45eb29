// PostgreSQL's binary forms of integers, arrays and records, which spare both sides all escaping and parsing.
#pragma once

#include <endian.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <ranges>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "agent/store/common/store_error.h"

namespace muster::store {

inline constexpr const char* kMalformedReply = "the database's reply does not fit Muster's schema";

/// Appends a big-endian number of this many bytes.
inline void put_number(std::string& bytes, std::uint64_t value, std::size_t width) {
  const std::uint64_t big_endian = htobe64(value);
  bytes.append(reinterpret_cast<const char*>(&big_endian) + sizeof big_endian - width, width);
}

/// A bigint[] or a bytea[] of what `function` gives for each item.
template <class Items, class Function>
std::string postgres_array(Items&& items, Function function) {
  constexpr std::int64_t kBigint = 20;
  constexpr std::int64_t kBytea = 17;
  constexpr bool kNumbers = std::is_scalar_v<std::remove_cvref_t<decltype(std::invoke(function, *items.begin()))>>;
  std::string bytes;
  // The array has one dimension and no NULL. Then come the type, the length and the first subscript.
  for (const auto field :
       std::array<std::int64_t, 5>{1, 0, kNumbers ? kBigint : kBytea, std::ranges::distance(items), 1}) {
    put_number(bytes, field, 4);
  }
  for (const auto& item : items) {
    const auto& element = std::invoke(function, item);
    if constexpr (kNumbers) {
      put_number(bytes, sizeof(std::int64_t), 4);
      put_number(bytes, static_cast<std::uint64_t>(element), sizeof(std::int64_t));
    } else {
      put_number(bytes, element.size(), 4);
      bytes += element;
    }
  }
  return bytes;
}

/// Takes the first `size` bytes off a reply.
inline std::string_view take_bytes(std::string_view& bytes, std::size_t size) {
  if (size > bytes.size()) throw StoreError(kMalformedReply);
  const std::string_view taken = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return taken;
}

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
    const std::int64_t count = postgres_integer(take_bytes(bytes, 4));
    return {bytes, count, 4};  // Each field starts with its type.
  }

  static PostgresFields of_array(std::string_view bytes) {
    const bool empty = bytes.empty() || postgres_integer(take_bytes(bytes, 12).substr(0, 4)) == 0;
    const std::int64_t count = empty ? 0 : postgres_integer(take_bytes(bytes, 8).substr(0, 4));
    return {bytes, count, 0};
  }

  PostgresFields record(std::size_t index) const { return of_record(bytes(index)); }
  /// The field is an array of records.
  std::vector<PostgresFields> records(std::size_t index) const {
    std::vector<PostgresFields> found;
    std::ranges::transform(of_array(bytes(index)).fields_, std::back_inserter(found), of_record);
    return found;
  }
  std::int64_t integer(std::size_t index) const { return postgres_integer(bytes(index)); }
  std::string_view bytes(std::size_t index) const {
    if (index >= fields_.size()) throw StoreError(kMalformedReply);
    return fields_[index];
  }

 private:
  PostgresFields(std::string_view bytes, std::int64_t count, std::size_t skipped) {
    fields_.reserve(std::min<std::size_t>(count, bytes.size()));
    for (; count > 0; --count) {
      const auto size = static_cast<std::int32_t>(postgres_integer(take_bytes(bytes, skipped + 4).substr(skipped)));
      fields_.push_back(take_bytes(bytes, std::max(size, 0)));
    }
  }

  std::vector<std::string_view> fields_;
};

}  // namespace muster::store
