// Structs to MessagePack and back.
//
// A struct takes part by listing its fields in MUSTER_FIELDS, and travels as a map. An enum takes part through
// `names(Enum)`, and travels as a string; one without names is an id, and travels as an integer. An empty std::optional
// is left out. Decoding skips unknown fields, and leaves absent and nil ones as they were.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "libclient/base/fields.h"

namespace muster::base {

/// One parsed value. The elements of an array, and the keys and values of a map, follow it in memory.
struct Value {
  enum class Type : std::uint8_t { kNil, kBool, kInteger, kReal, kBytes, kArray, kMap, kOther };

  Type type = Type::kNil;
  std::uint32_t size = 0;  ///< Bytes, elements or pairs.
  union {
    std::int64_t integer = 0;
    double real;
    const char* bytes;
    std::size_t descendants;
  };

  std::string_view text() const { return {bytes, size}; }
  const Value* first() const { return this + 1; }
  const Value* next() const { return this + 1 + (type == Type::kArray || type == Type::kMap ? descendants : 0); }
};

/// Finds the value at the front of a stream. Its memory follows the bytes that arrived, never a size that they claim.
class Parser {
 public:
  enum class State { kComplete, kIncomplete, kMalformed };
  struct Parsed {
    State state = State::kIncomplete;
    std::size_t size = 0;          ///< Bytes that the value takes.
    const Value* value = nullptr;  ///< Lives until the next parse, and points into the input.
    std::string problem;
  };

  Parser(std::size_t max_bytes, std::size_t max_values) : max_bytes_(max_bytes), max_values_(max_values) {}

  Parsed parse(std::string_view input);

 private:
  std::size_t max_bytes_;
  std::size_t max_values_;
  std::vector<Value> values_;
};

/// Appends MessagePack to a string.
class Writer {
 public:
  explicit Writer(std::string& out) : out_(out) {}

  void nil();
  void boolean(bool value);
  void integer(std::int64_t value);
  void real(double value);
  void text(std::string_view value);
  void binary(std::string_view value);
  void array(std::size_t size);
  void map(std::size_t size);

 private:
  std::string& out_;
};

template <class T, template <class...> class Template>
inline constexpr bool kIs = false;
template <template <class...> class Template, class... Arguments>
inline constexpr bool kIs<Template<Arguments...>, Template> = true;

template <class T>
concept Named = std::is_enum_v<T> && requires(T value) { names(value); };

template <Named Enum>
constexpr std::string_view name_of(Enum value) {
  return names(value)[static_cast<std::size_t>(value)];
}

template <Named Enum>
constexpr std::optional<Enum> from_name(std::string_view name) {
  constexpr auto kNames = names(Enum{});
  for (std::size_t index = 0; index < kNames.size(); ++index) {
    if (kNames[index] == name) return static_cast<Enum>(index);
  }
  return std::nullopt;
}

template <class T>
bool is_present(const T& value) {
  if constexpr (kIs<T, std::optional>) return value.has_value();
  if constexpr (kIs<T, Essential>) return value.value != std::remove_cvref_t<decltype(value.value)>{};
  return true;
}

/// The name of an essential field that is set in `value`, at any depth. It is empty if there is none.
template <class T>
std::string_view essential_field(const T& value) {
  std::string_view found;
  if constexpr (kIs<T, std::optional>) {
    if (value) found = essential_field(*value);
  } else if constexpr (kIs<T, std::vector>) {
    for (auto item = value.begin(); item != value.end() && found.empty(); ++item) found = essential_field(*item);
  } else if constexpr (requires { T::kHasFields; }) {
    T::fields(value, [&]<class Field>(std::string_view name, const Field& field) {
      if (found.empty()) found = kIs<Field, Essential> && is_present(field) ? name : essential_field(field);
    });
  }
  return found;
}

template <class T>
void encode(Writer& out, const T& value);

template <class T>
void encode_fields(Writer& out, const T& value) {
  std::size_t count = 0;
  T::fields(value, [&](std::string_view, const auto& field) { count += is_present(field) ? 1 : 0; });
  out.map(count);
  T::fields(value, [&](std::string_view name, const auto& field) {
    if (!is_present(field)) return;
    out.text(name);
    encode(out, field);
  });
}

template <class T>
void encode(Writer& out, const T& value) {
  if constexpr (std::same_as<T, std::nullptr_t>) {
    out.nil();
  } else if constexpr (std::same_as<T, bool>) {
    out.boolean(value);
  } else if constexpr (Named<T>) {
    out.text(name_of(value));
  } else if constexpr (std::integral<T> || std::is_enum_v<T>) {
    out.integer(static_cast<std::int64_t>(value));
  } else if constexpr (std::floating_point<T>) {
    out.real(value);
  } else if constexpr (std::convertible_to<T, std::string_view>) {
    out.text(value);
  } else if constexpr (kIs<T, Binary>) {
    out.binary(value.bytes);
  } else if constexpr (kIs<T, Essential>) {
    encode(out, value.value);
  } else if constexpr (kIs<T, std::optional>) {
    encode(out, *value);
  } else if constexpr (kIs<T, std::vector>) {
    out.array(value.size());
    for (const auto& element : value) encode(out, element);
  } else if constexpr (kIs<T, std::tuple>) {
    out.array(std::tuple_size_v<T>);
    std::apply([&](const auto&... elements) { (encode(out, elements), ...); }, value);
  } else {
    encode_fields(out, value);
  }
}

/// Why a value did not fit its struct.
struct Mismatch {
  std::string_view field;
  std::string_view expected;
  /// A field that was skipped, which is no failure. It points into the parser's input.
  std::optional<std::string_view> unknown;

