// muster.h: locks and elections.
#include "libclient/src/api/handles.h"

using namespace muster;
using namespace muster::client;

struct muster_lock final : Holding<muster_lock> {
  using Holding::Holding;

  void close(Session& session) override { session.locks().close(id); }
  void abandon(Session& session) override {
    if (session.locks().token(id) != 0) report_loss();
  }

  LockId id{};
};

muster_status muster_lock_open(muster_client* client, const char* key, const muster_lock_config* config,
                               muster_lock** lock) {
  if (lock == nullptr) return fail(MUSTER_INVALID, "muster_lock_open needs a place to put the handle");
  *lock = nullptr;
  return entry_point(client, nullptr, {}, nullptr, [&](const muster_options& /*defaults*/) {
    const muster_lock_config given = struct_of(config);
    wire::Lock request{.key = text_of(key),
                       .value = text_of(given.value),
                       .limit = given.limit != 0 ? given.limit : 1,
                       .shared = given.shared};
    require(request.limit >= 1, "a lock's limit must be at least 1");
    check_key(request.key);
    check_value(request.key, request.value);
    return std::make_shared<muster_lock>(*client, given.on_lost, given.user)
        ->add_to_client(lock, [&](Session& session, const auto& on_lost) {
          return session.locks().open(std::move(request), on_lost);
        });
  });
}

muster_status muster_lock_acquire(muster_lock* lock, int64_t wait_ms, const muster_options* options,
                                  muster_result** result) {
  return wait_for_grant(lock, wait_ms, options, result,
                        [&](Session& session, const auto&... rest) { session.locks().acquire(lock->id, rest...); });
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

void muster_lock_close(muster_lock* lock) { close_handle(lock); }

muster_status muster_leader(muster_client* client, const char* key, const muster_options* options,
                            muster_result** result) {
  return send_plain(client, options, result, [&] { return wire::Leader{text_of(key)}; });
}
