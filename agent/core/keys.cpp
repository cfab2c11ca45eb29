#include "agent/core/keys.h"

#include <absl/container/btree_map.h>
#include <absl/container/inlined_vector.h>
#include <fmt/format.h>

#include <algorithm>

#include "agent/core/key_rules.h"
#include "libclient/base/path.h"

namespace muster::core {
namespace {

using base::Verb;

constexpr std::size_t kMaxFetchedBytes = 32 * base::kMiB;

std::string describe_failure(const base::Condition& condition) {
  const std::string key = base::quote(condition.key);
  switch (condition.test) {
    case base::Test::kExists:
      return fmt::format("the key {} does not exist", key);
    case base::Test::kAbsent:
      return fmt::format("the key {} exists", key);
    case base::Test::kValue:
      return fmt::format("the key {} does not have that value", key);
    case base::Test::kRevision:
      return fmt::format("the key {} is not at revision {}", key, condition.revision);
    case base::Test::kLock:
      break;
  }
  return fmt::format("the lock {} is not held with the token {}", key, condition.token);
}

bool is_ephemeral_put(const base::Step& step) { return step.op == Verb::kPut && step.ephemeral; }
bool is_recursive_delete(const base::Step& step) { return step.op == Verb::kDelete && step.recursive; }

/// Each goes through all of its subtree, even what an earlier one has deleted, so this bounds a transaction's work.
std::optional<Error> check_overlap(const std::vector<base::Step>& steps) {
  constexpr std::size_t kMaxOverlap = 4;
  absl::btree_map<std::string_view, std::size_t> roots;
  for (const base::Step& step : steps) {
    if (is_recursive_delete(step)) ++roots[step.key];
  }
  for (const auto& [root, count] : roots) {
    std::size_t covering = count;
    for (std::string_view path = root; path != "/";) {
      const auto above = roots.find(path = base::parent(path));
      if (above != roots.end()) covering += above->second;
    }
    if (covering > kMaxOverlap) {
      return Error{Code::kLimit, fmt::format("{} recursive deletes in the transaction cover {}; the limit is {}",
                                             covering, base::quote(root), kMaxOverlap)};
    }
  }
  return std::nullopt;
}

}  // namespace

class Keys::Transaction final : public RequestOperation {
 public:
  /// `session` is null if it has ended, which does not stop its client from writing persistent keys.
  Transaction(const Keys& keys, Request request, wire::Txn message, Form form, std::shared_ptr<Session> session)
      : RequestOperation(std::move(request), Mode::kWrite, keys.context_.deadline(message.timeout_ms)),
        keys_(keys),
        message_(std::move(message)),
        form_(form),
        session_(std::move(session)),
        author_(request_.connection().author) {}

  void plan(Draft& draft) override {
    results_.clear();
    fetched_bytes_ = 0;
    const auto unmet = std::ranges::find_if(message_.conditions, [&](const auto& test) { return !holds(draft, test); });
    succeeded_ = unmet == message_.conditions.end();
    if (!succeeded_ && form_ != Form::kTxn) {
      refusal_ = Error{Code::kCondition, describe_failure(*unmet)};
      return;
    }
    refusal_ = run(draft, succeeded_ ? message_.then_steps : message_.else_steps);
    if (refusal_) draft.roll_back();
  }

  void finish() override {
    if (refusal_) return request_.fail(*refusal_);
    const Position at = keys_.context_.replica.position();
    if (form_ == Form::kPut) return request_.reply(at);
    if (form_ == Form::kDelete) return request_.reply(wire::DeleteReply{results_.front().deleted, at});
    // The reply may wait long, and must not keep the values that were put.
    for (StepResult& result : results_) {
      if (result.op == Verb::kPut) result.revision = std::exchange(result.record, {}).revision();
    }
    const std::size_t bytes = fetched_bytes_ + kEntryOverheadBytes * results_.size();
    request_.reply_with(
        [results = std::move(results_), succeeded = succeeded_, at] {
          wire::TxnReply reply{.succeeded = succeeded, .at = at};
          for (const auto& [op, record, revision, deleted] : results) {
            reply.results.push_back({.entry = record ? std::optional(record.entry()) : std::nullopt,
                                     .revision = revision,
                                     .deleted = deleted});
          }
          return reply;
        },
        bytes);
  }

