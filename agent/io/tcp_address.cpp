#include "agent/io/tcp_address.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cstring>
#include <limits>
#include <memory>

#include "libclient/base/path.h"

namespace muster::io {
namespace {

/// Gives errno's value if it fails.
int bind_and_listen(const Descriptor& socket, const addrinfo& address) {
  const int yes = 1;
  const int no = 0;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  // Accepted sockets inherit this, so that a small reply does not wait for the last one to be acknowledged.
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  if (address.ai_family == AF_INET6) ::setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof no);
  if (::bind(socket.get(), address.ai_addr, address.ai_addrlen) != 0) return errno;
  return ::listen(socket.get(), SOMAXCONN) == 0 ? 0 : errno;
}

/// Makes a socket for each of the host's addresses in turn, until `open` gives 0 for one and not errno's value.
base::Result<Descriptor> open_first(const TcpAddress& address, int flags, const auto& open) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int status = ::getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &first)) {
    return base::Error{base::Code::kUnavailable, ::gai_strerror(status)};
  }
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> found(first, ::freeaddrinfo);

  int error = 0;
  for (const addrinfo* each = first; each != nullptr && error != EADDRINUSE; each = each->ai_next) {
    Descriptor socket(::socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC | flags, 0));
    error = socket ? open(socket, *each) : errno;
    if (error == 0) return socket;
  }
  return base::Error{base::Code::kUnavailable, std::strerror(error)};
}

bool has_ipv6() { return static_cast<bool>(Descriptor(::socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0))); }

}  // namespace

std::optional<TcpAddress> parse_tcp_address(const std::string& text) {
  const std::size_t colon = text.rfind(':');
  std::string host = colon == std::string::npos ? "127.0.0.1" : text.substr(0, colon);
  if (host.size() > 2 && host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  } else if (host.find_first_of(":/[]") != std::string::npos) {
    return std::nullopt;
  }
  int port = 0;
  const bool numeric = absl::SimpleAtoi(colon == std::string::npos ? text : text.substr(colon + 1), &port);
  if (!numeric || port < 1 || port > std::numeric_limits<std::uint16_t>::max()) return std::nullopt;
  return TcpAddress{std::move(host), static_cast<std::uint16_t>(port)};
}

base::Result<Descriptor> listen_on(const TcpAddress& address, std::string_view option) {
  const std::string host = !address.host.empty() ? address.host : has_ipv6() ? "::" : "0.0.0.0";
  base::Result<Descriptor> socket = open_first({host, address.port}, SOCK_NONBLOCK, bind_and_listen);
  if (socket) return socket;
  return base::Error{base::Code::kUnavailable,
                     fmt::format("cannot listen on port {} of {}: {}; {} names another place", address.port,
                                 base::quote(host), socket.error().message, option)};
}

base::Result<Descriptor> connect_to(const TcpAddress& address, std::chrono::seconds timeout) {
  return open_first(address, 0, [&](const Descriptor& socket, const addrinfo& each) {
    const timeval limit{.tv_sec = timeout.count()};
    for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
      ::setsockopt(socket.get(), SOL_SOCKET, option, &limit, sizeof limit);
    if (::connect(socket.get(), each.ai_addr, each.ai_addrlen) == 0) return 0;
    return errno == EINPROGRESS ? ETIMEDOUT : errno;
  });
}

}  // namespace muster::io
