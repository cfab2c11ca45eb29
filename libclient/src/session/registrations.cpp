#include "libclient/src/session/registrations.h"

#include "libclient/base/path.h"

namespace muster::client {
namespace {

std::vector<base::Step> registration_steps(const std::vector<base::Step>& steps) {
  std::vector<base::Step> kept;
  std::ranges::copy_if(steps, std::back_inserter(kept), [](const base::Step& step) {
    return step.op == base::Verb::kDelete || (step.op == base::Verb::kPut && step.ephemeral);
  });
  return kept;
}

bool covers(const base::Step& step, std::string_view key) {
  return step.op == base::Verb::kDelete && step.recursive ? base::within(key, step.key) : key == step.key;
}

}  // namespace

void Registrations::write(wire::Put request, Time deadline, Done<base::Position> done) {
  Write write;
  if (request.ephemeral) write.then_steps.push_back({base::Verb::kPut, request.key, request.value});
  track(std::move(request), std::move(write), deadline, std::move(done));
}

void Registrations::write(wire::Add request, Time deadline, Done<wire::AddReply> done) {
  calls_.send(std::move(request), {.deadline = deadline, .repeat = Repeat::kAtMostOnce}, std::move(done));
}

void Registrations::write(wire::Delete request, Time deadline, Done<wire::DeleteReply> done) {
  Write write{{{.op = base::Verb::kDelete, .key = request.key, .recursive = request.recursive}}};
  track(std::move(request), std::move(write), deadline, std::move(done));
}

void Registrations::write(wire::Txn request, Time deadline, Done<wire::TxnReply> done) {
  Write write{registration_steps(request.then_steps), registration_steps(request.else_steps)};
  track(std::move(request), std::move(write), deadline, std::move(done));
}

/// Sends a write. Until its answer, no key that it covers is restored. Then its effect on those keys is recorded.
template <class Request>
void Registrations::track(Request request, Write write, Time deadline, Done<typename Request::Reply> done) {
  const Policy policy{.deadline = deadline, .repeat = Repeat::kAtMostOnce};
  if (write.then_steps.empty() && write.else_steps.empty()) {
    calls_.send(std::move(request), policy, std::move(done));
    return;
  }
  const auto position = writes_.insert(writes_.end(), std::move(write));
  calls_.send(std::move(request), policy, [this, position, done = std::move(done)](const auto& reply) {
    const Write finished = std::move(*position);
    writes_.erase(position);
    if constexpr (std::same_as<Request, wire::Txn>) {
      if (reply) apply(reply->succeeded ? finished.then_steps : finished.else_steps);
    } else if (reply || (std::same_as<Request, wire::Delete> && reply.error().code == base::Code::kUnknownOutcome)) {
      apply(finished.then_steps);
    }
    for (const auto* steps : {&finished.then_steps, &finished.else_steps}) {
      for (const base::Step& step : *steps) {
        for (const std::string& name : covered_by(step)) ensure_registered(name);
      }
    }
    done(reply);
  });
}

void Registrations::apply(const std::vector<base::Step>& steps) {
  for (const base::Step& step : steps) {
    if (step.op == base::Verb::kPut) {
      record_put(step.key, step.value);
      continue;
    }
    for (const std::string& name : covered_by(step)) {
      Key& key = keys_.at(name);
      key.value.reset();
      if (key.waiter) continue;
      cancel_attempt(key);
      keys_.erase(name);
    }
  }
}

std::vector<std::string> Registrations::covered_by(const base::Step& step) const {
  std::vector<std::string> names;
  for (auto next = keys_.lower_bound(step.key); next != keys_.end() && next->first.starts_with(step.key); ++next) {
    if (covers(step, next->first)) names.push_back(next->first);
    if (!step.recursive) break;
  }
  return names;
}

bool Registrations::being_written(const std::string& name) const {
  const auto covers_name = [&](const base::Step& step) { return covers(step, name); };
  return std::ranges::any_of(writes_, [&](const Write& write) {
    return std::ranges::any_of(write.then_steps, covers_name) || std::ranges::any_of(write.else_steps, covers_name);
  });
}

void Registrations::record_put(const std::string& name, std::string value) {
  const bool current = calls_.answer_is_current();
  identity_.owns = identity_.owns || current;
  if (!restore_) return;
  Key& key = keys_.try_emplace(name, timers_).first->second;
  key.value = std::move(value);
  key.present = current;
  if (!key.waiter) cancel_attempt(key);
}

void Registrations::register_key(const std::string& key, std::string value, Time deadline, Done<base::Position> done) {
  answer_waiter(key, base::Error{base::Code::kCancelled, "the key " + base::quote(key) + " was registered again"});
  Key& wanted = keys_.try_emplace(key, timers_).first->second;
  cancel_attempt(wanted);
  wanted.waiter = Waiter{std::move(value), deadline, std::move(done)};
  wanted.waiter_expiry.set(deadline, [this, key] {
    // A put that is in flight has the same deadline, and its answer says more.
    if (const Key& late = keys_.at(key); late.put == 0) answer_waiter(key, late.waiter->obstacle);
  });
  send_put(key, wanted);
}

void Registrations::deregister(const std::string& key, Time deadline, Done<wire::Empty> done) {
  answer_waiter(key, base::Error{base::Code::kCancelled, "the key " + base::quote(key) + " was deregistered"});
  apply({{.op = base::Verb::kDelete, .key = key}});
  const auto deleted = [done](const base::Result<wire::DeleteReply>& reply) {
    if (!reply && reply.error().code != base::Code::kCondition) return done(reply.error());
    done(wire::Empty{});
  };
  calls_.send(wire::Get{.key = key, .keys_only = true}, {.deadline = deadline},
              [=, this, done = std::move(done)](const base::Result<wire::GetReply>& reply) {
                if (!reply) return done(reply.error());
                const auto& entry = reply->entry;
                if (!entry || entry->session == base::SessionId{} || entry->session != identity_.id) {
                  return done(wire::Empty{});
                }
                const base::Condition unchanged{base::Test::kRevision, key, {}, entry->revision};
                write(wire::Delete{.key = key, .conditions = {unchanged}}, deadline, deleted);
              });
}

/// Takes the next step towards having the key, if one is needed and none is under way.
void Registrations::ensure_registered(const std::string& name) {
  const auto found = keys_.find(name);
  if (found == keys_.end()) return;
  Key& key = found->second;
  if ((key.present && !key.waiter) || key.put != 0 || key.watch != base::WatchId{}) return;
  // An old value must not land on top of a write that the client has made since. That write's answer leads back here.
  if (!being_written(name)) send_put(name, key);
}

void Registrations::send_put(const std::string& name, Key& key) {
  key.put = calls_.send(wire::Put{name, key.waiter ? key.waiter->value : *key.value, true},
                        {.deadline = key.waiter ? key.waiter->deadline : kNever, .repeat = Repeat::kAtMostOnce},
                        [this, name](const auto& reply) { on_put_reply(name, reply); });
}

void Registrations::on_put_reply(const std::string& name, const base::Result<base::Position>& reply) {
  Key& key = keys_.at(name);
  key.put = 0;
  if (reply) {
    record_put(name, key.waiter ? key.waiter->value : *key.value);
    answer_waiter(name, reply);
    return ensure_registered(name);
  }
  const bool taken = reply.error().code == base::Code::kOwnership;
  if (key.waiter) {
    base::Error& obstacle = key.waiter->obstacle;
    if (taken) {
      obstacle = {base::Code::kBusy, reply.error().message};
    } else if (obstacle.code != base::Code::kUnknownOutcome) {
      obstacle = reply.error();
    }
    if (timers_.now() >= key.waiter->deadline || !(taken || is_transient(reply.error())))
      return answer_waiter(name, obstacle);
  }
  if (taken) return wait_until_free(name, key);
  retry_later(name);
}

/// Watches a key that another session has, and tries again once it is gone.
void Registrations::wait_until_free(const std::string& name, Key& key) {
  const auto on_event = [this, name, occupied = false](const wire::Event& event) mutable {
    using Type = base::EventType;
    if (event.type == Type::kEnd) return retry_later(name);
    if (event.type == Type::kReset) occupied = false;
    if (event.type == Type::kSnapshot && event.entry) {
      occupied = event.entry->session != identity_.id;
      if (event.entry->session == base::SessionId{} && keys_.at(name).waiter) {
        return answer_waiter(
            name, base::Error{base::Code::kOwnership,
                              "the key " + base::quote(name) + " is persistent; delete it before registering it"});
      }
    }
    if (event.type == Type::kDelete || (event.type == Type::kSynced && !occupied)) {
      cancel_attempt(keys_.at(name));
      ensure_registered(name);
    }
  };
  key.watch = watches_.open({.path = name, .exact = true, .snapshot = true}, kNever, on_event,
                            [this, name](const base::Result<base::Position>& reply) {
                              if (!reply && reply.error().code != base::Code::kCancelled) retry_later(name);
                            });
}

void Registrations::retry_later(const std::string& name) {
  Key& key = keys_.at(name);
  cancel_attempt(key);
  key.retry.set(timers_.now() + kRetryDelay, [this, name] { ensure_registered(name); });
}

void Registrations::cancel_attempt(Key& key) {
  calls_.drop(key.put);
  key.retry.cancel();
  const base::WatchId watch = std::exchange(key.watch, {});
  watches_.close(watch);
}

/// Answers the register_key that waits for this key, if there is one.
void Registrations::answer_waiter(const std::string& name, const base::Result<base::Position>& outcome) {
  const auto found = keys_.find(name);
  if (found == keys_.end() || !found->second.waiter) return;
  Key& key = found->second;
  const Done<base::Position> done = std::move(key.waiter->done);
  key.waiter.reset();
  const base::Result<base::Position> told =
      calls_.was_sent(key.put)
          ? base::Error{base::Code::kUnknownOutcome, outcome.error().message + " while its put was under way"}
          : outcome;
  key.waiter_expiry.cancel();
  cancel_attempt(key);
  if (key.value) {
    ensure_registered(name);
  } else {
    keys_.erase(found);
  }
  done(told);
}

void Registrations::session_lost() {
  for (auto& [name, key] : keys_) key.present = false;
}

void Registrations::restore() {
  for (const auto& [name, key] : keys_) ensure_registered(name);
}

void Registrations::close_all() {
  restore_ = false;
  while (!keys_.empty()) {
    const std::string name = keys_.begin()->first;
    apply({{.op = base::Verb::kDelete, .key = name}});
    answer_waiter(name, base::Error{base::Code::kCancelled, "the client was closed"});
  }
}

}  // namespace muster::client
