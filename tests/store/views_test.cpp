#include <random>
#include <set>

#include "agent/core/model/formats/key_record.h"
#include "libclient/wire/admin_messages.h"
#include "libclient/wire/key_messages.h"
#include "libclient/wire/lock_messages.h"
#include "libclient/wire/session_messages.h"
#include "tests/store/fixture.h"
#include "tests/support/agent_process.h"
#include "tests/support/raw_client.h"

namespace muster::test {
namespace {

class Views : public StoreTest {
 protected:
  Rows select(std::string_view columns, std::string_view view, std::string_view order) {
    return database.sql(fmt::format("SELECT {} FROM {} WHERE namespace = '{}' ORDER BY {}", columns, view,
                                    options.namespace_name, order));
  }

  static core::Event contender(core::Action action, std::string_view lock, int session, int limit) {
    return change(action, {.kind = core::Kind::kLock,
                           .key = fmt::format("{} {:016x}{:016x}", lock, session, 1),
                           .value = "here",
                           .detail = fmt::format(R"({{"limit":{}}})", limit),
                           .owner = core::SessionId{session}});
  }
};

TEST_F(Views, ShowDataWithItsAuthor) {
  one.commit({add("/☃", "snow"), change(core::Action::kAdd, {.key = "/e", .owner = core::SessionId{8}})});
  EXPECT_EQ(select("data_key, data_text, revision, session_id, client_name, host, uid, pid", "muster_data", "revision"),
            (Rows{{"/☃", "snow", "1", "NULL", "writer", "hôst", "1000", "42"},
                  {"/e", "", "2", "8", "writer", "hôst", "1000", "42"}}));
  EXPECT_THAT(select("written_at", "muster_data", "revision").at(0).at(0), testing::ContainsRegex("^2[0-9]{3}-"));
}

TEST_F(Views, ShowWhenAKeyExpires) {
  const std::string detail = core::detail_text({core::Ttl{.length_ms = 1, .expires_ms = 1'907'755'200'000}});
  one.commit({add("/lasts", ""), change(core::Action::kAdd, {.key = "/goes", .detail = detail})});
  const Rows rows = select("expires_at", "muster_data", "revision");
  EXPECT_EQ(rows.at(0).at(0), "NULL");
  EXPECT_THAT(rows.at(1).at(0), testing::StartsWith("2030-06-1"));
}

TEST_F(Views, SurviveAnyBytes) {
  const std::string odd("\0\xff", 2);
  one.commit({change(core::Action::kAdd, {.key = "/a", .value = odd, .author = core::make_author(odd, "", 0, 0)})});
  EXPECT_EQ(select("*", "muster_data", "revision").size(), 1);
  EXPECT_EQ(select("*", "muster_data_change_event", "revision").size(), 1);
  EXPECT_EQ(select("length(data_value)", "muster_data", "revision"), (Rows{{"2"}}));
}

TEST_F(Views, ShowWhoHoldsALockAndWhoWaits) {
  using enum core::Action;
  one.commit({contender(kAdd, "/a b", 9, 2), contender(kAdd, "/a b", 8, 2), contender(kAdd, "/a b", 7, 2)});
  one.compact();
  one.commit({contender(kAdd, "/a b", 6, 2), contender(kDelete, "/a b", 9, 2), contender(kAdd, "/z", 5, 1),
              contender(kAdd, "/z", 4, 3)});
  EXPECT_EQ(select("lock_key, place, CASE WHEN held THEN 'holds' ELSE 'waits' END, token, session_id, lock_text",
                   "muster_lock", "token"),
            (Rows{{"/a b", "1", "holds", "2", "8", "here"},
                  {"/a b", "2", "holds", "3", "7", "here"},
                  {"/a b", "3", "waits", "4", "6", "here"},
                  {"/z", "1", "holds", "6", "5", "here"},
                  {"/z", "2", "waits", "7", "4", "here"}}));
  EXPECT_THAT(select("*", "muster_data", "revision"), IsEmpty());
}

TEST_F(Views, AgreeWithAnAgentAfterRandomChanges) {
  const AgentProcess agent(options.url, {.flags = {"--namespace", options.namespace_name}});
  RawClient client(agent.socket());
  client.send(wire::Hello{.name = "test", .session_timeout_ms = base::kMaxSessionTimeout.count()});
  std::mt19937 random(1);
  const auto pick = [&](std::initializer_list<const char*> choices) {
    return choices.begin()[random() % choices.size()];
  };
  std::set<std::pair<core::Kind, std::string>> present;
  const auto toggle = [&](const core::RecordFields& fields) {
    using enum core::Action;
    if (present.emplace(fields.kind, fields.key).second) return one.commit({change(kAdd, fields)});
    if (fields.kind != core::Kind::kLock && random() % 2 == 0) return one.commit({change(kUpdate, fields)});
    present.erase({fields.kind, std::string(fields.key)});
    return one.commit({change(kDelete, fields)});
  };

  for (int round = 0; round < 180; ++round) {
    SCOPED_TRACE(round);
    const auto id = static_cast<std::int64_t>(1 + random() % 5);
    const core::SessionId session{id};
    const std::string limit =
        fmt::format(R"({{"limit":{}}})", round < 120 ? pick({"1", "2", "3", "3", "3", "3", "3", "4", R"("3")"})
                                                     : pick({"1", R"(1,"shared":true)", R"(1,"shared":true)"}));
    toggle(
        {core::Kind::kLock, fmt::format("{} {:016x}{:016x}", pick({"/l", "/l b", "/L"}), id, 1), "", limit, session});
    toggle(
        {core::Kind::kData, pick({"/a", "/A", "/a ", "/é"}), std::to_string(round), "", core::SessionId{id / 4 * id}});
    const std::string detail = fmt::format(R"({{"agent":1,"timeout_ms":{},"secret":"s","evicted":{},"attempt":0}})",
                                           3'000'000 + round, pick({"false", "true"}));
    toggle({core::Kind::kSession, fmt::format("{:016x}", id), "", detail, session});
    if (random() % 10 == 0) one.compact();

    Rows locks;
    const auto queues = client.call(wire::Locks{});
    for (const wire::Contender& contender : queues->locks) {
      locks.push_back({std::string(contender.entry.key), std::to_string(contender.entry.revision),
                       std::to_string(contender.limit), contender.held ? "holds" : "waits",
                       contender.shared ? "shared" : "not"});
    }
    ASSERT_THAT(select("lock_key, token, lock_limit, CASE WHEN held THEN 'holds' ELSE 'waits' END, "
                       "CASE WHEN shared THEN 'shared' ELSE 'not' END",
                       "muster_lock", "token"),
                testing::UnorderedElementsAreArray(locks));

    Rows keys;
    const auto listing = client.call(wire::List{});
    for (const wire::Entry& entry : listing->entries) {
      keys.push_back({std::string(entry.key), std::string(entry.value), std::to_string(entry.revision),
                      std::to_string(fmt::underlying(entry.session))});
    }
    ASSERT_THAT(select("data_key, data_text, revision, coalesce(session_id, 0)", "muster_data", "revision"),
                testing::UnorderedElementsAreArray(keys));

    Rows sessions;
    const auto known = client.call(wire::Sessions{});
    for (const wire::SessionInfo& info : known->sessions) {
      sessions.push_back({std::to_string(fmt::underlying(info.session)), std::to_string(info.session_timeout_ms),
                          info.outlook.evicted ? "yes" : "no"});
    }
    ASSERT_THAT(
        select("session_id, timeout_ms, CASE WHEN evicted THEN 'yes' ELSE 'no' END", "muster_client_heartbeat", "1"),
        testing::UnorderedElementsAreArray(sessions));
  }
}

TEST_F(Views, ShowSessionsWithoutTheirSecrets) {
  one.commit({change(core::Action::kAdd, {.kind = core::Kind::kSession,
                                          .key = "0000000000000005",
                                          .detail = R"({"agent":2,"timeout_ms":9000,"secret":"hush","evicted":true})",
                                          .owner = core::SessionId{5}})});
  EXPECT_EQ(select("session_id, client_name, host, pid, timeout_ms, agent, "
                   "CASE WHEN evicted AND last_heartbeat_at IS NOT NULL THEN 'yes' END",
                   "muster_client_heartbeat", "session_id"),
            (Rows{{"5", "writer", "hôst", "42", "9000", "2", "yes"}}));
  for (const char* view : {"muster_data", "muster_lock", "muster_client_heartbeat", "muster_data_change_event"}) {
    EXPECT_THAT(testing::PrintToString(select("*", view, "1")), testing::Not(HasSubstr("hush")));
  }
}

TEST_F(Views, ShowTheEventsThatAreKept) {
  one.commit({add("/a", "1"), update("/a", "2")});
  one.compact(kEndOfTime);
  one.commit({erase("/a"), add("/b", "3")});
  EXPECT_EQ(select("revision, event_type, data_key, data_text, client_name", "muster_data_change_event", "revision"),
            (Rows{{"2", "update", "/a", "2", "writer"},
                  {"3", "delete", "/a", "", "writer"},
                  {"4", "add", "/b", "3", "writer"}}));
}

}  // namespace
}  // namespace muster::test
