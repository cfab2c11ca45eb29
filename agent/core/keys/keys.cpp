#include "agent/core/keys/keys.h"

#include <absl/container/btree_map.h>
#include <fmt/format.h>

#include <algorithm>

#include "agent/core/commit/key_rules.h"
#include "agent/core/keys/counter.h"
#include "libclient/base/path.h"

namespace muster::core {
namespace {

using base::Condition, base::Step, base::Test, base::Verb;

constexpr std::size_t kMaxFetchedBytes = 32 * kMiB;

std::string describe_unmet(const Condition& condition) {
  const std::string key = base::quote(condition.key);
  switch (condition.test) {
    case Test::kExists:
      return fmt::format("the key {} does not exist", key);
    case Test::kAbsent:
      return fmt::format("the key {} exists", key);
    case Test::kValue:
      return fmt::format("the key {} does not have that value", key);
    case Test::kRevision:
      return fmt::format("the key {} is not at revision {}", key, condition.revision);
    case Test::kLock:
      break;
  }
  return fmt::format("the lock {} is not held with the token {}", key, condition.token);
}

bool writes_value(const Step& step) { return step.op == Verb::kPut || step.op == Verb::kAdd; }
bool is_ephemeral_put(const Step& step) { return step.op == Verb::kPut && step.ephemeral; }
bool is_recursive_delete(const Step& step) { return step.op == Verb::kDelete && step.recursive; }

bool any_step(const Transaction& transaction, const auto& predicate) {
  return std::ranges::any_of(transaction.then_steps, predicate) ||
         std::ranges::any_of(transaction.else_steps, predicate);
}

/// Each recursive delete goes through its whole subtree, even what an earlier one has deleted. So limiting how many may
/// cover the same keys bounds a transaction's work.
std::optional<Error> check_overlap(const std::vector<Step>& steps) {
  constexpr std::size_t kMaxOverlap = 4;
  absl::btree_map<std::string_view, std::size_t> roots;
  for (const Step& step : steps) {
    if (is_recursive_delete(step)) ++roots[step.key];
  }
  for (const auto& [root, count] : roots) {
    std::size_t covering = count;
    for (std::string_view path = root; path != "/";) {
      path = base::parent(path);
      if (const auto above = roots.find(path); above != roots.end()) covering += above->second;
    }
    if (covering > kMaxOverlap) {
      return Error{Code::kLimit, fmt::format("{} recursive deletes in the transaction cover {}; the limit is {}",
                                             covering, base::quote(root), kMaxOverlap)};
    }
  }
  return std::nullopt;
}

/// Refuses a TTL or an amount that would otherwise be ignored.
std::optional<Error> check_fields(const Step& step) {
  const auto invalid = [&](std::string_view why) {
    return Error{Code::kInvalid, fmt::format("the {} of {} {}", base::name_of(step.op), base::quote(step.key), why)};
  };
  if (auto error = check_ttl(step.key, step.ttl_ms)) return error;
  if (step.ttl_ms != 0 && !writes_value(step)) return invalid("takes no TTL");
  if (step.ttl_ms != 0 && step.ephemeral) return invalid("cannot both have a TTL and be ephemeral");
  if (step.op != Verb::kAdd && (step.amount != 0 || step.renew)) return invalid("takes no 'amount' and no 'renew'");
  if (step.op == Verb::kAdd && (step.ephemeral || !step.value.empty()))
    return invalid("takes no 'value' and no 'ephemeral'");
  if (step.renew && step.ttl_ms == 0) return invalid("has no TTL to renew the key with");
  return std::nullopt;
}

std::optional<Error> check(const Principal& principal, Step& step) {
  if (auto error = principal.authorize(step.op == Verb::kGet ? Right::kRead : Right::kWrite, step.key)) return error;
  if (is_recursive_delete(step) && step.key == "/" && !step.all) {
    return Error{Code::kInvalid, "that would delete every key; say so with 'all'"};
  }
  if (auto error = check_fields(step)) return error;
  return check_value(step.key, step.value);
}

/// Checks all that does not depend on the records, and normalizes the keys.
std::optional<Error> check(const Principal& principal, Transaction& transaction) {
  const std::size_t steps = transaction.then_steps.size() + transaction.else_steps.size();
  if (steps > base::kMaxOperations || transaction.conditions.size() > base::kMaxOperations) {
    return Error{Code::kLimit,
                 fmt::format("the transaction has {} operations and {} conditions; the limit is 1,000 of each", steps,
                             transaction.conditions.size())};
  }
  for (Condition& condition : transaction.conditions) {
    if (auto error = principal.authorize(Right::kRead, condition.key)) return error;
  }
  for (auto* branch : {&transaction.then_steps, &transaction.else_steps}) {
    for (Step& step : *branch) {
      if (auto error = check(principal, step)) return error;
    }
    if (auto error = check_overlap(*branch)) return error;
  }
  return std::nullopt;
}

}  // namespace

class Keys::TransactionOperation final : public RequestOperation<TransactionResult> {
 public:
  /// `session` is null if it has ended, which does not stop its client from writing persistent keys.
  TransactionOperation(const Keys& keys, Request<TransactionResult> request, Transaction transaction,
                       SessionPtr session)
      : RequestOperation(std::move(request), Mode::kWrite),
        keys_(keys),
        transaction_(std::move(transaction)),
        session_(std::move(session)),
        author_(request_.client().author) {}

