#include "tests/faults/checker.h"

#include <algorithm>
#include <sstream>

#include "tests/faults/worker.h"

namespace muster::test {
namespace {

using Kind = Fact::Kind;

class Checker {
 public:
  explicit Checker(const std::vector<Fact>& history) {
    for (const Fact& fact : history) file(fact);
  }

  Verdict run() && {
    check_watchers();
    check_log();
    check_acknowledged_writes();
    check_reads();
    check_real_time();
    for (const auto& [lock, holds] : holds_) check_lock(holds);
    check_sessions();
    return std::move(verdict_);
  }

 private:
  using Log = std::map<std::int64_t, const Fact*>;

  /// An operation at its place in the witness order. A read comes after the write of the revision that it saw.
  struct Placed {
    std::int64_t place;
    const Fact* fact;
  };

  void file(const Fact& fact) {
    if (fact.kind == Kind::kPutEvent || fact.kind == Kind::kDeleteEvent) {
      watchers_[fact.client].push_back(&fact);
      log_.emplace(fact.revision, &fact);
      versions_[fact.key].emplace(fact.revision, &fact);
    } else if (fact.kind == Kind::kHold) {
      holds_[fact.key][{fact.token, fact.client}] = &fact;
    } else if (fact.kind == Kind::kRead || fact.kind == Kind::kCachedRead) {
      reads_.push_back(&fact);
    } else {
      writes_[fact.value] = &fact;
    }
  }

  void violation(std::string_view rule, const Fact& fact, const Fact* other = nullptr) {
    constexpr std::size_t kMaxShown = 20;
    std::ostringstream text;
    text << rule << ": " << fact;
    if (other != nullptr) text << " against " << *other;
    if (verdict_.violations.size() < kMaxShown) verdict_.violations.push_back(text.str());
  }

  std::string value_at(const std::string& key, std::int64_t revision) {
    const Log& versions = versions_[key];
    const auto next = versions.upper_bound(revision);
    if (next == versions.begin() || std::prev(next)->second->kind == Kind::kDeleteEvent) return kNone;
    return std::prev(next)->second->value;
  }

  void check_watchers() {
    for (const auto& [watcher, events] : watchers_) {
      auto due = log_.begin();
      for (const Fact* event : events) {
        const Fact& agreed = *log_.at(event->revision);
        if (due == log_.end() || event->revision < due->first) {
          violation("a watch repeated an event", *event);
          continue;
        }
        if (event->revision > due->first) violation("a watch has a gap", *event, due->second);
        if (event->kind != agreed.kind || event->key != agreed.key || event->value != agreed.value) {
          violation("watchers disagree", *event, &agreed);
        }
        due = log_.upper_bound(event->revision);
      }
      if (due != log_.end()) violation("a watch has a gap at its end", *events.back(), due->second);
    }
  }

  void check_log() {
    std::map<std::string, std::int64_t> highest_token;
    for (const auto& [revision, event] : log_) {
      const std::string before = value_at(event->key, revision - 1);
      if (event->kind == Kind::kDeleteEvent) {
        if (event->value != before) violation("a delete lacks the last value", *event);
        verdict_.state.erase(event->key);
        continue;
      }
      verdict_.state[event->key] = event->value;
      if (event->session != 0 || event->key.starts_with(kJobPrefix)) continue;

      const auto found = writes_.find(event->value);
      if (found == writes_.end() || found->second->key != event->key) {
        violation("a write came from nowhere", *event);
        continue;
      }
      const Fact& write = *found->second;
      if (!applied_.emplace(write.value, revision).second) violation("a write was applied twice", write, event);
      if (write.kind == Kind::kRefused) violation("a refused write was applied", write, event);
      if (write.expected != kNone && write.expected != before) violation("a condition did not hold", write, event);
      if (write.token < highest_token[write.key]) violation("a stale token was accepted", write, event);
      highest_token[write.key] = std::max(highest_token[write.key], write.token);
      placed_.push_back({2 * revision, &write});
    }
  }

  void check_acknowledged_writes() {
    for (const auto& [value, write] : writes_) {
      const auto found = applied_.find(value);
      if (write->kind == Kind::kDone && (found == applied_.end() || found->second != write->revision)) {
        violation("an acknowledged write was lost", *write);
      }
    }
  }

  void check_reads() {
    std::map<std::string, std::int64_t> seen;
    for (const Fact* read : reads_) {
      if (read->value != value_at(read->key, read->revision)) violation("a read saw a wrong value", *read);
      if (read->expected != kNone && read->expected == read->value) violation("a true condition failed", *read);
      if (read->revision < seen[read->client]) violation("a client's reads went backwards", *read);
      seen[read->client] = read->revision;
      if (read->kind == Kind::kRead) placed_.push_back({2 * read->revision + 1, read});
    }
  }

  /// No operation may have ended before one with an earlier place began.
  void check_real_time() {
    std::ranges::sort(placed_, [](const Placed& left, const Placed& right) {
      return std::pair(left.place, left.fact->start_us) < std::pair(right.place, right.fact->start_us);
    });
    const Fact* last_begun = nullptr;
    for (const auto& [place, fact] : placed_) {
      if (last_begun == nullptr || fact->start_us > last_begun->start_us) last_begun = fact;
      if (fact->kind != Kind::kUnknown && fact->end_us < last_begun->start_us) {
        violation("the order contradicts real time", *last_begun, fact);
      }
    }
  }

  using Holds = std::map<std::pair<std::int64_t, std::string>, const Fact*>;

  void check_lock(const Holds& by_token) {
    std::multimap<std::int64_t, const Fact*> by_start;
    for (const auto& [name, hold] : by_token) by_start.emplace(hold->start_us, hold);
    std::multimap<std::int64_t, const Fact*> holding;
    const Fact* previous = nullptr;
    for (const auto& [start_us, hold] : by_start) {
      holding.erase(holding.begin(), holding.upper_bound(start_us));
      if (std::ssize(holding) >= hold->limit) violation("too many holders", *hold, holding.begin()->second);
      // A semaphore's holders can learn of their grants in any order.
      if (hold->limit == 1 && previous != nullptr && hold->token <= previous->token) {
        violation("a token did not rise", *hold, previous);
      }
      holding.emplace(hold->end_us, hold);
      previous = hold;
    }
  }

  /// Only its session's end deletes an ephemeral key.
  void check_sessions() {
    std::map<std::int64_t, const Fact*> ends;
    for (const auto& [revision, event] : log_) {
      if (event->session == 0) continue;
      if (event->kind == Kind::kDeleteEvent) {
        ends.emplace(event->session, event);
      } else if (ends.contains(event->session)) {
        violation("an ended session came back", *event, ends.at(event->session));
      }
    }
    for (const auto& [lock, holds] : holds_) {
      for (const auto& [name, hold] : holds) {
        const auto end = ends.find(hold->session);
        if (end != ends.end() && end->second->end_us < hold->end_us) {
          violation("a live session was reaped", *hold, end->second);
        }
      }
    }
  }

  std::map<std::string, std::vector<const Fact*>> watchers_;
  Log log_;
  std::map<std::string, Log> versions_;
  std::map<std::string, const Fact*> writes_;
  std::map<std::string, std::int64_t> applied_;
  std::vector<const Fact*> reads_;
  std::map<std::string, Holds> holds_;
  std::vector<Placed> placed_;
  Verdict verdict_;
};

}  // namespace

Verdict check_history(const std::vector<Fact>& history) { return Checker(history).run(); }

}  // namespace muster::test