 private:
  struct StepResult {
    Verb op;
    Record record;
    Revision revision = 0;
    std::int64_t deleted = 0;
  };

  bool holds(Draft& draft, const base::Condition& condition) const {
    using base::Test;
    if (condition.test == Test::kLock) return lock_is_held(draft, condition);
    if (condition.test == Test::kExists || condition.test == Test::kAbsent) {
      return static_cast<bool>(draft.get(Kind::kData, condition.key, Dependency::On::kExistence)) ==
             (condition.test == Test::kExists);
    }
    const Record record = draft.get(Kind::kData, condition.key);
    if (condition.test == Test::kValue) return record && record.value() == condition.value;
    // A version from this very batch has revision 0, and nobody can know the one that it will get.
    return condition.revision == 0 ? !record : record && record.revision() == condition.revision;
  }

  bool lock_is_held(Draft& draft, const base::Condition& condition) const {
    const Contender* contender = keys_.locks_.find(condition.key, condition.token);
    if (contender != nullptr && contender->held) {
      return draft.get(Kind::kLock, contender->record.key()) == contender->record;
    }
    draft.depend(Dependency::On::kPrefix, Kind::kLock, lock_prefix(condition.key));
    return false;
  }

  std::optional<Error> run(Draft& draft, const std::vector<base::Step>& steps) {
    if (session_) {
      const bool owns = std::ranges::any_of(steps, is_ephemeral_put);
      if (auto error = owns ? keys_.sessions_.enrol(draft, *session_) : keys_.sessions_.fence(draft, *session_)) {
        return error;
      }
    }
    const Draft::Usage before = draft.usage();
    for (const base::Step& step : steps) {
      if (auto error = run(draft, step, results_.emplace_back(StepResult{step.op}))) return error;
    }
    return check_growth(keys_.context_.settings, before, draft.usage());
  }

  std::optional<Error> run(Draft& draft, const base::Step& step, StepResult& result) {
    if (step.op == Verb::kGet) {
      result.record = draft.get(Kind::kData, step.key);
      fetched_bytes_ += result.record ? result.record.bytes() : 0;
      if (fetched_bytes_ > kMaxFetchedBytes) return Error{Code::kLimit, "a transaction may get at most 32 MiB"};
    } else if (step.op == Verb::kPut) {
      result.record = Record({.key = step.key,
                              .value = step.value,
                              .owner = step.ephemeral ? session_->id : SessionId{},
                              .author = author_});
      // A key's owner changes only with its existence, so plain puts of one key from many agents do not conflict.
      const Record previous = draft.get(Kind::kData, step.key, Dependency::On::kExistence);
      if (auto error = check_ownership(result.record, previous)) return error;
      draft.put(result.record, previous);
    } else {
      for (const Record& record :
           step.recursive ? draft.subtree(step.key) : std::vector{draft.get(Kind::kData, step.key)}) {
        if (!record) continue;
        draft.erase(record, author_);
        ++result.deleted;
      }
    }
    return std::nullopt;
  }

  const Keys& keys_;
  wire::Txn message_;
  Form form_;
  std::shared_ptr<Session> session_;
  AuthorPtr author_;

