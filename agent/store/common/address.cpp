#include "agent/store/common/address.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <arpa/inet.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

namespace muster::store {

bool is_local(const std::string& host) {
  if (host.empty() || host == "localhost" || host == "::1" || host[0] == '/' || host[0] == '@') return true;
  in_addr address{};
  return inet_pton(AF_INET, host.c_str(), &address) == 1 && ntohl(address.s_addr) >> 24U == IN_LOOPBACKNET;
}

std::optional<std::string> system_authorities() {
  if (const char* given = std::getenv("SSL_CERT_FILE")) return given;
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (access(path, R_OK) == 0) return path;
  }
  return std::nullopt;
}

std::optional<std::string_view> advice_for_foreign_url(std::string_view url) {
  const std::string_view scheme = url.substr(0, url.find(':'));
  if (url.find_first_of(" \t\"'") == 0 || (!url.empty() && absl::ascii_isspace(url.back()))) {
    return "it has a stray space, quote or line ending";
  }
  if (scheme == "sqlite") return std::nullopt;
  if (scheme == "jdbc") return "it is in JDBC's form; drop jdbc: and write SCHEME://USER@HOST:PORT/DATABASE";
  if (mentions(url, {"@tcp(", "/tcp(", "@unix("}) || url.starts_with("tcp(")) {
    return "it is in the form of Go's MySQL driver; write mysql://USER@HOST:PORT/DATABASE, with ?socket=PATH for a "
           "socket";
  }
  if (mentions(scheme, {"="})) return "it is a list of keywords; write postgres://USER@HOST:PORT/DATABASE?NAME=VALUE";
  if (mentions(scheme, {"+"}) && mentions(url, {"://"}))
    return "it names a driver, as SQLAlchemy does; drop the + and the driver";
  return std::nullopt;
}

void check_credentials_are_escaped(std::string_view url) {
  const std::string_view rest = url.substr(url.find("://") + 3);
  const std::size_t at = rest.find_first_of("@/?");
  const std::size_t stray = rest.find('@', at == std::string_view::npos ? at : at + 1);
  // An @ is in order in a parameter's value.
  if (stray != std::string_view::npos && (stray < rest.find('?') || stray < rest.find('=', rest.find('?')))) {
    throw StoreError("write @, / and ? in a user, password or database as %40, %2F and %3F");
  }
}

unsigned parse_port(const std::string& text) {
  unsigned port = 0;
  if (!absl::SimpleAtoi(text, &port) || port == 0 || port > 65535) throw StoreError("a port must be from 1 to 65535");
  return port;
}

bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases, [&](auto phrase) { return text.find(phrase) != std::string_view::npos; });
}

std::vector<std::string> split(std::string_view text, char separator) {
  return absl::StrSplit(absl::string_view(text.data(), text.size()), separator);
}

}  // namespace muster::store
