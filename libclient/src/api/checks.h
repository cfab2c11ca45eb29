// The checks on a caller's arguments, made before a request is sent. An agent would refuse it too, but a message past a
// limit costs the connection. Each throws base::Error, and rewrites keys in their one spelling.
#pragma once

#include "libclient/base/path.h"
#include "libclient/base/result.h"
#include "libclient/wire/key_messages.h"

namespace muster::client {

inline void require(bool holds, std::string_view message, base::Code code = base::Code::kInvalid) {
  if (!holds) throw base::Error{code, std::string(message)};
}

inline void check_key(std::string& key) {
  if (const auto refusal = base::normalize(key)) throw base::Error(*refusal);
}

void check_value(const std::string& key, std::string_view value);
/// `what` is "label" or "type".
void check_job_name(const std::string& what, std::string_view name);

void check(wire::Put& request);
void check(wire::Add& request);
void check(wire::Delete& request);
void check(wire::Txn& request);

template <class Request>
void check(Request& request) {
  if constexpr (requires { request.key; }) check_key(request.key);
  if constexpr (requires { request.path; }) check_key(request.path);
}

}  // namespace muster::client
