// PostgreSQL's binary forms of integers, arrays and records, which spare both sides all escaping and parsing.
#pragma once

#include <endian.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "agent/store/common/store_error.h"

namespace muster::store {

inline constexpr const char* kMalformedReply = "the database's reply does not fit Muster's schema";

/// A statement's parameters. Bytes are bytea, and so is a tuple, whose parts follow each other. A number, an enum or a
/// bool has its own width.
class PostgresParameters {
 public:
  /// Starts afresh with these.
  template <class... Values>
  PostgresParameters& reset(const Values&... values) {
    buffer_.clear();
    spans_.clear();
    (add([&] { put(values); }), ...);
    return *this;
  }

  /// Adds a bigint[] or a bytea[] of what `function` gives for each item, or NULL if there are none.
  template <class Items, class Function>
  PostgresParameters& array(Items&& items, Function function) {
    if (items.empty()) {
      spans_.emplace_back();
      return *this;
    }
    using Element = std::remove_cvref_t<decltype(std::invoke(function, *items.begin()))>;
    constexpr std::uint32_t kType = std::is_scalar_v<Element> ? 20 : 17;
    return add([&] {
      // One dimension, no NULL, the type, the length and the first subscript.
      put(std::tuple(1, 0, kType, static_cast<std::uint32_t>(std::ranges::distance(items)), 1));
      for (const auto& item : items) {
        const Element& element = std::invoke(function, item);
        put(size_of(element));
        put(element);
      }
    });
  }

  /// Adds one bytea that has these pieces, one after another.
  PostgresParameters& joined(const std::vector<std::string_view>& pieces) {
    return add([&] {
      for (const std::string_view piece : pieces) put(piece);
    });
  }

  std::size_t size() const { return spans_.size(); }
  /// A NULL has no data.
  std::string_view operator[](std::size_t index) const {
    const std::optional<Span>& span = spans_[index];
    return span ? std::string_view(buffer_).substr(span->begin, span->size) : std::string_view();
  }

 private:
  struct Span {
    std::size_t begin;
    std::size_t size;
  };

  template <class Write>
  PostgresParameters& add(Write write) {
    const std::size_t begin = buffer_.size();
    write();
    spans_.emplace_back(Span{begin, buffer_.size() - begin});
    return *this;
  }

  template <class T>
  static std::uint32_t size_of(const T& value) {
    if constexpr (std::is_scalar_v<T>) {
      return sizeof(T);
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      return static_cast<std::uint32_t>(value.size());
    } else {
      return std::apply([](const auto&... parts) { return (size_of(parts) + ...); }, value);
    }
  }

  template <class T>
  void put(const T& value) {
    if constexpr (std::is_scalar_v<T>) {
      const std::uint64_t big_endian = htobe64(static_cast<std::uint64_t>(value));
      buffer_.append(reinterpret_cast<const char*>(&big_endian) + sizeof big_endian - sizeof(T), sizeof(T));
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      buffer_.append(value);
    } else {
      std::apply([&](const auto&... parts) { (put(parts), ...); }, value);
    }
  }

  std::string buffer_;
  std::vector<std::optional<Span>> spans_;
};

/// Takes the first `size` bytes off a reply.
inline std::string_view take_bytes(std::string_view& bytes, std::size_t size) {
  if (size > bytes.size()) throw StoreError(kMalformedReply);
  return std::exchange(bytes, bytes.substr(size)).substr(0, size);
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

  const std::vector<std::string_view>& all() const { return fields_; }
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
