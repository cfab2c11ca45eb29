// What every function of muster.h does on its way in.
#pragma once

#include <exception>
#include <string>

#include "libclient/src/client.h"

namespace muster::client {

/// Keeps exceptions from reaching C.
template <class Body>
muster_status guarded(Body body) noexcept {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    return fail(MUSTER_INTERNAL, "out of memory");
  } catch (const std::exception& problem) {
    return fail(MUSTER_INTERNAL, problem.what());
  }
}

/// Refuses a missing client, and one of the parent process, whose mutex may have been held at the fork.
muster_status admit(const muster_client* client) noexcept;

/// The options that a call takes, beside the timeout and the completion.
struct Takes {
  unsigned flags = 0;
  bool conditions = false;
  bool from_revision = false;
};

muster_status admit(const muster_client* client, const muster_options& options, const Takes& takes) noexcept;

/// Checks the client and the options, and then runs `body` with options that are not NULL.
template <class Body>
muster_status entry_point(muster_client* client, const muster_options* options, const Takes& takes,
                          muster_result** result, Body body) noexcept {
  static constexpr muster_options kDefaults{};
  if (result != nullptr) *result = nullptr;
  const muster_options& given = options != nullptr ? *options : kDefaults;
  if (const muster_status status = admit(client, given, takes); status != MUSTER_OK) return status;
  return guarded([&] { return body(given); });
}

/// Runs `action` on the session, with no request.
template <class Action>
muster_status with_session(muster_client* client, Action action) noexcept {
  if (const muster_status status = admit(client); status != MUSTER_OK) return status;
  return guarded([&] { return client->use(action); });
}

/// Checks a request against the limits, and sends it.
template <class Request>
muster_status send(muster_client& client, Request request, const muster_options& options, muster_result** result) {
  if (const Refusal refusal = check(request)) return fail(*refusal);
  return client.request(options, result, [&request](Session& session, Time deadline, const Completion& completion) {
    if constexpr (std::same_as<typename Request::Reply, wire::Page>) {
      session.list(std::move(request), deadline, completion);
    } else {
      session.submit(std::move(request), deadline, completion);
    }
  });
}

/// NULL reads as empty, which no key may be.
inline std::string text_of(const char* text) { return text != nullptr ? text : ""; }
inline std::string text_of(muster_bytes bytes) { return bytes.size != 0 ? std::string(bytes.data, bytes.size) : ""; }
inline bool is_valid(muster_bytes bytes) { return bytes.data != nullptr || bytes.size == 0; }
inline bool has(unsigned flags, unsigned flag) { return (flags & flag) != 0; }

inline constexpr std::string_view kNullValue = "a value has a size, but its data is NULL";

}  // namespace muster::client
