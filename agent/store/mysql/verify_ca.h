// sslmode=verify-ca, which MariaDB Connector/C lacks.
#pragma once

#include <mysql.h>

namespace muster::store {

/// Makes the coming login fail, before any use of the password, unless the connection has TLS and the server's
/// certificate comes from a trusted authority. By itself the library either checks the host's name too, or else falls
/// back to plain text.
void require_trusted_authority(MYSQL* connection);

/// Whether the connection has TLS, with a certificate from a trusted authority.
bool has_trusted_authority(MYSQL* connection);

}  // namespace muster::store
