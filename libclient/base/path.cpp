#include "libclient/base/path.h"

#include <utf8/core.h>

#include <algorithm>

#include "libclient/base/limits.h"

namespace muster::base {
namespace {

/// C0, DEL and C1. In UTF-8 a C1 control is the byte C2 followed by 80 to 9F.
bool control_at(std::string_view text, std::size_t at) {
  const auto byte = static_cast<unsigned char>(text[at]);
  if (byte == 0xc2) return at + 1 < text.size() && static_cast<unsigned char>(text[at + 1]) < 0xa0;
  return byte < 0x20 || byte == 0x7f;
}

[[gnu::cold]] Error bad_key(std::string_view key, std::string_view reason) {
  return {Code::kInvalid, "the key " + quote(key) + " " + std::string(reason)};
}

}  // namespace

bool is_utf8(std::string_view text) { return utf8::is_valid(text.begin(), text.end()); }

bool is_printable(std::string_view text) {
  if (std::ranges::all_of(text, [](char byte) { return byte >= ' ' && byte <= '~'; })) return true;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (control_at(text, at)) return false;
  }
  return is_utf8(text);
}

std::string_view clip(std::string_view text, std::size_t bytes) {
  while (bytes > 0 && bytes < text.size() && (text[bytes] & 0xc0) == 0x80) --bytes;
  return text.substr(0, bytes);
}

std::string quote(std::string_view text) {
  constexpr std::size_t kShownBytes = 120;
  constexpr std::string_view kHex = "0123456789abcdef";
  const std::string_view shown = clip(text, kShownBytes);
  const bool printable = is_printable(shown);
  std::string result = "'";
  for (const char byte : shown) {
    if (printable || (byte >= ' ' && byte <= '~')) {
      result += byte;
    } else {
      result += {'\\', 'x', kHex[(byte >> 4) & 15], kHex[byte & 15]};
    }
  }
  return result + (shown.size() < text.size() ? "...'" : "'");
}

std::optional<Error> normalize(std::string& path) {
  if (path.empty()) return Error{Code::kInvalid, "the key is empty"};
  if (!is_printable(path)) return bad_key(path, is_utf8(path) ? "holds a control character" : "is not UTF-8");
  if (path.front() != '/') path.insert(0, 1, '/');
  path.erase(std::unique(path.begin(), path.end(), [](char a, char b) { return a == '/' && b == '/'; }), path.end());
  if (path.size() > 1 && path.back() == '/') path.pop_back();
  if (path.size() > kMaxKeyBytes) {
    return Error{Code::kLimit,
                 "the key " + quote(path) + " has " + std::to_string(path.size()) + " bytes; the limit is 1,024"};
  }
  for (std::size_t dot = path.find("/."); dot != std::string::npos; dot = path.find("/.", dot + 1)) {
    const std::string_view segment = std::string_view(path).substr(dot + 1, path.find('/', dot + 1) - dot - 1);
    if (segment == "." || segment == "..") return bad_key(path, "has a '.' or '..' segment");
  }
  return std::nullopt;
}

bool is_normal(std::string_view path) {
  std::string normal(path);
  return !normalize(normal) && normal == path;
}

bool within(std::string_view key, std::string_view root) {
  return root == "/" || (key.starts_with(root) && (key.size() == root.size() || key[root.size()] == '/'));
}

std::string_view parent(std::string_view key) { return key.substr(0, std::max<std::size_t>(key.rfind('/'), 1)); }

}  // namespace muster::base
