// What the URLs of all database servers have in common.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace muster::store {

/// Whether a host is this machine by its very name, so that plain text is safe. Nothing is looked up.
bool is_local(const std::string& host);

/// The file of authorities that this system trusts, if it has one.
std::optional<std::string> system_authorities();

/// Throws StoreError for a URL in which part of the password would be taken for something that gets shown.
void check_credentials_are_escaped(std::string_view url);

/// Throws StoreError unless this is a port.
unsigned parse_port(const std::string& text);

/// The pieces between separators; one empty piece for empty text.
std::vector<std::string> split(std::string_view text, char separator);

/// What to add to an error about TLS.
inline constexpr std::string_view kTlsAdvice =
    "; to trust the server's authority add sslrootcert=FILE to the URL, or else ask for less with sslmode=require "
    "(encrypted, but not verified) or sslmode=disable (plain text)";

}  // namespace muster::store
