// A real store and the simulation's store get the same random calls, and must give the same answers.
#include <array>
#include <random>
#include <set>

#include "tests/sim/memory_store.h"
#include "tests/store/fixture.h"

namespace muster::test {
namespace {

using core::Revision;

// These write an answer as text, leaving out the times, which the two stores take from different clocks.

std::string text_of(const core::Record& record) {
  return fmt::format("{} {} {}={} {} {} {}", record.revision(), fmt::underlying(record.kind()), record.key(),
                     record.value(), record.detail(), fmt::underlying(record.owner()), record.author()->name);
}

std::string text_of(const core::LogPage& page) {
  std::string text = fmt::format("head {} oldest {} start {} more {}", page.head, page.oldest,
                                 fmt::underlying(page.start_batch), page.more);
  for (const core::Event& event : page.events) {
    text += fmt::format("\n{} {} {} {}", text_of(event.record), fmt::underlying(event.batch),
                        fmt::underlying(event.action), event.last);
  }
  return text;
}

std::string text_of(const core::RecordPage& page) {
  std::string text =
      fmt::format("at {} {} more {}", page.checkpoint.revision, fmt::underlying(page.checkpoint.batch), page.more);
  for (const core::Record& record : page.records) text += "\n" + text_of(record);
  return text;
}

std::string text_of(const core::HeartbeatResult& result) {
  std::string text = fmt::format("fenced {} {}", result.fenced, text_of(result.log));
  for (const core::AgentRow& row : result.agents) {
    text += fmt::format("\nagent {} {} {}", fmt::underlying(row.agent), row.heartbeat_count, row.applied);
  }
  return text;
}

std::string text_of(const core::AppendResult& result) {
  return fmt::format("outcome {} first {} {}", fmt::underlying(result.outcome), result.first, text_of(result.log));
}

std::string text_of(const core::Joined& joined) { return fmt::format("head {} oldest {}", joined.head, joined.oldest); }
std::string text_of(const core::Compacted& compacted) { return fmt::format("more {}", compacted.more); }
std::string text_of(const core::Spooled& /*spooled*/) { return "spooled"; }

class AgainstTheModel : public StoreTest, public testing::WithParamInterface<int> {
 protected:
  AgainstTheModel() {
    join(one);
    join(two);
  }

  template <class Request>
  Request::Answer both(BlockingStore& store, const Request& request) {
    const auto expected = std::get<typename Request::Answer>(model_.execute({store.caller, request}));
    EXPECT_EQ(text_of(store.call(request)), text_of(expected)) << "call " << What(request).index();
    return expected;
  }

  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(random_() % limit); }
  bool one_in(std::int64_t times) { return below(times) == 0; }
  core::Kind kind() { return static_cast<core::Kind>(std::array{0, 0, 2, 16}.at(below(4))); }
  core::SessionId owner() { return core::SessionId{kEndOfTime - below(6)}; }
  std::string key() { return std::array{"/a", "/a/b", "/a/é", "/A", "/a ", "/b", "/b'"}.at(below(7)); }
  Revision revision() { return std::max<Revision>(model_.head() + 1 - below(12), 0); }

  /// Its count is mostly the true one. The third agent never has a row.
  core::ExpectedHeartbeat expected_heartbeat() {
    const core::AgentId agent{1 + below(3)};
    return {agent, counts_[agent] + (one_in(3) ? 1 : 0)};
  }

  std::vector<core::Event> changes(std::int64_t count) {
    std::vector<core::Event> made;
    while (std::ssize(made) < count) {
      const auto action = static_cast<core::Action>(below(3));
      made.push_back(change(
          action, {kind(), key(), std::to_string(below(1000)), one_in(2) ? "" : "{}",
                   one_in(3) ? owner() : core::SessionId{}, core::make_author(one_in(2) ? "ann" : "bob", "", 0, 0)}));
      made.back().last = one_in(2);
    }
    return made;
  }

  void join(BlockingStore& store) {
    ++store.caller.epoch;
    both(store, core::Join{.registry = core::RegistryId{1}, .heartbeat_count = ++counts_[store.caller.agent]});
  }

  void append(BlockingStore& store) {
    const Revision base = one_in(3) ? model_.head() : revision();
    core::Append append{.base = {base, both(store, core::Read{base}).start_batch}, .batch = core::BatchId{++batches_}};
    if (base > 0 && (one_in(10) || append.base.batch == core::BatchId{}))
      append.base.batch = core::BatchId{1 + below(batches_)};
    for (std::int64_t count = below(3); count > 0; --count) {
      const auto on = static_cast<core::Dependency::On>(below(4));
      const std::string name = on == core::Dependency::On::kPrefix ? key().substr(0, below(5)) : key();
      append.dependencies.push_back({on, kind(), name, owner()});
    }
    while (one_in(4)) append.expected_heartbeats.push_back(expected_heartbeat());
    while (one_in(4)) {
      const core::Spool spool{append.batch, append.spooled, changes(1 + below(3))};
      both(store, spool);
      append.spooled += spool.changes.size();
    }
    if (one_in(25)) ++append.spooled;
    if (one_in(25)) join(store);
    append.changes = changes(below(3) + (append.spooled == 0 ? 1 : 0));
    if (one_in(20)) append.floor = revision() + 6;
    if (one_in(4)) append.reservation = std::chrono::hours(1);
    outcomes_.insert(perhaps_from_an_old_epoch(store, append).outcome);
  }

  void heartbeat(BlockingStore& store) {
    const core::Heartbeat heartbeat{revision(), counts_[store.caller.agent] + 1, revision(), core::AgentId{below(4)}};
    if (!perhaps_from_an_old_epoch(store, heartbeat).fenced) ++counts_[store.caller.agent];
  }

  void compact(BlockingStore& store, BlockingStore& other) {
    core::Compact compact{.cutoff_ms = one_in(2) ? kEndOfTime : 0};
    const bool forgets = one_in(3);
    if (forgets) compact.forget = {{other.caller.agent, counts_[other.caller.agent] + below(2)}};
    both(store, compact);
    heartbeat(store);
    if (forgets) join(other);
  }

  template <class Request>
  Request::Answer perhaps_from_an_old_epoch(BlockingStore& store, const Request& request) {
    const int age = one_in(15) ? 1 : 0;
    store.caller.epoch -= age;
    auto answer = both(store, request);
    store.caller.epoch += age;
    return answer;
  }

  std::mt19937_64 random_{static_cast<std::uint64_t>(GetParam())};
  sim::MemoryStore model_;
  std::map<core::AgentId, std::int64_t> counts_;
  std::int64_t batches_ = 0;
  std::set<Outcome> outcomes_;
};

TEST_P(AgainstTheModel, RandomCallsGetTheSameAnswers) {
  for (int step = 0; step < 400 && !HasFailure(); ++step) {
    SCOPED_TRACE(step);
    BlockingStore& store = one_in(2) ? one : two;
    append(store);
    if (one_in(5)) heartbeat(store);
    if (one_in(10)) compact(store, &store == &one ? two : one);
    if (one_in(10)) both(store, core::Scan{kind(), one_in(2) ? "" : key()});
  }
  EXPECT_EQ(outcomes_.size(), 4);
}

INSTANTIATE_TEST_SUITE_P(Seed, AgainstTheModel, testing::Range(1, 4));

}  // namespace
}  // namespace muster::test
