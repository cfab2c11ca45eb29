// Base64 as in RFC 4648: the standard alphabet, padded, on one line.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace muster::cli {

std::string to_base64(std::string_view bytes);

/// Nothing if `text` is not base64. Line breaks, which base64(1) adds, are allowed.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace muster::cli
