#include "libclient/src/logic/registrations.h"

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

void Registrations::write(wire::Delete request, Time deadline, Done<wire::DeleteReply> done) {
  Write write{{{.op = base::Verb::kDelete, .key = request.key, .recursive = request.recursive}}};
  track(std::move(request), std::move(write), deadline, std::move(done));
}

void Registrations::write(wire::Txn request, Time deadline, Done<wire::TxnReply> done) {
  Write write{registration_steps(request.then_steps), registration_steps(request.else_steps)};
  track(std::move(request), std::move(write), deadline, std::move(done));
}

template <class Request>
void Registrations::track(Request request, Write write, Time deadline, Done<typename Request::Reply> done) {
  const Policy policy{.deadline = deadline, .repeat = Repeat::kAtMostOnce};
  if (write.then_steps.empty() && write.else_steps.empty()) {
    context_.calls.send(std::move(request), policy, std::move(done));
    return;
  }
  const auto place = writes_.insert(writes_.end(), std::move(write));
  context_.calls.send(std::move(request), policy, [this, place, done = std::move(done)](const auto& reply) {
    const Write finished = std::move(*place);
    writes_.erase(place);
    if constexpr (std::same_as<Request, wire::Txn>) {
      if (reply) apply(reply->succeeded ? finished.then_steps : finished.else_steps);
    } else if (reply || (std::same_as<Request, wire::Delete> && reply.error().code == base::Code::kUnknownOutcome)) {
      apply(finished.then_steps);
    }
    for (const auto* steps : {&finished.then_steps, &finished.else_steps}) {
      for (const base::Step& step : *steps) {
        for (const std::string& name : covered_by(step)) pursue(name);
      }
    }
    done(reply);
  });
}

