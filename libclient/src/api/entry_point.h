// The checks that every function of muster.h makes before it does its work.
#pragma once

#include <algorithm>
#include <exception>
#include <span>
#include <string>

#include "libclient/src/api/checks.h"
#include "libclient/src/runtime/client.h"

namespace muster::client {

/// Keeps exceptions from reaching C. A bad argument is thrown as a base::Error, always before the session is used.
template <class Body>
muster_status guarded(Body body) noexcept {
  try {
    return body();
  } catch (const base::Error& refusal) {
    return fail(refusal);
  } catch (const std::bad_alloc&) {
    return fail(MUSTER_INTERNAL, "out of memory");
  } catch (const std::exception& problem) {
    return fail(MUSTER_INTERNAL, problem.what());
  }
}

/// Runs `body`, unless the client is missing or is the parent process's, whose mutex may have been held at the fork.
template <class Body>
muster_status with_client(const muster_client* client, Body body) noexcept {
  if (client == nullptr) return fail(MUSTER_INVALID, "the handle is NULL");
  if (client->inherited())
    return fail(MUSTER_CLOSED, "the handle belongs to the parent process; open one in the child");
  return guarded(body);
}

/// Refuses a struct with a field of a later release, since to ignore the field could change what the call means.
template <class T>
void check_reserved(const T& given) {
  if constexpr (requires { given.reserved; }) {
    require(std::ranges::all_of(given.reserved, std::logical_not()),
            "a struct has a field that this libmuster is too old to know, or it did not start from zero",
            base::Code::kUnsupported);
  }
}

/// A struct that the caller filled. NULL stands for one of defaults.
template <class T>
T struct_of(const T* given) {
  if (given == nullptr) return {};
  check_reserved(*given);
  return *given;
}

/// The options that a call takes, beside the timeout and the completion.
struct Takes {
  unsigned flags = 0;
  bool conditions = false;
  bool from_revision = false;
  bool ttl = false;
};

void check_options(const muster_options& options, const Takes& takes);

/// Checks the client and the options, and then runs `body` with options that are not NULL.
template <class Body>
muster_status entry_point(muster_client* client, const muster_options* options, const Takes& takes,
                          muster_result** result, Body body) noexcept {
  if (result != nullptr) *result = nullptr;
  return with_client(client, [&] {
    const muster_options given = struct_of(options);
    check_options(given, takes);
    return body(given);
  });
}

/// Runs `action` on the session, with no request.
template <class Action>
muster_status with_session(muster_client* client, Action action) noexcept {
  return with_client(client, [&] { return client->with_session(action); });
}

/// Checks a request against the limits, and sends it.
template <class Request>
muster_status send(muster_client& client, Request request, const muster_options& options, muster_result** result) {
  check(request);
  return client.request(options, result, [&request](Session& session, Time deadline, const Completion& completion) {
    session.submit(std::move(request), deadline, completion);
  });
}

/// The whole of a call that takes no flags, and sends one request.
template <class MakeRequest>
muster_status send_plain(muster_client* client, const muster_options* options, muster_result** result,
                         MakeRequest make) {
  return entry_point(client, options, {}, result,
                     [&](const auto& given) { return send(*client, make(), given, result); });
}

/// NULL reads as empty, which no key may be.
inline std::string text_of(const char* text) { return text != nullptr ? text : ""; }

inline std::string text_of(muster_bytes bytes) {
  require(bytes.data != nullptr || bytes.size == 0, "a value has a size, but its data is NULL");
  return bytes.size != 0 ? std::string(bytes.data, bytes.size) : "";
}

template <class T>
std::span<const T> span_of(const T* items, std::size_t count, const std::string& what) {
  require(items != nullptr || count == 0, "there is a count of " + what + ", but they are NULL");
  const std::span<const T> span(items, count);
  for (const T& item : span) check_reserved(item);
  return span;
}

inline bool has(unsigned flags, unsigned flag) { return (flags & flag) != 0; }

}  // namespace muster::client
