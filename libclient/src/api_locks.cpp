// muster.h: locks and elections.
#include "libclient/src/api.h"

using namespace muster;
using namespace muster::client;

struct muster_lock final : Subscriber {
  muster_lock(muster_client& owner, const muster_lock_config& config)
      : Subscriber(owner), on_lost(config.on_lost), user(config.user) {}

  void report_loss() {
    if (on_lost == nullptr) return;
    client.deliver_urgently(
        delivery_of([this, kept = shared_from_this()] { unless_closed([this] { on_lost(this, user); }); }));
  }

  void abandon(Session& session) override {
    if (session.locks().token(id) != 0) report_loss();
  }

  void (*on_lost)(muster_lock*, void*);
  void* user;
  LockId id{};
};

namespace {

muster_client* client_of(muster_lock* lock) { return lock != nullptr ? &lock->client : nullptr; }

}  // namespace

muster_status muster_lock_open(muster_client* client, const char* key, const muster_lock_config* config,
                               muster_lock** lock) {
  if (lock == nullptr) return fail(MUSTER_INVALID, "muster_lock_open needs a place to put the handle");
  *lock = nullptr;
  return entry_point(client, nullptr, {}, nullptr, [&](const muster_options& /*defaults*/) {
    const muster_lock_config given = config != nullptr ? *config : muster_lock_config{};
    if (!is_valid(given.value)) return fail(MUSTER_INVALID, kNullValue);
    wire::Lock request{.key = text_of(key), .value = text_of(given.value), .limit = given.limit != 0 ? given.limit : 1};
    if (const Refusal refusal = check(request)) return fail(*refusal);

    const auto made = std::make_shared<muster_lock>(*client, given);
    muster_status status = client->use([&](Session& session) {
      made->id = session.locks().open(std::move(request), [made] { made->report_loss(); });
    });
    if (status != MUSTER_OK) return status;
    status =
        client->adopt(made, given.on_lost != nullptr ? std::optional(muster_client::LaneName::kUrgent) : std::nullopt);
    if (status == MUSTER_OK) *lock = made.get();
    return status;
  });
}

muster_status muster_lock_acquire(muster_lock* lock, int64_t wait_ms, const muster_options* options,
                                  muster_result** result) {
  return entry_point(client_of(lock), options, {}, result, [&](const muster_options& given) {
    if (wait_ms < MUSTER_FOREVER)
      return fail(MUSTER_INVALID, "a wait must not be negative, unless it is MUSTER_FOREVER");
    return lock->client.request(given, result, [&](Session& session, Time deadline, const Completion& completion) {
      session.locks().acquire(lock->id, after(session.now(), wait_ms), deadline, completion);
    });
  });
}

void muster_lock_cancel(muster_lock* lock) {
  with_session(client_of(lock), [&](Session& session) { session.locks().cancel(lock->id); });
}

muster_status muster_lock_release(muster_lock* lock, const muster_options* options) {
  return entry_point(client_of(lock), options, {}, nullptr, [&](const muster_options& given) {
    return lock->client.request(given, nullptr, [&](Session& session, Time deadline, const Completion& completion) {
      session.locks().release(lock->id, deadline, completion);
    });
  });
}

int64_t muster_lock_token(muster_lock* lock) {
  base::Revision token = 0;
  with_session(client_of(lock), [&](Session& session) { token = session.locks().token(lock->id); });
  return token;
}

int64_t muster_lock_deadline_ms(muster_lock* lock) {
  Time deadline;
  with_session(client_of(lock), [&](Session& session) { deadline = session.locks().deadline(lock->id); });
  return std::chrono::floor<milliseconds>(deadline.time_since_epoch()).count();
}

void muster_lock_close(muster_lock* lock) {
  if (lock == nullptr || lock->client.inherited()) return;
  guarded([&] {
    lock->client.drop(*lock, [&](Session& session) { session.locks().close(lock->id); });
    return MUSTER_OK;
  });
}

muster_status muster_leader(muster_client* client, const char* key, const muster_options* options,
                            muster_result** result) {
  return entry_point(client, options, {}, result,
                     [&](const auto& given) { return send(*client, wire::Leader{text_of(key)}, given, result); });
}
