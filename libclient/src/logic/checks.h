// The limits, applied before a request is sent. An agent would refuse it too, but a message past a limit costs the
// connection. Each check also rewrites keys in their one spelling.
#pragma once

#include <optional>

#include "libclient/base/path.h"
#include "libclient/wire/key_messages.h"
#include "libclient/wire/lock_messages.h"

namespace muster::client {

using Refusal = std::optional<base::Error>;

Refusal check(wire::Put& request);
Refusal check(wire::Delete& request);
Refusal check(wire::Txn& request);
Refusal check(wire::Lock& request);
/// `what` is "label" or "type".
Refusal check_job_name(std::string_view what, std::string_view name);

template <class Request>
Refusal check(Request& request) {
  if constexpr (requires { request.key; }) return base::normalize(request.key);
  if constexpr (requires { request.path; }) return base::normalize(request.path);
  return std::nullopt;
}

}  // namespace muster::client
