#include "libclient/cli/io/text.h"

#include <absl/strings/escaping.h>
#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "libclient/base/path.h"

namespace muster::cli {

std::string without_controls(std::string_view bytes) {
  if (base::is_printable(bytes)) return std::string(bytes);
  std::string text;
  while (!bytes.empty()) {
    const auto first = static_cast<unsigned char>(bytes.front());
    const std::string_view character = bytes.substr(0, std::max(std::countl_one(first), 1));
    if (base::is_printable(character)) {
      text += character;
      bytes.remove_prefix(character.size());
    } else {
      const std::string in_hex = "\\x" + absl::BytesToHexString(std::string(1, bytes.front()));
      text += first == '\n' ? "\\n" : first == '\t' ? "\\t" : first == '\r' ? "\\r" : in_hex;
      bytes.remove_prefix(1);
    }
  }
  return text;
}

std::string abridged(std::string_view bytes) {
  constexpr std::size_t kShownBytes = 60;
  return std::string(base::clip(bytes, kShownBytes)) + (bytes.size() > kShownBytes ? "..." : "");
}

std::string id_text(std::uint64_t id) { return fmt::format("{:016x}", id); }

std::string age_text(std::chrono::milliseconds length) {
  using namespace std::chrono_literals;
  length = std::max(length, 0ms);
  if (length < 1s) return fmt::format("{}ms", length.count());
  if (length < 1min) return fmt::format("{}s", length / 1s);
  if (length < 1h) return fmt::format("{}m{:02}s", length / 1min, length % 1min / 1s);
  if (length < 24h) return fmt::format("{}h{:02}m", length / 1h, length % 1h / 1min);
  return fmt::format("{}d{:02}h", length / 24h, length % 24h / 1h);
}

std::string time_text(std::int64_t since_1970_ms) {
  return fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(since_1970_ms / 1000), since_1970_ms % 1000);
}

std::string grant_pause_text(std::chrono::milliseconds left) {
  return fmt::format("no lock is granted for another {}, because the database failed over and may have lost commits",
                     age_text(std::chrono::ceil<std::chrono::seconds>(left)));
}

std::string to_base64(std::string_view bytes) { return absl::Base64Escape({bytes.data(), bytes.size()}); }

std::optional<std::string> from_base64(std::string_view text) {
  std::string line(text);
  std::erase_if(line, [](char byte) { return byte == '\n' || byte == '\r'; });
  std::string bytes;
  // Abseil also accepts spaces and missing padding, so the result is encoded again and compared.
  if (!absl::Base64Unescape(line, &bytes) || to_base64(bytes) != line) return std::nullopt;
  return bytes;
}

}  // namespace muster::cli
