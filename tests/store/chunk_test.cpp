// A store may keep many events in one row. Where those chunks begin and end must not show.
#include "tests/store/fixture.h"

namespace muster::test {
namespace {

class Chunks : public StoreTest {
 protected:
  static constexpr core::Revision kLargest = 8'192;  ///< The most events that MySQL has in a chunk.

  static std::string key_of(core::Revision revision) { return fmt::format("/k/{:06}", revision - 1); }

  Outcome outcome_from(core::Position base, core::Dependency dependency) {
    core::Append append = one.batch({update("/mine")});
    append.base = base;
    append.dependencies = {std::move(dependency)};
    return one.call(append).outcome;
  }
};

TEST_F(Chunks, AReadOrABaseMayBeAnywhereInALargeBatch) {
  const core::Position end = two.commit(many_adds(2 * kLargest + 1));
  for (const core::Revision at : {core::Revision{1}, kLargest - 1, kLargest, kLargest + 1, 2 * kLargest}) {
    const core::LogPage page = one.call(core::Read{at});
    EXPECT_EQ(page.start_batch, end.batch) << at;
    ASSERT_EQ(std::ssize(page.events), std::min<core::Revision>(page.head - at, core::kPageRows)) << at;
    EXPECT_EQ(shown(page.events).front(), fmt::format("{} {}=v", at + 1, key_of(at + 1)));
    EXPECT_EQ(page.more, page.events.back().record.revision() < page.head) << at;
    EXPECT_EQ(outcome_from({at, end.batch}, {.key = key_of(at + 1)}), Outcome::kConflict) << at;
    EXPECT_EQ(outcome_from({at, end.batch}, {.key = key_of(at)}), Outcome::kCommitted) << at;
  }
}

TEST_F(Chunks, PruningMayStopInsideABatch) {
  core::Append append = one.batch(many_adds(1, 2 * kLargest));
  one.call(core::Spool{append.batch, 0, many_adds(2 * kLargest)});
  append.spooled = 2 * kLargest;
  const core::Position end{one.call(append).log.head, append.batch};
  ASSERT_TRUE(one.call(core::Compact{.cutoff_ms = kEndOfTime}).more);
  const core::Revision oldest = one.call(core::Read{}).oldest;
  ASSERT_THAT(oldest, testing::AllOf(testing::Gt(1), testing::Lt(end.revision)));

  EXPECT_EQ(one.call(core::Read{oldest}).start_batch, end.batch);
  EXPECT_EQ(one.call(core::Read{oldest - 1}).start_batch, core::BatchId{});
  EXPECT_EQ(one.log_after(0).at(0).record.revision(), oldest);
  const std::string mine = " WHERE namespace = '" + options.namespace_name + "'";
  EXPECT_EQ(database.value("SELECT min(revision) FROM muster_data_change_event" + mine), std::to_string(oldest));
  EXPECT_EQ(database.value("SELECT count(*) FROM muster_data" + mine), std::to_string(end.revision));
  EXPECT_EQ(outcome_from({oldest - 1, end.batch}, {.key = "/other"}), Outcome::kConflict);
  EXPECT_EQ(outcome_from({oldest, end.batch}, {.key = "/other"}), Outcome::kCommitted);
}

TEST_F(Chunks, NeighboursKeepTheirOwnPartsInTheLogAndTheCheckpoint) {
  const core::AuthorPtr authors[] = {core::make_author("a", "", 1, 2), core::make_author("other", "h", 3, 4)};
  std::vector<core::Event> changes(24);  // Over ten million bytes, in one call.
  for (std::size_t index = 0; index < changes.size(); ++index) {
    changes[index] = change(core::Action::kAdd, {.kind = static_cast<core::Kind>(10 * index),
                                                 .key = std::string(index * 47 + 1, 'k'),
                                                 .value = std::string(index % 2 * 900'000, static_cast<char>(index)),
                                                 .detail = index % 3 == 0 ? "" : fmt::format(R"({{"n":{}}})", index),
                                                 .owner = core::SessionId{index % 4 == 0 ? 0 : kEndOfTime >> index},
                                                 .author = authors[index / 3 % 2]});
  }
  one.commit(changes);
  const std::vector<core::Event> logged = two.log_after(0);
  one.compact();
  std::vector<core::Record> scanned;
  for (core::RecordPage page{.more = true}; page.more;) {
    page = scanned.empty() ? two.scan() : two.scan(scanned.back().kind(), std::string(scanned.back().key()));
    scanned.insert(scanned.end(), page.records.begin(), page.records.end());
  }

  const auto parts = [](const core::Record& record) {
    return std::tuple(record.kind(), record.key(), record.value(), record.detail(), record.owner(),
                      record.author()->json);
  };
  ASSERT_EQ(std::tuple(logged.size(), scanned.size()), std::tuple(changes.size(), changes.size()));
  for (std::size_t index = 0; index < changes.size(); ++index) {
    EXPECT_TRUE(parts(logged[index].record) == parts(changes[index].record)) << index;
    EXPECT_TRUE(parts(scanned[index]) == parts(changes[index].record)) << index;
  }
}

TEST_F(Chunks, EveryKindConflictsWithItselfAlone) {
  for (const int kind : {0, 15, 16, 255}) {
    const core::Position base = two.commit({update("/base")});
    two.commit({update("/other"), change(core::Action::kDelete, {.kind = static_cast<core::Kind>(kind), .key = "/a"})});
    for (const int asked : {0, 15, 16, 255}) {
      EXPECT_EQ(outcome_from(base, {core::Dependency::On::kExistence, static_cast<core::Kind>(asked), "/a"}),
                asked == kind ? Outcome::kConflict : Outcome::kCommitted);
    }
  }
}

}  // namespace
}  // namespace muster::test
