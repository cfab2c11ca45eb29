// muster.h: watches.
#include "libclient/src/api.h"

using namespace muster;
using namespace muster::client;

struct muster_watch final : Subscriber {
  muster_watch(muster_client& owner, muster_event_fn callback, void* data)
      : Subscriber(owner), on_event(callback), user(data) {}

  template <class Message>
  void deliver(const Message& message);
  void abandon(Session& /*session*/) override {
    deliver(wire::Event{.type = base::EventType::kEnd, .error = base::Error{base::Code::kInternal, "out of memory"}});
  }

  muster_event_fn on_event;
  void* user;
  base::WatchId id{};
  bool has_handle = false;  ///< If the caller took none, it is freed when it ends.
};

namespace {

struct EventDelivery final : Delivery {
  template <class Message>
  EventDelivery(muster_watch& to, const Message& message)
      : watch(std::static_pointer_cast<muster_watch>(to.shared_from_this())), event(message) {}

  void run() override {
    watch->unless_closed([&] { watch->on_event(&event, watch->user); });
    if (event.type == MUSTER_EVENT_END && !watch->has_handle) muster_watch_close(watch.get());
  }

  std::shared_ptr<muster_watch> watch;
  OwnedEvent event;
};

/// `open` starts the watch in the session, and gives its id.
template <class Open>
muster_status open_watch(muster_client& client, muster_event_fn on_event, void* user, const muster_options& options,
                         muster_watch** handle, Open open) {
  if (on_event == nullptr) return fail(MUSTER_INVALID, "a watch needs a callback");
  const auto watch = std::make_shared<muster_watch>(client, on_event, user);
  const std::shared_ptr<muster_client> kept = client.shared_from_this();
  muster_status status = client.adopt(watch, muster_client::LaneName::kData);
  if (status != MUSTER_OK) return status;
  watch->has_handle = handle != nullptr;
  if (handle != nullptr) *handle = watch.get();
  status = client.request(options, nullptr, [&](Session& session, Time deadline, const Completion& completion) {
    const auto deliver = [watch](const auto& message) { watch->deliver(message); };
    watch->id = open(session.watches(), deadline, deliver, completion);
  });
  if (status == MUSTER_OK) return status;
  if (handle != nullptr) *handle = nullptr;
  muster_watch_close(watch.get());
  return status;
}

}  // namespace

template <class Message>
void muster_watch::deliver(const Message& message) {
  auto delivery = std::make_unique<EventDelivery>(*this, message);
  const bool in_snapshot = delivery->event.type == MUSTER_EVENT_SNAPSHOT || delivery->event.type == MUSTER_EVENT_RESET;
  const std::size_t bytes = delivery->event.arena.size_bytes();
  client.deliver_event(id, in_snapshot, bytes, std::move(delivery));
}

const char* muster_event_name(muster_event_type type) {
  if (type == MUSTER_EVENT_LEADER) return "leader";
  if (static_cast<unsigned>(type) > MUSTER_EVENT_END) return "unknown";
  return base::name_of(static_cast<base::EventType>(type)).begin();
}

muster_status muster_watch_open(muster_client* client, const char* path, muster_event_fn on_event, void* user,
                                const muster_options* options, muster_watch** watch) {
  if (watch != nullptr) *watch = nullptr;
  const Takes takes{.flags = MUSTER_EXACT | MUSTER_SNAPSHOT | MUSTER_HISTORY, .from_revision = true};
  return entry_point(client, options, takes, nullptr, [&](const muster_options& given) {
    wire::Watch request{.path = text_of(path),
                        .exact = has(given.flags, MUSTER_EXACT),
                        .snapshot = has(given.flags, MUSTER_SNAPSHOT),
                        .history = has(given.flags, MUSTER_HISTORY)};
    if (given.from_revision < 0) return fail(MUSTER_INVALID, "a revision must not be negative");
    if (given.from_revision > 0) request.from = given.from_revision;
    if (request.snapshot && (request.from || request.history)) {
      return fail(MUSTER_INVALID, "a watch starts either with a snapshot or in the past, not both");
    }
    if (const Refusal refusal = check(request)) return fail(*refusal);
    return open_watch(*client, on_event, user, given, watch,
                      [&](Watches& watches, Time deadline, const auto& deliver, const Completion& done) {
                        return watches.open(std::move(request), deadline, deliver, done);
                      });
  });
}

muster_status muster_follow(muster_client* client, const char* key, muster_event_fn on_event, void* user,
                            const muster_options* options, muster_watch** watch) {
  if (watch != nullptr) *watch = nullptr;
  return entry_point(client, options, {}, nullptr, [&](const muster_options& given) {
    std::string name = text_of(key);
    if (const Refusal refusal = base::normalize(name)) return fail(*refusal);
    return open_watch(*client, on_event, user, given, watch,
                      [&](Watches& watches, Time deadline, const auto& deliver, const Completion& done) {
                        return watches.follow(std::move(name), deadline, deliver, deliver, done);
                      });
  });
}

void muster_watch_close(muster_watch* watch) {
  if (watch == nullptr || watch->client.inherited()) return;
  guarded([&] {
    watch->client.drop(*watch, [&](Session& session) { session.watches().close(watch->id); });
    return MUSTER_OK;
  });
}
