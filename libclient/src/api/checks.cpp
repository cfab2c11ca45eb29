#include "libclient/src/api/checks.h"

#include <limits>

#include "libclient/base/limits.h"
#include "libclient/wire/envelope.h"

namespace muster::client {
namespace {

base::Error past_limit(const std::string& what, std::size_t size, std::string_view unit, std::string_view limit) {
  return {base::Code::kLimit,
          what + " has " + std::to_string(size) + " " + std::string(unit) + "; the limit is " + std::string(limit)};
}

/// Checks the lists of conditions and steps in `request`, and then its size as a whole.
template <class Request, class... Lists>
void check_lists(Request& request, Lists&... lists) {
  const std::size_t operations = (lists.size() + ...);
  if (operations > base::kMaxOperations) throw past_limit("the transaction", operations, "operations", "1,000");

  std::size_t bytes = 0;
  const auto check_list = [&](auto& list) {
    for (auto& item : list) {
      check_key(item.key);
      check_value(item.key, item.value);
      bytes += item.key.size() + item.value.size();
    }
  };
  (check_list(lists), ...);
  // Only near the limit is it worth encoding the request to learn its exact size.
  if (bytes >= base::kMaxRequestBytes / 2 && bytes <= base::kMaxRequestBytes) {
    std::string frame;
    request.timeout_ms = std::numeric_limits<std::int32_t>::max();
    wire::write_request(frame, std::numeric_limits<wire::RequestId>::max(), request);
    bytes = frame.size();
  }
  if (bytes > base::kMaxRequestBytes) throw past_limit("the request", bytes, "bytes", "4 MiB");
}

}  // namespace

void check_value(const std::string& key, std::string_view value) {
  if (value.size() > base::kMaxValueBytes)
    throw past_limit("the value of " + base::quote(key), value.size(), "bytes", "1 MiB");
}

void check_job_name(const std::string& what, std::string_view name) {
  require(!name.empty() && name.size() <= base::kMaxNameBytes, "a job's " + what + " must have from 1 to 255 bytes",
          name.empty() ? base::Code::kInvalid : base::Code::kLimit);
}

void check(wire::Put& request) {
  check_key(request.key);
  check_value(request.key, request.value);
  check_lists(request, request.conditions);
}

void check(wire::Add& request) {
  check_key(request.key);
  check_lists(request, request.conditions);
}

void check(wire::Delete& request) {
  check_key(request.key);
  check_lists(request, request.conditions);
}

void check(wire::Txn& request) { check_lists(request, request.conditions, request.then_steps, request.else_steps); }

}  // namespace muster::client
