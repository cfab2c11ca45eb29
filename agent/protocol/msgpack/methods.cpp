#include "agent/protocol/msgpack/methods.h"

#include "agent/core/jobs/task_results.h"
#include "agent/core/locks/elections.h"
#include "agent/core/support/text_map.h"
#include "agent/core/watches/watches.h"
#include "agent/protocol/admission.h"
#include "libclient/base/path.h"

namespace muster::protocol {
namespace {

using base::Code, base::Error, base::Position;

constexpr auto kToWire = [](const auto& answer) { return to_wire(answer); };

/// One request and the means to answer it.
struct Exchange {
  /// A request for the core, whose answer goes through `encode`.
  template <class Answer, class Encode = decltype(kToWire)>
  core::Request<Answer> request(Encode encode = kToWire) const {
    return with_responder<Answer>([to = &connection, id = id, encode](base::Result<Answer>&& result) {
      to->reply(id, std::move(result), encode);
    });
  }

  /// The same for a put, an add or a delete, which fails if a condition does not hold.
  template <class Encode>
  core::Request<core::TransactionResult> single_step(Encode encode) const {
    return with_responder<core::TransactionResult>([to = &connection, id = id, encode](auto result) {
      if (result && result->unmet) return to->fail(id, *result->unmet);
      to->reply(id, std::move(result), encode);
    });
  }

  /// Answers at once, with a message that views nothing.
  template <class Message>
  void reply(Message message) const {
    connection.reply<Message>(id, std::move(message), std::identity());
  }

  void acknowledge() const { connection.reply<core::Done>(id, core::Done{}, kToWire); }

  template <class Answer>
  core::Request<Answer> with_responder(typename core::Request<Answer>::Responder responder) const {
    return {connection.shared_from_this(), bytes, core.timers.after_ms(timeout_ms), std::move(responder)};
  }

