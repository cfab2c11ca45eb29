// muster.h: keys.

#include "libclient/src/api/entry_point.h"

namespace muster::client {
namespace {

base::Condition from_c(const muster_condition& condition, const std::string& name) {
  static_assert(static_cast<int>(base::Test::kLock) == MUSTER_IF_LOCK);
  require(static_cast<unsigned>(condition.test) <= MUSTER_IF_LOCK, name + " has an unknown test");
  return {static_cast<base::Test>(condition.test), text_of(condition.key), text_of(condition.value), condition.revision,
          condition.token};
}

base::Step from_c(const muster_step& step, const std::string& name) {
  static_assert(static_cast<int>(base::Verb::kAdd) == MUSTER_OP_ADD);
  constexpr std::array<unsigned, 4> kFlagsByOp{0, MUSTER_EPHEMERAL, MUSTER_RECURSIVE | MUSTER_ALL, MUSTER_RENEW};
  const auto op = static_cast<unsigned>(step.op);
  require(op < kFlagsByOp.size() && !has(step.flags, ~kFlagsByOp[op]),
          name + " has an unknown op, or a flag that does not fit it");
  return {.op = static_cast<base::Verb>(op),
          .key = text_of(step.key),
          .value = text_of(step.value),
          .ephemeral = has(step.flags, MUSTER_EPHEMERAL),
          .recursive = has(step.flags, MUSTER_RECURSIVE),
          .all = has(step.flags, MUSTER_ALL),
          .ttl_ms = step.ttl_ms,
          .amount = step.amount,
          .renew = has(step.flags, MUSTER_RENEW)};
}

template <class C, class T>
void copy_list(const C* items, std::size_t count, const std::string& what, std::vector<T>& list) {
  for (const C& item : span_of(items, count, what + 's'))
    list.push_back(from_c(item, what + ' ' + std::to_string(list.size())));
}

template <class Request>
muster_status send_if(muster_client& client, Request request, const muster_options& options, muster_result** result) {
  copy_list(options.conditions, options.condition_count, "condition", request.conditions);
  return send(client, std::move(request), options, result);
}

}  // namespace
}  // namespace muster::client

using namespace muster;
using namespace muster::client;

muster_status muster_get(muster_client* client, const char* key, const muster_options* options,
                         muster_result** result) {
  return entry_point(client, options, {MUSTER_CACHED | MUSTER_KEYS_ONLY}, result, [&](const muster_options& given) {
    wire::Get request{text_of(key), has(given.flags, MUSTER_CACHED), has(given.flags, MUSTER_KEYS_ONLY)};
    return send(*client, std::move(request), given, result);
  });
}

muster_status muster_put(muster_client* client, const char* key, muster_bytes value, const muster_options* options,
                         muster_result** result) {
  const Takes takes{.flags = MUSTER_EPHEMERAL, .conditions = true, .ttl = true};
  return entry_point(client, options, takes, result, [&](const muster_options& given) {
    wire::Put request{.key = text_of(key),
                      .value = text_of(value),
                      .ephemeral = has(given.flags, MUSTER_EPHEMERAL),
                      .ttl_ms = given.ttl_ms};
    return send_if(*client, std::move(request), given, result);
  });
}

muster_status muster_add(muster_client* client, const char* key, int64_t amount, const muster_options* options,
                         muster_result** result) {
  const Takes takes{.flags = MUSTER_RENEW, .conditions = true, .ttl = true};
  return entry_point(client, options, takes, result, [&](const muster_options& given) {
    return send_if(*client, wire::Add{text_of(key), amount, given.ttl_ms, has(given.flags, MUSTER_RENEW)}, given,
                   result);
  });
}

muster_status muster_delete(muster_client* client, const char* key, const muster_options* options,
                            muster_result** result) {
  const Takes takes{.flags = MUSTER_RECURSIVE | MUSTER_ALL, .conditions = true};
  return entry_point(client, options, takes, result, [&](const muster_options& given) {
    wire::Delete request{text_of(key), has(given.flags, MUSTER_RECURSIVE), has(given.flags, MUSTER_ALL)};
    return send_if(*client, std::move(request), given, result);
  });
}

muster_status muster_register(muster_client* client, const char* key, muster_bytes value, const muster_options* options,
                              muster_result** result) {
  return entry_point(client, options, {}, result, [&](const muster_options& given) {
    wire::Put put{text_of(key), text_of(value)};
    check(put);
    return client->request(given, result, [&](Session& session, Time deadline, const Completion& completion) {
      session.registrations().register_key(put.key, std::move(put.value), deadline, completion);
    });
  });
}

muster_status muster_deregister(muster_client* client, const char* key, const muster_options* options) {
  return entry_point(client, options, {}, nullptr, [&](const muster_options& given) {
    std::string name = text_of(key);
    check_key(name);
    return client->request(given, nullptr, [&](Session& session, Time deadline, const Completion& completion) {
      session.registrations().deregister(name, deadline, completion);
    });
  });
}

muster_status muster_txn(muster_client* client, const muster_step* then_steps, size_t then_count,
                         const muster_step* else_steps, size_t else_count, const muster_options* options,
                         muster_result** result) {
  return entry_point(client, options, {.conditions = true}, result, [&](const muster_options& given) {
    wire::Txn request;
    copy_list(then_steps, then_count, "then step", request.then_steps);
    copy_list(else_steps, else_count, "else step", request.else_steps);
    return send_if(*client, std::move(request), given, result);
  });
}

muster_status muster_list(muster_client* client, const char* path, const muster_options* options,
                          muster_result** result) {
  const Takes takes{MUSTER_CHILDREN | MUSTER_KEYS_ONLY | MUSTER_CACHED};
  return entry_point(client, options, takes, result, [&](const muster_options& given) {
    wire::List request{text_of(path), has(given.flags, MUSTER_CHILDREN), has(given.flags, MUSTER_KEYS_ONLY),
                       has(given.flags, MUSTER_CACHED)};
    return send(*client, std::move(request), given, result);
  });
}

muster_status muster_list_more(muster_client* client, int64_t cursor, const muster_options* options,
                               muster_result** result) {
  // The listing's flags are allowed, so that one struct of options can serve all its pages.
  const Takes takes{MUSTER_CHILDREN | MUSTER_KEYS_ONLY | MUSTER_CACHED};
  return entry_point(client, options, takes, result, [&](const muster_options& given) {
    return send(*client, wire::More{base::CursorId{cursor}}, given, result);
  });
}

void muster_list_close(muster_client* client, int64_t cursor) {
  with_session(client,
               [&](Session& session) { session.submit(wire::More{base::CursorId{cursor}, true}, kNever, kIgnore); });
}