  bool succeeded_ = false;
  std::optional<Error> refusal_;
  absl::InlinedVector<StepResult, 1> results_;
  std::size_t fetched_bytes_ = 0;
};

Keys::Keys(Context& context, Router& router, Pipeline& pipeline, const Sessions& sessions, const LockTable& locks)
    : context_(context), pipeline_(pipeline), sessions_(sessions), locks_(locks) {
  router.on(*this, &Keys::get);
  router.on(*this, &Keys::put);
  router.on(*this, &Keys::erase);
  router.on(*this, &Keys::txn);
}

void Keys::get(Request request, wire::Get message) {
  if (auto error = context_.access.admit(request.peer(), Right::kRead, message.key)) return request.fail(*error);
  read(pipeline_, std::move(request), message.cached, context_.deadline(message.timeout_ms),
       [&replica = context_.replica, key = std::move(message.key), keys_only = message.keys_only](Request& asked) {
         Record found = replica.records().find(Kind::kData, key);
         const std::size_t bytes = found ? found.bytes() : 0;
         asked.reply_with(
             [record = std::move(found), at = replica.position(), keys_only] {
               wire::GetReply reply{.at = at};
               if (record) reply.entry = record.entry();
               if (record && keys_only) reply.entry->value = {};
               return reply;
             },
             bytes);
       });
}

void Keys::put(Request request, wire::Put message) {
  wire::Txn single{.conditions = std::move(message.conditions), .timeout_ms = message.timeout_ms};
  single.then_steps.push_back({Verb::kPut, std::move(message.key), std::move(message.value), message.ephemeral});
  submit(std::move(request), std::move(single), Form::kPut);
}

void Keys::erase(Request request, wire::Delete message) {
  wire::Txn single{.conditions = std::move(message.conditions), .timeout_ms = message.timeout_ms};
  single.then_steps.push_back(
      {.op = Verb::kDelete, .key = std::move(message.key), .recursive = message.recursive, .all = message.all});
  submit(std::move(request), std::move(single), Form::kDelete);
}

void Keys::txn(Request request, wire::Txn message) { submit(std::move(request), std::move(message), Form::kTxn); }

void Keys::submit(Request request, wire::Txn message, Form form) {
  if (auto error = check(request.peer(), message)) return request.fail(*error);
  const auto deletes_many = [&](const base::Step& step) {
    return is_recursive_delete(step) && context_.replica.records().has_more_below(step.key, kFewRecords);
  };
  if (std::ranges::any_of(message.then_steps, deletes_many) || std::ranges::any_of(message.else_steps, deletes_many)) {
    request.count_as(ScanLoad::kRecords);
  }
  std::shared_ptr<Session> session = request.connection().session;
  if (std::ranges::any_of(message.then_steps, is_ephemeral_put) ||
      std::ranges::any_of(message.else_steps, is_ephemeral_put)) {
    if (const auto owner = Sessions::owner(request.connection()); !owner) return request.fail(owner.error());
  } else if (!session->open) {
    session.reset();
  }
  pipeline_.submit(
      std::make_unique<Transaction>(*this, std::move(request), std::move(message), form, std::move(session)));
}

std::optional<Error> Keys::check(const Peer& peer, wire::Txn& message) const {
  const std::size_t steps = message.then_steps.size() + message.else_steps.size();
  if (steps > base::kMaxOperations || message.conditions.size() > base::kMaxOperations) {
    return Error{Code::kLimit,
                 fmt::format("the transaction has {} operations and {} conditions; the limit is 1,000 of each", steps,
                             message.conditions.size())};
  }
  for (base::Condition& condition : message.conditions) {
    if (auto error = context_.access.admit(peer, Right::kRead, condition.key)) return error;
  }
  for (auto* branch : {&message.then_steps, &message.else_steps}) {
    for (base::Step& step : *branch) {
      if (auto error = check(peer, step)) return error;
    }
    if (auto error = check_overlap(*branch)) return error;
  }
  return std::nullopt;
}

std::optional<Error> Keys::check(const Peer& peer, base::Step& step) const {
  const Right right = step.op == Verb::kGet ? Right::kRead : Right::kWrite;
  if (auto error = context_.access.admit(peer, right, step.key)) return error;
  if (step.op == Verb::kDelete && step.recursive && step.key == "/" && !step.all) {
    return Error{Code::kInvalid, "that would delete every key; say so with 'all'"};
  }
  return check_value(step.key, step.value);
}

}  // namespace muster::core