  const core::Services& core;
  MsgpackConnection& connection;
  wire::RequestId id;
  std::size_t bytes;
  std::int64_t timeout_ms = base::kDefaultRequestTimeout.count();
};

core::Consistency consistency(bool cached) {
  return cached ? core::Consistency::kCached : core::Consistency::kLinearizable;
}

void handle(const Exchange& x, wire::Hello& hello) {
  if (hello.version < 1)
    return x.connection.fail(x.id, {Code::kUnsupported, "this agent speaks version 1 of the protocol"});
  core::Greeting greeting{std::move(hello.name), std::chrono::milliseconds(hello.session_timeout_ms)};
  if (auto& old = hello.resume) {
    greeting.previous = {
        old->session, std::move(old->secret),     old->owns, std::move(old->locks), old->registry, old->seen,
        old->attempt, old->first_seen.value_or(0)};
  }
  x.core.handshake.greet(x.request<core::Welcome>(), std::move(greeting));
}

void handle(const Exchange& x, wire::Ping& /*ping*/) {
  const core::Lease lease = x.core.sessions.lease(x.connection);
  x.reply(wire::PingReply{lease.remaining_ms, lease.in_touch, x.core.watches.progress(x.connection), lease.registry,
                          lease.at});
}

void handle(const Exchange& x, wire::Closing& /*closing*/) {
  if (x.connection.session) x.connection.session->closing = true;
  x.acknowledge();
}

void handle(const Exchange& x, wire::End& /*end*/) { x.core.sessions.end(x.request<core::Done>()); }

void handle(const Exchange& x, wire::Get& get) {
  const auto encode = [keys_only = get.keys_only](const core::Lookup& lookup) {
    wire::GetReply reply = to_wire(lookup);
    if (reply.entry && keys_only) reply.entry->value = {};
    return reply;
  };
  x.core.keys.get(x.request<core::Lookup>(encode), std::move(get.key), consistency(get.cached));
}

void handle(const Exchange& x, wire::Put& put) {
  core::Transaction single{std::move(put.conditions)};
  single.then_steps.push_back({.op = base::Verb::kPut,
                               .key = std::move(put.key),
                               .value = std::move(put.value),
                               .ephemeral = put.ephemeral,
                               .ttl_ms = put.ttl_ms});
  x.core.keys.transact(x.single_step([](const auto& result) { return result.at; }), std::move(single));
}

void handle(const Exchange& x, wire::Add& add) {
  core::Transaction single{std::move(add.conditions)};
  single.then_steps.push_back({.op = base::Verb::kAdd,
                               .key = std::move(add.key),
                               .ttl_ms = add.ttl_ms,
                               .amount = add.amount,
                               .renew = add.renew});
  const auto encode = [](const auto& result) {
    return wire::AddReply{result.steps.front().number, result.steps.front().expires_in_ms, result.at};
  };
  x.core.keys.transact(x.single_step(encode), std::move(single));
}

void handle(const Exchange& x, wire::Delete& erase) {
  core::Transaction single{std::move(erase.conditions)};
  single.then_steps.push_back(
      {.op = base::Verb::kDelete, .key = std::move(erase.key), .recursive = erase.recursive, .all = erase.all});
  const auto encode = [](const auto& result) { return wire::DeleteReply{result.steps.front().deleted, result.at}; };
  x.core.keys.transact(x.single_step(encode), std::move(single));
}

void handle(const Exchange& x, wire::Txn& txn) {
  x.core.keys.transact(x.request<core::TransactionResult>(),
                       {std::move(txn.conditions), std::move(txn.then_steps), std::move(txn.else_steps)});
}

void handle(const Exchange& x, wire::List& list) {
  x.core.listings.list(x.request<core::ListingPage>(), {std::move(list.path), list.children, list.keys_only},
                       consistency(list.cached));
}

void handle(const Exchange& x, wire::More& more) {
  if (!more.close) return x.connection.reply(x.id, x.core.listings.next_page(x.connection, more.cursor), kToWire);
  x.core.listings.close(x.connection, more.cursor);
  x.reply(wire::Page{});
}

void handle(const Exchange& x, wire::Watch& watch) {
  x.core.watches.watch(x.request<Position>(), {watch.watch, std::move(watch.path), watch.exact, watch.from,
                                               watch.snapshot, watch.resume, watch.reset, watch.history, watch.locks});
}

void handle(const Exchange& x, wire::Unwatch& unwatch) {
  x.core.watches.unwatch(x.connection, unwatch.watch);
  x.core.elections.unfollow(x.connection, unwatch.watch);
  x.acknowledge();
}

void handle(const Exchange& x, wire::Lock& lock) {
  x.core.locks.lock(x.request<core::Grant>(),
                    {lock.handle, std::move(lock.key), std::move(lock.value), {lock.limit, lock.shared}, lock.wait_ms});
}

void handle(const Exchange& x, wire::Unlock& unlock) { x.core.locks.unlock(x.request<Position>(), unlock.handle); }

void handle(const Exchange& x, wire::Locks& locks) {
  x.core.admin.locks(x.request<core::LockListing>(), std::move(locks.path), consistency(locks.cached));
}

void handle(const Exchange& x, wire::Leader& leader) {
  x.core.elections.leader(x.request<core::Leadership>(), std::move(leader.key), leader.follow);
}

void handle(const Exchange& x, wire::SubmitJob& job) {
  core::JobSummary settings{.label = std::move(job.label),
                            .type = std::move(job.type),
                            .prefix = std::move(job.prefix),
                            .replace = job.replace,
                            .max_filter_ratio = job.max_filter_ratio,
                            .job_timeout_ms = job.job_timeout_ms,
                            .max_attempts = job.max_attempts,
                            .has_commit_task = job.needs_commit};
  x.core.jobs.submit(x.request<core::JobAnswer>(), {std::move(settings), std::move(job.spec), job.all});
}

void handle(const Exchange& x, wire::ShowJob& show) {
  x.core.jobs.show(x.request<core::JobAnswer>(), {show.job, std::move(show.label)}, show.after, show.wait_ms);
}

void handle(const Exchange& x, wire::CancelJob& cancel) {
  x.core.jobs.cancel(x.request<core::JobAnswer>(), {cancel.job, std::move(cancel.label)});
}

void handle(const Exchange& x, wire::ListJobs& /*list*/) {
  x.core.jobs.list(x.request<std::vector<core::JobSummary>>());
}

void handle(const Exchange& x, wire::Claim& claim) {
  x.core.claims.claim(x.request<core::ClaimedTask>(),
                      {claim.handle, std::move(claim.type), claim.job, claim.wait_ms, claim.commit, claim.abort});
}

void handle(const Exchange& x, wire::Unclaim& unclaim) { x.core.claims.unclaim(x.request<Position>(), unclaim.handle); }

void handle(const Exchange& x, wire::Stage& stage) {
  core::StagedPart part{stage.of, stage.part, std::move(stage.rows)};
  for (wire::TaskText& task : stage.tasks) part.tasks.push_back(std::move(task.text));
  x.core.task_results.stage(x.request<Position>(), std::move(part));
}

void handle(const Exchange& x, wire::FinishTask& finish) {
  core::TaskSuccess success{finish.of, finish.parts, finish.good, finish.bad, std::move(finish.bad_rows)};
  x.core.task_results.finish(x.request<Position>(), std::move(success));
}

void handle(const Exchange& x, wire::FailTask& fail) {
  x.core.task_results.fail(x.request<Position>(), fail.of, fail.error, fail.fatal);
}

void handle(const Exchange& x, wire::Status& /*status*/) {
  const auto encode = [&settings = x.core.settings](const core::Status& status) { return to_wire(status, settings); };
  x.connection.reply<core::Status>(x.id, x.core.admin.status(), encode);
}

void handle(const Exchange& x, wire::Sessions& /*sessions*/) {
  x.core.admin.sessions(x.request<std::vector<core::SessionSummary>>());
}
void handle(const Exchange& x, wire::Agents& /*agents*/) {
  x.core.admin.agents(x.request<std::vector<core::AgentSummary>>());
}
void handle(const Exchange& x, wire::Evict& evict) { x.core.admin.evict(x.request<Position>(), evict.session); }

/// What a method needs before it can be served. Each includes those before it.
enum class Needs {
  kNothing,
  kHello,            ///< A `hello` has been sent. It may be a resumption that is still under way.
  kSessionOrCached,  ///< The request is a cached read, or the next holds.
  kSession,          ///< No resumption is under way.
};

struct Method {
  void (*serve)(Exchange& exchange, const wire::Envelope& request, Needs needs);
  Needs needs;
  Priority priority;
};

/// A strict request must have no unknown field. An essential field needs a strict request, so that a client's author
/// learns of the rule here and not from an older agent that ignored the field.
std::optional<Error> check_fields(const wire::Envelope& request, const base::Mismatch& mismatch,
                                  std::string_view essential) {
  const auto refuse = [&](Code code, const std::string& why) {
    return Error{code, std::string(request.method) + ": " + why};
  };
  if (!mismatch.expected.empty()) return refuse(Code::kInvalid, mismatch.describe());
  if (request.strict && mismatch.unknown)
    return refuse(Code::kUnsupported, "this agent does not know the field " + base::quote(*mismatch.unknown));
  if (!request.strict && !essential.empty()) {
    return refuse(Code::kInvalid, "the field " + base::quote(essential) + " needs a strict request, whose method is " +
                                      base::quote(std::string(request.method) + wire::kStrictMark));
  }
  return std::nullopt;
}

template <class Message>
void serve(Exchange& exchange, const wire::Envelope& request, Needs needs) {
  Message message;
  base::Mismatch mismatch;
  base::decode(*request.body, message, mismatch);
  if (const auto refusal = check_fields(request, mismatch, base::essential_field(message)))
    return exchange.connection.fail(exchange.id, *refusal);
  if constexpr (requires { message.timeout_ms; })
    exchange.timeout_ms = message.timeout_ms.value_or(exchange.timeout_ms);
  if constexpr (requires { message.cached; }) needs = message.cached ? Needs::kHello : needs;
  if (exchange.connection.resuming && (needs > Needs::kHello || std::same_as<Message, wire::Hello>)) {
    return exchange.connection.fail(exchange.id, {Code::kUnavailable, "the session is still being resumed"});
  }
  handle(exchange, message);
}

template <class Message>
std::pair<const std::string, Method> method(Needs needs = Needs::kSession, Priority priority = Priority::kNormal) {
  return {std::string(Message::kMethod), {serve<Message>, needs, priority}};
}

const core::TextMap<Method>& methods() {
  static const core::TextMap<Method> table{
      method<wire::Hello>(Needs::kNothing, Priority::kOpensSession),
      method<wire::Ping>(Needs::kHello, Priority::kImmediate),
      method<wire::Closing>(Needs::kHello, Priority::kImmediate),
      method<wire::End>(Needs::kSession, Priority::kReleases),
      method<wire::Get>(Needs::kSessionOrCached),
      method<wire::Put>(),
      method<wire::Add>(),
      method<wire::Delete>(),
      method<wire::Txn>(),
      method<wire::List>(Needs::kSessionOrCached),
      method<wire::More>(Needs::kHello),
      method<wire::Watch>(),
      method<wire::Unwatch>(Needs::kHello, Priority::kImmediate),
      method<wire::Lock>(),
      method<wire::Unlock>(Needs::kSession, Priority::kReleases),
      method<wire::Locks>(Needs::kSessionOrCached),
      method<wire::Leader>(),
      method<wire::SubmitJob>(),
      method<wire::ShowJob>(),
      method<wire::CancelJob>(),
      method<wire::ListJobs>(),
      method<wire::Claim>(),
      method<wire::Unclaim>(Needs::kSession, Priority::kReleases),
      method<wire::Stage>(),
      method<wire::FinishTask>(),
      method<wire::FailTask>(),
      method<wire::Status>(Needs::kNothing),
      method<wire::Sessions>(),
      method<wire::Agents>(),
      method<wire::Evict>(),
  };
  return table;
}

}  // namespace

void dispatch(const core::Services& core, MsgpackConnection& connection, const wire::Envelope& request,
              std::size_t bytes) {
  const auto found = methods().find(request.method);
  if (found == methods().end()) {
    return connection.fail(request.id, {Code::kUnsupported, "this agent has no method " + base::quote(request.method)});
  }
  const Method& method = found->second;
  if (!connection.author && method.needs != Needs::kNothing) {
    return connection.fail(request.id, {Code::kInvalid, "the first request must be 'hello'"});
  }
  if (auto refusal = check_admission(core.settings, connection, bytes, method.priority)) {
    return connection.fail(request.id, *refusal);
  }
  Exchange exchange{core, connection, request.id, bytes};
  method.serve(exchange, request, method.needs);
}

}  // namespace muster::protocol
