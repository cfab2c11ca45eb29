// Opening and closing locks, tasks, watches and subscriptions.
#pragma once

#include "libclient/src/api/entry_point.h"

namespace muster::client {

inline muster_client* client_of(Handle* handle) { return handle != nullptr ? &handle->client : nullptr; }

inline void close_handle(Handle* handle) noexcept {
  if (handle == nullptr || handle->client.inherited()) return;
  guarded([&] {
    handle->client.close_handle(*handle);
    return MUSTER_OK;
  });
}

/// A lock or a task: something that the session holds, and can lose. `Self` is the C type.
template <class Self>
struct Holding : Handle {
  // NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): the C types inherit this constructor.
  Holding(muster_client& owner, void (*callback)(Self*, void*), void* data)
      : Handle(owner), on_loss(callback), user(data) {}

  /// `open` makes its counterpart in the session. It is given the function that reports a loss.
  template <class Open>
  muster_status add_to_client(Self** result, Open open) {
    Self* const self = static_cast<Self*>(this);
    muster_status status = client.with_session(
        [&](Session& session) { self->id = open(session, [this, kept = shared_from_this()] { report_loss(); }); });
    if (status == MUSTER_OK)
      status = client.add_handle(shared_from_this(), on_loss != nullptr ? &client.urgent : nullptr);
    if (status == MUSTER_OK) *result = self;
    return status;
  }

  void report_loss() {
    if (on_loss == nullptr) return;
    client.urgent.push(
        [this, kept = shared_from_this()] { unless_closed([this] { on_loss(static_cast<Self*>(this), user); }); });
  }

  void (*on_loss)(Self*, void*);
  void* user;
};

/// The whole of a call that waits up to `wait_ms` for a lock or a task. `start` is also given the end of the wait.
template <class Start>
muster_status wait_for_grant(Handle* handle, std::int64_t wait_ms, const muster_options* options,
                             muster_result** result, Start start) {
  return entry_point(client_of(handle), options, {}, result, [&](const muster_options& given) {
    if (wait_ms < MUSTER_FOREVER)
      return fail(MUSTER_INVALID, "a wait must not be negative, unless it is MUSTER_FOREVER");
    return handle->client.request(given, result, [&](Session& session, Time deadline, const Completion& completion) {
      start(session, after(session.now(), wait_ms), deadline, completion);
    });
  });
}

/// Opens a watch or a subscription. `*result` is set before `start` runs, since callbacks may come before this returns.
template <class Stream>
muster_status open_stream(const std::shared_ptr<Stream>& stream, const muster_options& options, Stream** result,
                          const Client::Start& start) {
  const std::shared_ptr<Client> client = stream->client.shared_from_this();
  muster_status status = client->add_handle(stream, &client->ordered);
  if (status != MUSTER_OK) return status;
  stream->frees_itself = result == nullptr;
  if (result != nullptr) *result = stream.get();
  status = client->request(options, nullptr, start);
  if (status == MUSTER_OK) return status;
  if (result != nullptr) *result = nullptr;
  close_handle(stream.get());
  return status;
}

}  // namespace muster::client
