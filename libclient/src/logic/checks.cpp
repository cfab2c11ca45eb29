#include "libclient/src/logic/checks.h"

#include <limits>

#include "libclient/base/limits.h"
#include "libclient/wire/envelope.h"

namespace muster::client {
namespace {

base::Error past_limit(const std::string& what, std::size_t size, std::string_view unit, std::string_view limit) {
  return {base::Code::kLimit,
          what + " has " + std::to_string(size) + " " + std::string(unit) + "; the limit is " + std::string(limit)};
}

Refusal check_pair(auto& pair) {
  if (Refusal refusal = base::normalize(pair.key)) return refusal;
  if (pair.value.size() <= base::kMaxValueBytes) return std::nullopt;
  return past_limit("the value of " + base::quote(pair.key), pair.value.size(), "bytes", "1 MiB");
}

/// Checks the lists of conditions and steps in `request`, and then its size as a whole.
template <class Request, class... Lists>
Refusal check_lists(Request& request, Lists&... lists) {
  const std::size_t operations = (lists.size() + ...);
  if (operations == 0) return std::nullopt;
  if (operations > base::kMaxOperations) return past_limit("the transaction", operations, "operations", "1,000");

  Refusal refusal;
  std::size_t bytes = 0;
  const auto check_list = [&](auto& list) {
    for (auto& pair : list) {
      if (!refusal) refusal = check_pair(pair);
      bytes += pair.key.size() + pair.value.size();
    }
  };
  (check_list(lists), ...);
  if (refusal || bytes < base::kMaxRequestBytes / 2) return refusal;

  if (bytes <= base::kMaxRequestBytes) {
    std::string frame;
    request.timeout_ms = std::numeric_limits<std::int32_t>::max();
    wire::write_request(frame, std::numeric_limits<wire::RequestId>::max(), request);
    bytes = frame.size();
  }
  if (bytes > base::kMaxRequestBytes) return past_limit("the request", bytes, "bytes", "4 MiB");
  return std::nullopt;
}

}  // namespace

Refusal check(wire::Put& request) {
  if (Refusal refusal = check_pair(request)) return refusal;
  return check_lists(request, request.conditions);
}

Refusal check(wire::Delete& request) {
  if (Refusal refusal = base::normalize(request.key)) return refusal;
  return check_lists(request, request.conditions);
}

Refusal check(wire::Txn& request) {
  return check_lists(request, request.conditions, request.then_steps, request.else_steps);
}

Refusal check(wire::Lock& request) {
  if (request.limit < 1) return base::Error{base::Code::kInvalid, "a lock's limit must be at least 1"};
  return check_pair(request);
}

Refusal check_job_name(std::string_view what, std::string_view name) {
  if (!name.empty() && name.size() <= base::kMaxNameBytes) return std::nullopt;
  return base::Error{name.empty() ? base::Code::kInvalid : base::Code::kLimit,
                     "a job's " + std::string(what) + " must have from 1 to 255 bytes"};
}

}  // namespace muster::client