  std::string describe() const;

  bool expect(std::string_view kind) {
    expected = kind;
    return false;
  }
};

template <class T>
bool decode(const Value& in, T& value, Mismatch& mismatch);

template <class T>
bool decode_fields(const Value& in, T& value, Mismatch& mismatch) {
  if (in.type != Value::Type::kMap) return mismatch.expect("a map");
  const Value* key = in.first();
  for (std::uint32_t pair = 0; pair < in.size; ++pair, key = key->next()->next()) {
    if (key->type != Value::Type::kBytes) continue;
    bool known = false;
    bool fits = true;
    T::fields(value, [&](std::string_view name, auto&& field) {
      // The first byte tells most names apart, and spares a call.
      if (name.size() != key->size || name[0] != key->bytes[0] || name != key->text()) return;
      known = true;
      fits = decode(*key->next(), field, mismatch);
      if (!fits && mismatch.field.empty()) mismatch.field = name;
    });
    if (!fits) return false;
    if (!known && key->next()->type != Value::Type::kNil) mismatch.unknown = key->text();
  }
  return true;
}

/// A std::string_view field points into the parser's input afterwards.
template <class T>
bool decode(const Value& in, T& value, Mismatch& mismatch) {
  using Type = Value::Type;
  if (in.type == Type::kNil) return true;
  if constexpr (std::same_as<T, bool>) {
    if (in.type != Type::kBool) return mismatch.expect("true or false");
    value = in.integer != 0;
  } else if constexpr (Named<T>) {
    const std::optional<T> known = in.type == Type::kBytes ? from_name<T>(in.text()) : std::nullopt;
    if (!known) return mismatch.expect("one of its known names");
    value = *known;
  } else if constexpr (std::is_enum_v<T>) {
    if (in.type != Type::kInteger) return mismatch.expect("an integer");
    value = static_cast<T>(in.integer);
  } else if constexpr (std::integral<T>) {
    if (in.type != Type::kInteger || !std::in_range<T>(in.integer)) return mismatch.expect("an integer in range");
    value = static_cast<T>(in.integer);
  } else if constexpr (std::floating_point<T>) {
    if (in.type != Type::kReal && in.type != Type::kInteger) return mismatch.expect("a number");
    value = in.type == Type::kReal ? in.real : static_cast<T>(in.integer);
  } else if constexpr (std::convertible_to<T, std::string_view>) {
    if (in.type != Type::kBytes) return mismatch.expect("a string");
    value = in.text();
  } else if constexpr (kIs<T, Binary>) {
    return decode(in, value.bytes, mismatch);
  } else if constexpr (kIs<T, Essential>) {
    return decode(in, value.value, mismatch);
  } else if constexpr (kIs<T, std::optional>) {
    value = typename T::value_type{};
    return decode(in, *value, mismatch);
  } else if constexpr (kIs<T, std::vector>) {
    if (in.type != Type::kArray) return mismatch.expect("an array");
    value = T(in.size);
    const Value* item = in.first();
    for (auto& element : value) {
      if (!decode(*item, element, mismatch)) return false;
      item = item->next();
    }
  } else {
    return decode_fields(in, value, mismatch);
  }
  return true;
}

}  // namespace muster::base
