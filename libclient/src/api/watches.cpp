// muster.h: watches.
#include "libclient/src/api/handles.h"

using namespace muster;
using namespace muster::client;

struct muster_watch final : Handle {
  muster_watch(muster_client& owner, muster_event_fn callback, void* data)
      : Handle(owner), on_event(callback), user(data) {}

  template <class Message>
  void deliver(const Message& message) {
    const auto event = std::make_shared<OwnedEvent>(message);
    client.push_event(id, *event, [this, kept = shared_from_this(), event] {
      unless_closed([&] { on_event(event.get(), user); });
      if (event->type == MUSTER_EVENT_END && frees_itself) close_handle(this);
    });
  }

  void close(Session& session) override { session.watches().close(id); }
  void abandon(Session& /*session*/) override {
    deliver(wire::Event{.type = base::EventType::kEnd, .error = base::Error{base::Code::kInternal, "out of memory"}});
  }

  muster_event_fn on_event;
  void* user;
  base::WatchId id{};
};

namespace {

/// With `leader`, it follows the election at the request's path.
muster_status open_watch(muster_client& client, wire::Watch request, bool leader, muster_event_fn on_event, void* user,
                         const muster_options& options, muster_watch** result) {
  check(request);
  if (on_event == nullptr) return fail(MUSTER_INVALID, "a watch needs a callback");
  const auto watch = std::make_shared<muster_watch>(client, on_event, user);
  return open_stream(watch, options, result, [&](Session& session, Time deadline, const Completion& completion) {
    const auto deliver = [watch](const auto& message) { watch->deliver(message); };
    watch->id = leader ? session.watches().follow(request.path, deadline, deliver, deliver, completion)
                       : session.watches().open(std::move(request), deadline, deliver, completion);
  });
}

}  // namespace

const char* muster_event_name(muster_event_type type) {
  if (type == MUSTER_EVENT_LEADER) return "leader";
  if (static_cast<unsigned>(type) > MUSTER_EVENT_END) return "unknown";
  return base::name_of(static_cast<base::EventType>(type)).begin();
}

muster_status muster_watch_open(muster_client* client, const char* path, muster_event_fn on_event, void* user,
                                const muster_options* options, muster_watch** watch) {
  if (watch != nullptr) *watch = nullptr;
  const Takes takes{.flags = MUSTER_EXACT | MUSTER_SNAPSHOT | MUSTER_HISTORY | MUSTER_LOCKS, .from_revision = true};
  return entry_point(client, options, takes, nullptr, [&](const muster_options& given) {
    wire::Watch request{.path = text_of(path),
                        .exact = has(given.flags, MUSTER_EXACT),
                        .snapshot = has(given.flags, MUSTER_SNAPSHOT),
                        .history = has(given.flags, MUSTER_HISTORY),
                        .locks = has(given.flags, MUSTER_LOCKS)};
    if (request.locks && !request.history) return fail(MUSTER_INVALID, "MUSTER_LOCKS needs MUSTER_HISTORY");
    if (given.from_revision < 0) return fail(MUSTER_INVALID, "a revision must not be negative");
    if (given.from_revision > 0) request.from = given.from_revision;
    if (request.snapshot && (request.from || request.history)) {
      return fail(MUSTER_INVALID, "a watch starts either with a snapshot or in the past, not both");
    }
    return open_watch(*client, std::move(request), /*leader=*/false, on_event, user, given, watch);
  });
}

muster_status muster_follow(muster_client* client, const char* key, muster_event_fn on_event, void* user,
                            const muster_options* options, muster_watch** watch) {
  if (watch != nullptr) *watch = nullptr;
  return entry_point(client, options, {}, nullptr, [&](const muster_options& given) {
    return open_watch(*client, {.path = text_of(key)}, /*leader=*/true, on_event, user, given, watch);
  });
}

void muster_watch_pause(muster_watch* watch, bool paused) {
  with_session(client_of(watch), [&](Session& /*session*/) { watch->client.pause_watch(watch->id, paused); });
}

void muster_watch_close(muster_watch* watch) { close_handle(watch); }
