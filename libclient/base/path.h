// What a key may be, and which keys lie under which.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "libclient/base/result.h"

namespace muster::base {

/// Rewrites `path` in its one spelling: a leading slash, single slashes, and none at the end. The root is "/".
[[nodiscard]] std::optional<Error> normalize(std::string& path);

bool is_normal(std::string_view path);

/// Whether `key` is `root` or lies below it, by whole segments. Both are normal.
bool within(std::string_view key, std::string_view root);

/// The path one segment up. `key` is normal, and not the root.
std::string_view parent(std::string_view key);

bool is_utf8(std::string_view text);

/// Whether `text` is UTF-8 with no control character.
bool is_printable(std::string_view text);

/// At most `bytes` from the start of `text`, ending between UTF-8 characters.
std::string_view clip(std::string_view text, std::size_t bytes);

/// The start of `text` in quotes, escaped so that it is safe in a message, a log or a terminal.
std::string quote(std::string_view text);

}  // namespace muster::base
