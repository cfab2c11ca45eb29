// An address for TCP, as people write it, and listening there.
#pragma once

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

}  // namespace muster::io
