// Where the agent answers HTTP.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "libclient/base/descriptor.h"
#include "libclient/base/result.h"

namespace muster::monitor {

struct HttpAddress {
  std::string host;  ///< Empty for every interface.
  std::uint16_t port = 0;
};

/// Takes HOST:PORT, [IPV6]:PORT, :PORT for every interface, or PORT for loopback.
std::optional<HttpAddress> parse_http_address(const std::string& text);

base::Result<Descriptor> listen_on(const HttpAddress& address);

}  // namespace muster::monitor
