// Two nodes that can both be written: Galera on MariaDB, and Group Replication on MySQL.
#include <array>
#include <filesystem>

#include "tests/databases/fixture.h"

namespace muster::test {
namespace {

/// Galera runs this on both nodes to give the second the first's data. It copies files, where the stock scripts would
/// open a port on every interface.
constexpr const char* kStateTransfer = R"sh(#!/bin/sh
shared=$(dirname "$0")
data=$(echo "$*" | sed 's/.*--datadir \([^ ]*\).*/\1/')
if [ "$2" = joiner ]; then
  echo "$data" >"$shared/joiner"
  echo "ready 127.0.0.1:1"
  until [ -s "$shared/position" ]; do sleep 0.1; done
  cat "$shared/position"
else
  echo "flush tables"
  until grep -qs : "$data/tables_flushed"; do sleep 0.1; done
  tar -C "$data" --exclude='g*.dat' --exclude=galera.cache --exclude='*.pid' -c . | tar -C "$(cat "$shared/joiner")" -x
  position=$(cat "$data/tables_flushed")
  echo continue
  echo "$position" >"$shared/position"
  echo "done $position"
fi
)sh";

class MysqlCluster : public testing::Test {
 protected:
  MysqlCluster() {
    std::filesystem::permissions(files.write("wsrep_sst_copy", kStateTransfer), std::filesystem::perms(0755));
    for (const char* name : {"joiner", "position"})
      std::filesystem::permissions(files.write(name, ""), std::filesystem::perms(0666));
    for (const int node : {0, 1}) {
      const Database& server =
          nodes.emplace_back(DatabaseOptions{.engine = Engine::kMariadb,
                                             .settings = has_mariadb() ? galera(node) : group(node),
                                             .env = {{"PATH", files.path() + ":/usr/bin:/bin"}}});
      if (has_mariadb()) {
        EXPECT_TRUE(eventually([&] { return server.sql("SHOW STATUS LIKE 'wsrep_ready'").at(0).at(1) == "ON"; }))
            << nodes.back().process().err();
      } else {
        server.sql(fmt::format(
            "SET GLOBAL group_replication_local_address = '127.0.0.1:{}', GLOBAL group_replication_group_seeds = "
            "'127.0.0.1:{}', GLOBAL group_replication_bootstrap_group = {}; CHANGE REPLICATION SOURCE TO SOURCE_USER = "
            "'muster' FOR CHANNEL 'group_replication_recovery'; START GROUP_REPLICATION",
            server.port(), nodes.front().port(), node == 0));
        EXPECT_TRUE(eventually([&] { return server.value("SELECT @@global.read_only") == "0"; }));
      }
    }
  }

  std::vector<std::string> galera(int node) const {
    return {
        "wsrep-on=ON",
        "wsrep-provider=/usr/lib/galera/libgalera_smm.so",
        "binlog-format=ROW",
        "wsrep-sst-method=copy",
        fmt::format("wsrep-node-address=127.0.0.1:{}", ports.at(node)),
        "wsrep-cluster-address=gcomm://" + (node == 0 ? "" : fmt::format("127.0.0.1:{}", ports[0])),
        fmt::format(
            "wsrep-provider-options=gmcast.listen_addr=tcp://127.0.0.1:{};ist.recv_addr=127.0.0.1:{};gcache.size=16M",
            ports.at(node), free_port())};
  }

  /// With this stack the members talk over the servers' own ports, which are bound to loopback.
  static std::vector<std::string> group(int node) {
    return {"plugin-load=group_replication.so",
            "gtid-mode=ON",
            "enforce-gtid-consistency=ON",
            "report-host=127.0.0.1",
            fmt::format("server-id={}", node + 1),
            "group-replication-group-name=6d757374-6572-4000-8000-000000000001",
            "group-replication-start-on-boot=OFF",
            "group-replication-single-primary-mode=OFF",
            "group-replication-communication-stack=MYSQL"};
  }

  TempDir files;
  std::array<int, 2> ports{free_port(), free_port()};
  std::list<Database> nodes;
};

TEST_F(MysqlCluster, ReadsAndWritesOnBothNodesAreLinearizable) {
  const std::string first = nodes.front().url();
  const std::string second = nodes.back().url();
  {
    const AgentProcess writing(first);
    const AgentProcess reading(second);
    PlainClient writer(writing);
    PlainClient reader(reading);
    for (int count = 0; count < 500; ++count) {
      ASSERT_TRUE(writer.put("/a", std::to_string(count)));
      ASSERT_EQ(reader.get("/a"), std::to_string(count));
    }
  }
  EXPECT_THAT(contend({first, second}), testing::IsEmpty());
}

/// Runs both at once, and gives their answers.
std::pair<core::Answer, core::Answer> race(BlockingStore& one, const What& first,
                                           const std::function<core::Answer()>& second) {
  auto other = std::async(std::launch::async, second);
  core::Answer answer = one.ask(first);
  return {std::move(answer), other.get()};
}

bool committed(const core::Answer& answer) {
  const auto* result = std::get_if<core::AppendResult>(&answer);
  return result != nullptr && result->outcome == Outcome::kCommitted;
}

TEST_F(MysqlCluster, AHeartbeatOrAJoinOnOneNodeNeverMissesAnAppendThatItFailedToStopOnTheOther) {
  BlockingStore reaper({.url = nodes.front().url()}, 1);
  BlockingStore silent({.url = nodes.back().url()}, 2);
  reaper.join();
  silent.join();
  for (int round = 0; round < 200; ++round) {
    core::Append reap = reaper.batch({add("/reaped")});
    const std::int64_t count =
        reaper.call(core::Heartbeat{.heartbeat_count = 1, .only = silent.caller.agent}).agents.at(0).heartbeat_count;
    reap.expected_heartbeats = {{silent.caller.agent, count}};
    const auto [reaped, renewed] = race(reaper, reap, [&] {
      return silent.ask(core::Heartbeat{.after = reap.base.revision, .heartbeat_count = count + 1});
    });
    const auto* heartbeat = std::get_if<core::HeartbeatResult>(&renewed);
    if (heartbeat != nullptr && committed(reaped)) {
      ASSERT_GT(heartbeat->log.head, reap.base.revision) << round;
    }
    if (heartbeat == nullptr) silent.join();
    if (std::holds_alternative<core::Failure>(reaped)) reaper.join();
  }

  // A Join takes longer than an Append, so the old connection appends until it is fenced.
  BlockingStore successor({.url = nodes.back().url()}, 1);
  for (int round = 0; round < 20; ++round) {
    reaper.caller.epoch = successor.caller.epoch + 1000;
    reaper.join();
    successor.caller.epoch = reaper.caller.epoch;
    auto joined = std::async(std::launch::async, [&] { return successor.try_join(); });
    core::Append append = reaper.batch({add("/late")});
    while (joined.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
      if (std::holds_alternative<core::Failure>(reaper.ask(append))) break;
    }
    const core::Answer answer = joined.get();
    if (const auto* result = std::get_if<core::Joined>(&answer)) {
      ASSERT_EQ(silent.call(core::Read{result->head}).head, result->head) << round;
    }
  }
}

}  // namespace
}  // namespace muster::test
