#include "agent/store/mysql/verify_ca.h"

#include <errmsg.h>
#include <openssl/ssl.h>

#include <cstdio>
#include <string_view>

// ma_pvio.h needs these two to declare the type that holds OpenSSL's connection.
#define HAVE_TLS
using uchar = unsigned char;
#include <ma_pvio.h>
#include <mysql/plugin_auth.h>

namespace muster::store {
namespace {

constexpr const char* kPluginName = "muster_verify_ca";

/// As in mysql/client_plugin.h, which cannot be used: it includes a header that Debian does not install.
struct AuthenticationPlugin {
  st_mysql_client_plugin header;
  int (*authenticate_user)(MYSQL_PLUGIN_VIO*, MYSQL*);
  void* hash_password = nullptr;
};
constexpr int kAuthenticationPluginType = 2;
constexpr unsigned kAuthenticationPluginVersion = 0x0101;

/// Null allows every plugin.
void allow_only_plugin([[maybe_unused]] MYSQL* connection, [[maybe_unused]] const char* name) {
#if MARIADB_PACKAGE_VERSION_ID >= 30300
  mysql_optionsv(connection, MARIADB_OPT_RESTRICTED_AUTH, name);
#endif
}

int fail_login(MYSQL* connection, const char* message) {
  connection->net.last_errno = CR_SSL_CONNECTION_ERROR;
  std::snprintf(connection->net.last_error, sizeof connection->net.last_error, "%s", message);
  return CR_ERROR;
}

// An authentication plugin is the only code of ours that runs between the server's greeting and the login. This one
// sends no password. The server does not know it, and so asks the library to switch to the account's real plugin.
int start_tls_and_verify(MYSQL_PLUGIN_VIO* channel, MYSQL* connection) {
  if ((connection->server_capabilities & CLIENT_SSL) == 0)
    return fail_login(connection, "the server does not support TLS");
  if (channel->write_packet(channel, nullptr, 0) != 0) return CR_ERROR;
  if (!has_trusted_authority(connection)) return fail_login(connection, "the server's certificate is not trusted");
  allow_only_plugin(connection, nullptr);
  return CR_OK;
}

}  // namespace

void require_trusted_authority(MYSQL* connection) {
  static AuthenticationPlugin plugin{
      {.type = kAuthenticationPluginType, .interface_version = kAuthenticationPluginVersion, .name = kPluginName},
      start_tls_and_verify};
  [[maybe_unused]] static const auto* registered = mysql_client_register_plugin(connection, &plugin.header);
  mysql_options(connection, MYSQL_DEFAULT_AUTH, kPluginName);
  allow_only_plugin(connection, kPluginName);
}

// Releases of the library differ in whether they act on OpenSSL's verdict, so this asks OpenSSL.
bool has_trusted_authority(MYSQL* connection) {
  const char* library = "";
  mariadb_get_infov(connection, MARIADB_TLS_LIBRARY, static_cast<void*>(&library));
  if (mysql_get_ssl_cipher(connection) == nullptr || !std::string_view(library).starts_with("OpenSSL")) return false;
  const auto* tls = static_cast<const SSL*>(connection->net.pvio->ctls->ssl);
  return SSL_get_peer_cert_chain(tls) != nullptr && SSL_get_verify_result(tls) == X509_V_OK;
}

}  // namespace muster::store
