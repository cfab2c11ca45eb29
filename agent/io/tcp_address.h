// An address for TCP, as people write it, and sockets for it.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "libclient/base/descriptor.h"
#include "libclient/base/result.h"

namespace muster::io {

struct TcpAddress {
  std::string host;  ///< Empty for every interface.
  std::uint16_t port = 0;
};

/// Takes HOST:PORT, [IPV6]:PORT, :PORT for every interface, or PORT for loopback.
std::optional<TcpAddress> parse_tcp_address(const std::string& text);

/// An error names `option` as the way to choose another address.
base::Result<Descriptor> listen_on(const TcpAddress& address, std::string_view option);
/// Gives a socket that blocks, for at most `timeout` at a time.
base::Result<Descriptor> connect_to(const TcpAddress& address, std::chrono::seconds timeout);

}  // namespace muster::io