void Registrations::apply(const std::vector<base::Step>& steps) {
  for (const base::Step& step : steps) {
    if (step.op == base::Verb::kPut) {
      place(step.key, step.value);
      continue;
    }
    for (const std::string& name : covered_by(step)) {
      Key& key = keys_.at(name);
      key.value.reset();
      if (key.claim) continue;
      stop_pursuit(key);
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

void Registrations::place(const std::string& name, std::string value) {
  const bool current = context_.calls.answer_is_current();
  context_.owns = context_.owns || current;
  if (!restore_) return;
  Key& key = keys_[name];
  key.value = std::move(value);
  key.placed = current;
  if (!key.claim) stop_pursuit(key);
}

void Registrations::claim(const std::string& key, std::string value, Time deadline, Done<base::Position> done) {
  settle(key, base::Error{base::Code::kCancelled, "the key " + base::quote(key) + " was registered again"});
  Key& claimed = keys_[key];
  stop_pursuit(claimed);
  claimed.claim = Claim{std::move(value), deadline, std::move(done)};
  context_.timers.set(claimed.claim->expiry, deadline, [this, key] {
    // A put that is out has the same deadline, and knows better how it went.
    if (const Key& late = keys_.at(key); late.put == 0) settle(key, late.claim->obstacle);
  });
  attempt(key, claimed);
}

void Registrations::withdraw(const std::string& key, Time deadline, Done<wire::Empty> done) {
  settle(key, base::Error{base::Code::kCancelled, "the key " + base::quote(key) + " was deregistered"});
  apply({{.op = base::Verb::kDelete, .key = key}});
  const auto deleted = [done](const base::Result<wire::DeleteReply>& reply) {
    reply || reply.error().code == base::Code::kCondition ? done(wire::Empty{}) : done(reply.error());
  };
  context_.calls.send(wire::Get{.key = key, .keys_only = true}, {.deadline = deadline},
                      [=, this, done = std::move(done)](const base::Result<wire::GetReply>& reply) {
                        if (!reply) return done(reply.error());
                        const auto& entry = reply->entry;
                        if (!entry || entry->session == base::SessionId{} || entry->session != context_.session) {
                          return done(wire::Empty{});
                        }
                        const base::Condition unchanged{base::Test::kRevision, key, {}, entry->revision};
                        write(wire::Delete{.key = key, .conditions = {unchanged}}, deadline, deleted);
                      });
}

/// Takes the next step towards having the key, if one is needed and none is under way.
void Registrations::pursue(const std::string& name) {
  const auto found = keys_.find(name);
  if (found == keys_.end()) return;
  Key& key = found->second;
  if ((key.placed && !key.claim) || key.put != 0 || key.watch != base::WatchId{}) return;
  // An old value must not land on top of a write that the client has made since. That write's answer leads back here.
  if (!being_written(name)) attempt(name, key);
}

void Registrations::attempt(const std::string& name, Key& key) {
  key.put = context_.calls.send(wire::Put{name, key.claim ? key.claim->value : *key.value, true},
                                {.deadline = key.claim ? key.claim->deadline : kNever, .repeat = Repeat::kAtMostOnce},
                                [this, name](const auto& reply) { attempted(name, reply); });
}

void Registrations::attempted(const std::string& name, const base::Result<base::Position>& reply) {
  Key& key = keys_.at(name);
  key.put = 0;
  if (reply) {
    place(name, key.claim ? key.claim->value : *key.value);
    settle(name, reply);
    return pursue(name);
  }
  const bool taken = reply.error().code == base::Code::kOwnership;
  if (key.claim) {
    base::Error& obstacle = key.claim->obstacle;
    if (taken) {
      obstacle = {base::Code::kBusy, reply.error().message};
    } else if (obstacle.code != base::Code::kUnknownOutcome) {
      obstacle = reply.error();
    }
    if (context_.now() >= key.claim->deadline || !(taken || is_passing(reply.error()))) return settle(name, obstacle);
  }
  taken ? await_vacancy(name, key) : retry_later(name);
}

void Registrations::await_vacancy(const std::string& name, Key& key) {
  const auto on_event = [this, name, occupied = false](const wire::Event& event) mutable {
    using Type = base::EventType;
    if (event.type == Type::kEnd) return retry_later(name);
    if (event.type == Type::kReset) occupied = false;
    if (event.type == Type::kSnapshot && event.entry) {
      occupied = event.entry->session != context_.session;
      if (event.entry->session == base::SessionId{} && keys_.at(name).claim) {
        return settle(name, base::Error{base::Code::kOwnership, "the key " + base::quote(name) +
                                                                    " is persistent; delete it before registering it"});
      }
    }
    if (event.type == Type::kDelete || (event.type == Type::kSynced && !occupied)) {
      stop_pursuit(keys_.at(name));
      pursue(name);
    }
  };
  key.watch = watches_.open({.path = name, .exact = true, .snapshot = true}, kNever, on_event,
                            [this, name](const base::Result<base::Position>& reply) {
                              if (!reply && reply.error().code != base::Code::kCancelled) retry_later(name);
                            });
}

void Registrations::retry_later(const std::string& name) {
  Key& key = keys_.at(name);
  stop_pursuit(key);
  context_.timers.set(key.retry, context_.now() + kRetryDelay, [this, name] { pursue(name); });
}

void Registrations::stop_pursuit(Key& key) {
  context_.calls.drop(std::exchange(key.put, 0));
  context_.timers.cancel(key.retry);
  watches_.close(std::exchange(key.watch, {}));
}

/// Completes the key's claim, if it has one.
void Registrations::settle(const std::string& name, const base::Result<base::Position>& outcome) {
  const auto found = keys_.find(name);
  if (found == keys_.end() || !found->second.claim) return;
  Key& key = found->second;
  const Claim claim = *std::exchange(key.claim, std::nullopt);
  const base::Result<base::Position> told =
      context_.calls.was_sent(key.put)
          ? base::Error{base::Code::kUnknownOutcome, outcome.error().message + " while its put was under way"}
          : outcome;
  context_.timers.cancel(claim.expiry);
  stop_pursuit(key);
  if (key.value) {
    pursue(name);
  } else {
    keys_.erase(found);
  }
  claim.done(told);
}

void Registrations::session_lost() {
  for (auto& [name, key] : keys_) key.placed = false;
}

void Registrations::restore() {
  for (const auto& [name, key] : keys_) pursue(name);
}

void Registrations::close_all() {
  restore_ = false;
  while (!keys_.empty()) {
    const std::string name = keys_.begin()->first;
    apply({{.op = base::Verb::kDelete, .key = name}});
    settle(name, base::Error{base::Code::kCancelled, "the client was closed"});
  }
}

}  // namespace muster::client
