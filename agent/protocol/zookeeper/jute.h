// Jute, ZooKeeper's encoding. A struct is its MUSTER_FIELDS in order, with no names. Numbers are big-endian, a string
// or a vector follows its size, and a size of -1 stands for null.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "libclient/base/msgpack.h"

namespace muster::protocol::zookeeper {

inline constexpr std::size_t kSizeBytes = 4;

/// Once anything has failed to fit, `ok` stays false and nothing more is read. Memory follows the bytes that are there,
/// never a size that they claim.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  bool ok() const { return ok_; }
  bool at_end() const { return rest_.empty(); }

  template <class T>
  T take() {
    T value{};
    read(value);
    return value;
  }

  /// A std::string_view points into the input afterwards. Null is read as empty, except into a std::optional.
  template <class T>
  void read(T& value) {
    if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(take<std::underlying_type_t<T>>());
    } else if constexpr (std::integral<T>) {
      std::uint64_t bits = 0;
      for (const char byte : bytes(sizeof(T))) bits = bits << 8U | static_cast<unsigned char>(byte);
      value = static_cast<T>(bits);
    } else if constexpr (std::convertible_to<T, std::string_view>) {
      value = text().value_or("");
    } else if constexpr (base::kIs<T, std::optional>) {
      value = text();
    } else if constexpr (base::kIs<T, base::Binary>) {
      read(value.bytes);
    } else if constexpr (base::kIs<T, std::vector>) {
      for (auto count = take<std::int32_t>(); count > 0 && ok_; --count) read(value.emplace_back());
    } else {
      T::fields(value, [&](std::string_view, auto&& field) { read(field); });
    }
  }

 private:
  std::string_view bytes(std::size_t size) {
    ok_ = ok_ && size <= rest_.size();
    const std::string_view taken = rest_.substr(0, ok_ ? size : 0);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::optional<std::string_view> text() {
    const auto size = take<std::int32_t>();
    if (size == -1) return std::nullopt;
    return bytes(static_cast<std::uint32_t>(size));
  }

  std::string_view rest_;
  bool ok_ = true;
};

/// Appends to a string. A type that is not a struct of fields can take part with a member `write_to(Writer&)`.
class Writer {
 public:
  explicit Writer(std::string& out) : out_(out) {}

  template <class T>
  void write(const T& value) {
    if constexpr (std::is_enum_v<T>) {
      write(static_cast<std::underlying_type_t<T>>(value));
    } else if constexpr (std::integral<T>) {
      out_.append(big_endian(value).data(), sizeof(T));
    } else if constexpr (std::convertible_to<T, std::string_view>) {
      write(static_cast<std::int32_t>(value.size()));
      out_ += value;
    } else if constexpr (base::kIs<T, std::optional>) {
      if (!value) return write(std::int32_t{-1});
      write(*value);
    } else if constexpr (base::kIs<T, base::Binary>) {
      write(value.bytes);
    } else if constexpr (base::kIs<T, std::vector>) {
      write(static_cast<std::int32_t>(value.size()));
      for (const auto& element : value) write(element);
    } else if constexpr (requires { value.write_to(*this); }) {
      value.write_to(*this);
    } else {
      T::fields(value, [&](std::string_view, const auto& field) { write(field); });
    }
  }

  /// Writes a whole frame: its size, and then the parts.
  void frame(const auto&... parts) {
    const std::size_t start = out_.size();
    out_.append(kSizeBytes, '\0');
    (write(parts), ...);
    const auto size = static_cast<std::int32_t>(out_.size() - start - kSizeBytes);
    out_.replace(start, kSizeBytes, big_endian(size).data(), kSizeBytes);
  }

 private:
  template <std::integral T>
  static std::array<char, sizeof(T)> big_endian(T value) {
    std::array<char, sizeof(T)> bytes{};
    for (std::size_t index = 0; index < sizeof(T); ++index) {
      bytes[index] = static_cast<char>(static_cast<std::uint64_t>(value) >> (8 * (sizeof(T) - 1 - index)));
    }
    return bytes;
  }

  std::string& out_;
};

/// The size that the frame at the front of a stream claims, if that much of it has come.
inline std::optional<std::size_t> frame_size(std::string_view stream) {
  if (stream.size() < kSizeBytes) return std::nullopt;
  return Reader(stream).take<std::uint32_t>();
}

}  // namespace muster::protocol::zookeeper
