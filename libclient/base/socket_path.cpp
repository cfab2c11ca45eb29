#include "libclient/base/socket_path.h"

#include <string>

#include "libclient/base/path.h"

namespace muster::base {
namespace {

bool is_network_address(std::string_view text) {
  const std::string_view first_segment = text.substr(0, text.find('/'));
  return first_segment.find(':') != std::string_view::npos || text == "localhost" ||
         text.find_first_not_of("0123456789.") == std::string_view::npos;
}

const char* problem_with(std::string_view path) {
  if (path.empty()) return "is empty";
  if (path.size() > kMaxSocketPathBytes) return "is over the limit of 107 bytes";
  if (path.starts_with("unix:")) return "is a URL; give the path alone, as in /run/muster/agent.sock";
  if (path.starts_with('~') || path.starts_with('$')) return "has a ~ or $ that no shell expanded; write it in full";
  if (path.starts_with('@')) return "names an abstract socket, which has no permissions; give a file's path";
  if (path.ends_with('/') || path == "." || path == "..") return "names a directory; add a name, such as agent.sock";
  if (is_network_address(path)) {
    return "looks like a network address; an agent serves only its own host, on a Unix socket such as "
           "/run/muster/agent.sock";
  }
  if (path.find_first_of(" \t\"'") == 0 || path.ends_with(' ') ||
      path.find_first_of("\r\n") != std::string_view::npos) {
    return "has a stray space, quote or line ending";
  }
  return nullptr;
}

}  // namespace

std::optional<Error> check_socket_path(std::string_view path) {
  const char* problem = problem_with(path);
  if (problem == nullptr) return std::nullopt;
  // A database's URL that was given here by mistake may hold a password.
  const std::size_t at = path.rfind('@');
  const bool hide = at != std::string_view::npos && path.find(':') < at;
  const std::string shown = hide ? "..." + std::string(path.substr(at)) : std::string(path);
  return Error{Code::kInvalid, "the socket path " + quote(shown.substr(0, shown.find('?'))) + " " + problem};
}

}  // namespace muster::base