  void plan(Draft& draft) override {
    result_ = {};
    fetched_bytes_ = 0;
    const auto& conditions = transaction_.conditions;
    const auto unmet = std::ranges::find_if(conditions, [&](const Condition& each) { return !holds(draft, each); });
    if (unmet != conditions.end()) result_.unmet = Error{Code::kCondition, describe_unmet(*unmet)};
    refusal_ = run(draft, branch());
    if (refusal_) draft.roll_back();
  }

  void finish() override {
    if (refusal_) return fail(*refusal_);
    // A record that was put has its revision only now. The answer may wait long, so it must not keep the value.
    for (std::size_t index = 0; index < result_.steps.size(); ++index) {
      TransactionResult::Step& step = result_.steps[index];
      if (branch()[index].op != Verb::kPut) step.expires_in_ms = keys_.expiries_.time_left_ms(step.found);
      if (!writes_value(branch()[index])) continue;
      step.revision = step.found.revision();
      step.found = {};
    }
    result_.at = keys_.replica_.position();
    request_.reply(std::move(result_));
  }

 private:
  const std::vector<Step>& branch() const { return result_.unmet ? transaction_.else_steps : transaction_.then_steps; }

  bool holds(Draft& draft, const Condition& condition) const {
    if (condition.test == Test::kLock) return lock_is_held(draft, condition);
    if (condition.test == Test::kExists || condition.test == Test::kAbsent) {
      const bool exists = static_cast<bool>(draft.get(Kind::kData, condition.key, Dependency::On::kExistence));
      return exists == (condition.test == Test::kExists);
    }
    const Record record = draft.get(Kind::kData, condition.key);
    if (condition.test == Test::kValue) return record && record.value() == condition.value;
    // A version from this very batch matches no revision, since nobody can know the one that it will get.
    return condition.revision == 0 ? !record : record && record.revision() == condition.revision;
  }

  bool lock_is_held(Draft& draft, const Condition& condition) const {
    const Contender* contender = keys_.lock_table_.find(condition.key, condition.token);
    if (contender != nullptr && contender->held) {
      return draft.get(Kind::kLock, contender->record.key()) == contender->record;
    }
    draft.depend(Dependency::On::kPrefix, Kind::kLock, lock_prefix(condition.key));
    return false;
  }

