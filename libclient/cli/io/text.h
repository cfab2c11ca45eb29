// Bytes, numbers, ids and times as text.
#pragma once

#include <charconv>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace muster::cli {

/// `bytes` with control characters, and whatever is not UTF-8, written as `\n`, `\t`, `\r` or `\xNN`.
std::string without_controls(std::string_view bytes);

/// As much of a value as a table shows, cut between characters and ended with "..." if there is more.
std::string abridged(std::string_view bytes);

/// A session, agent or registry id as 16 hex digits. JSON has the same, since many readers round 63-bit numbers.
std::string id_text(std::uint64_t id);

/// The two largest units of `length`, such as "250ms", "12s", "3m05s" or "2d04h".
std::string age_text(std::chrono::milliseconds length);

/// A time in UTC, such as "2030-01-31T02:00:00.250Z".
std::string time_text(std::int64_t since_1970_ms);

/// Says why no lock is being granted, and for how much longer.
std::string grant_pause_text(std::chrono::milliseconds left);

/// Base64 as in RFC 4648: the standard alphabet, padded, on one line.
std::string to_base64(std::string_view bytes);

/// Nothing if `text` is not base64. Line breaks, which base64(1) adds, are allowed.
std::optional<std::string> from_base64(std::string_view text);

/// Nothing unless the whole of `text` is a number of this type. An integer may be given its `radix`.
template <class Number>
std::optional<Number> parse_number(std::string_view text, auto... radix) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, radix...);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

}  // namespace muster::cli
