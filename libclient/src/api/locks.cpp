// muster.h: locks, elections, and the once-a-period rule.
#include <sys/utsname.h>

#include "libclient/src/api/handles.h"

using namespace muster;
using namespace muster::client;

struct muster_lock final : Holding<muster_lock> {
  using Holding::Holding;

  void close(Session& session) override { session.locks().close(id); }
  void abandon(Session& session) override {
    if (session.locks().token(id) != 0) report_loss();
  }

  OncePer& runs(Session& session) {
    if (!once_per) once_per = session.once_per(key);
    return *once_per;
  }

  LockId id{};
  std::string key;
  std::shared_ptr<OncePer> once_per;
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
    const auto made = std::make_shared<muster_lock>(*client, given.on_lost, given.user);
    made->key = request.key;
    return made->add_to_client(
        lock, [&](Session& session, const auto& on_lost) { return session.locks().open(std::move(request), on_lost); });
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

muster_status muster_once_begin(muster_lock* lock, int64_t period_ms, int64_t at_ms, const muster_options* options,
                                muster_result** result) {
  return entry_point(client_of(lock), options, {MUSTER_DRY_RUN}, result, [&](const muster_options& given) {
    require(period_ms > 0 && at_ms >= 0, "a period must be more than zero, and its time must not be negative");
    const auto now_ms = std::chrono::floor<milliseconds>(std::chrono::system_clock::now().time_since_epoch()).count();
    require(at_ms - now_ms <= period_ms, "the time is over a period ahead, and would stop all runs until then");
    utsname machine{};
    uname(&machine);
    Run run{.state = RunState::kRunning,
            .period_start_ms = OncePer::period_start(at_ms != 0 ? at_ms : now_ms, period_ms),
            .period_ms = period_ms,
            .started_ms = now_ms,
            .host = machine.nodename};
    return lock->client.request(given, result, [&](Session& session, Time deadline, const Completion& completion) {
      run.token = session.locks().token(lock->id);
      lock->runs(session).begin(run, has(given.flags, MUSTER_DRY_RUN), deadline, completion);
    });
  });
}

muster_status muster_once_end(muster_lock* lock, bool started, int64_t exit_status, const muster_options* options) {
  return entry_point(client_of(lock), options, {}, nullptr, [&](const muster_options& given) {
    return lock->client.request(given, nullptr, [&](Session& session, Time deadline, const Completion& completion) {
      lock->runs(session).end(started, exit_status, deadline, completion);
    });
  });
}

muster_status muster_last_run(muster_client* client, const char* key, const muster_options* options,
                              muster_result** result) {
  return entry_point(client, options, {}, result, [&](const muster_options& given) {
    std::string lock = text_of(key);
    check_key(lock);
    return client->request(given, result, [&](Session& session, Time deadline, const Completion& completion) {
      session.once_per(lock)->last(deadline, completion);
    });
  });
}

const char* muster_run_state_name(muster_run_state state) {
  const bool known = static_cast<unsigned>(state) <= MUSTER_RUN_ABANDONED;
  return base::name_of(known ? static_cast<RunState>(state) : RunState::kUnknown).begin();
}
