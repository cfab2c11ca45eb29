#include "libclient/cli/io/base64.h"

#include <absl/strings/escaping.h>

namespace muster::cli {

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
