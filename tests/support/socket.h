// File descriptors, and sockets on this machine.
#pragma once

#include <string>
#include <string_view>

#include "libclient/base/descriptor.h"

namespace muster::test {

/// Throws with `what` and errno unless `done`.
void require(bool done, const std::string& what);

/// Owns a file descriptor, or none.
// Each gives no descriptor on failure.
Descriptor connect_unix(const std::string& path);
Descriptor connect_loopback(int port);
Descriptor listen_loopback(int port);

/// A loopback port that is free. It is below the ephemeral range, so no client takes it while its server restarts.
int free_port();

/// Whether all was sent. It blocks if the socket does.
bool send_all(const Descriptor& socket, std::string_view bytes);

}  // namespace muster::test
