#include "agent/protocol/admission.h"

#include <fmt/format.h>

namespace muster::protocol {

std::optional<base::Error> check_admission(const core::Settings& settings, const core::Client& client,
                                           std::size_t bytes, Priority priority) {
  constexpr std::size_t kClientBytes = 64 * base::kMiB;
  const std::size_t agent_limit = 2 * settings.buffer_bytes();
  // A client that holds less than this is not the one to refuse when the agent as a whole holds too much.
  constexpr std::size_t kModestBytes = 8 * base::kKiB;

  const std::size_t agent_bytes = client.clients.request_bytes;
  // Work outlives its connection, so even modest clients must meet a limit in the end.
  const bool exhausted = agent_bytes >= 2 * agent_limit;
  const bool too_many = client.requests >= settings.max_requests;
  const bool too_large = exhausted || client.request_bytes >= kClientBytes ||
                         (agent_bytes >= agent_limit && client.request_bytes + bytes > kModestBytes);
  if ((!too_many && !too_large) || priority == Priority::kImmediate) return std::nullopt;
  const bool releases = priority == Priority::kReleases || (priority == Priority::kOpensSession && !exhausted);
  if (releases && client.requests < 2 * settings.max_requests + 2) return std::nullopt;
  return base::Error{
      base::Code::kLimit,
      too_many ? fmt::format("a client is limited to {} requests in flight (max-requests)", settings.max_requests)
               : fmt::format("requests in flight are limited to 64 MiB for a client, and {} MiB for an agent",
                             agent_limit / base::kMiB)};
}

}  // namespace muster::protocol
