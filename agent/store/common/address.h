// What the URLs of all database servers have in common.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/store/common/store_error.h"

namespace muster::store {

/// Whether a host is this machine by its very name, so that plain text is safe. Nothing is looked up.
bool is_local(const std::string& host);

/// The file of authorities that this system trusts, if it has one.
std::optional<std::string> system_authorities();

/// How to rewrite a URL that is in another tool's form, or has stray characters. The advice quotes none of the URL.
std::optional<std::string_view> advice_for_foreign_url(std::string_view url);

/// Throws StoreError for a URL in which part of the password would be taken for something that gets shown.
void check_credentials_are_escaped(std::string_view url);

/// Throws StoreError unless this is a port.
unsigned parse_port(const std::string& text);

/// Whether the text contains any of the phrases.
bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases);

/// The pieces between separators; one empty piece for empty text.
std::vector<std::string> split(std::string_view text, char separator);

/// What to add to an error about the server's certificate.
inline constexpr std::string_view kCertificateAdvice =
    "; give the server's authority with sslrootcert=FILE in the URL, and if its certificate lacks this host's name, "
    "add "
    "sslmode=verify-ca";

/// What to add when the server has no TLS.
inline constexpr std::string_view kNoTlsAdvice =
    "; turn TLS on in the server, or, only on a network that you trust, add sslmode=disable to the URL";

/// Anyone can get a certificate from a public authority, so trusting those without checking the name proves nothing.
inline constexpr const char* kVerifyCaNeedsAuthority =
    "sslmode=verify-ca needs sslrootcert=FILE, with the authority that signed the server's certificate";

}  // namespace muster::store