  std::optional<Error> run(Draft& draft, const std::vector<Step>& steps) {
    if (session_ && !steps.empty()) {
      const Sessions& sessions = keys_.sessions_;
      const bool owns = std::ranges::any_of(steps, is_ephemeral_put);
      if (auto error = owns ? sessions.ensure_stored(draft, *session_) : sessions.require_current(draft, *session_))
        return error;
    }
    for (const Step& step : steps) {
      if (auto error = run(draft, step, result_.steps.emplace_back())) return error;
    }
    const auto is_persistent_put = [](const Step& step) { return writes_value(step) && !step.ephemeral; };
    return keys_.quota_.check(
        draft, std::ranges::any_of(steps, is_persistent_put) ? Quota::Use::kData : Quota::Use::kRegistration);
  }

  std::optional<Error> run(Draft& draft, const Step& step, TransactionResult::Step& result) {
    if (step.op == Verb::kGet) {
      result.found = draft.get(Kind::kData, step.key);
      fetched_bytes_ += result.found ? result.found.bytes() : 0;
      if (fetched_bytes_ > kMaxFetchedBytes) return Error{Code::kLimit, "a transaction may get at most 32 MiB"};
    } else if (step.op == Verb::kPut) {
      // A key's owner changes only with its existence, so plain puts of one key from many agents do not conflict.
      const Record previous = draft.get(Kind::kData, step.key, Dependency::On::kExistence);
      return write(draft, step, step.value, std::nullopt, previous, result);
    } else if (step.op == Verb::kAdd) {
      return add(draft, step, result);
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

  /// A TTL that is running is kept unless the add renews it, which makes a fixed window.
  std::optional<Error> add(Draft& draft, const Step& step, TransactionResult::Step& result) const {
    const Record previous = draft.get(Kind::kData, step.key);
    const Result<std::int64_t> sum = sum_of(previous, step.amount);
    if (!sum) return sum.error();
    result.number = *sum;
    const std::optional<Ttl> running = step.renew ? std::nullopt : key_detail(previous).ttl;
    return write(draft, step, std::to_string(*sum), running, previous, result);
  }

  /// With no `ttl` that is running already, the key gets the step's own, if that has one.
  std::optional<Error> write(Draft& draft, const Step& step, std::string_view value, std::optional<Ttl> ttl,
                             const Record& previous, TransactionResult::Step& result) const {
    if (!ttl && step.ttl_ms != 0) ttl = start_ttl(keys_, step.ttl_ms);
    result.found = Record({.key = step.key,
                           .value = value,
                           .detail = ttl ? detail_text({ttl}) : "",
                           .owner = step.ephemeral ? session_->id : SessionId{},
                           .author = author_});
    if (auto error = check_ownership(result.found, previous)) return error;
    draft.put(result.found, previous);
    return std::nullopt;
  }

  const Keys& keys_;
  Transaction transaction_;
  SessionPtr session_;
  AuthorPtr author_;

  TransactionResult result_;
  std::optional<Error> refusal_;
  std::size_t fetched_bytes_ = 0;
};

void Keys::get(Request<Lookup> request, std::string key, Consistency consistency) {
  if (auto error = request.principal().authorize(Right::kRead, key)) return request.reply(*error);
  auto serve = [this, key = std::move(key)](Request<Lookup>& asked) {
    const Record record = replica_.records().find(Kind::kData, key);
    asked.reply(Lookup{record, replica_.position(), expiries_.time_left_ms(record)});
  };
  read(pipeline_, std::move(request), std::move(serve), consistency);
}

void Keys::transact(Request<TransactionResult> request, Transaction transaction) {
  if (auto error = check(request.principal(), transaction)) return request.reply(*error);
  const auto deletes_many = [&](const Step& step) {
    return is_recursive_delete(step) && replica_.records().has_more_below(step.key, kFewRecords);
  };
  if (any_step(transaction, deletes_many)) request.count_scan(ScanCost::kRecords);
  if (any_step(transaction, is_ephemeral_put)) {
    if (const auto owner = Sessions::owner(request.client()); !owner) return request.reply(owner.error());
  }
  SessionPtr session = request.client().session->open ? request.client().session : nullptr;
  pipeline_.submit(
      std::make_unique<TransactionOperation>(*this, std::move(request), std::move(transaction), std::move(session)));
}

}  // namespace muster::core
