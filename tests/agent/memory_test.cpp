// The agent finds how much memory it really has, and stays within it.
#include "agent/config/memory.h"

#include <filesystem>

#include "libclient/wire/key_messages.h"
#include "libclient/wire/session_messages.h"
#include "tests/agent/fixture.h"

namespace muster::test {
namespace {

/// The kernel's files, in a folder.
class CgroupLimit : public testing::Test {
 protected:
  static constexpr const char* kV2Mount = "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";
  static constexpr const char* kV1Unlimited = "9223372036854771712\n";

  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root_ / name).parent_path());
    root_.write(name, text);
  }

  void place(const std::string& cgroups, const std::string& mounts) const {
    write("proc/self/cgroup", cgroups);
    write("proc/self/mountinfo", "24 1 8:1 / / rw - ext4 /dev/sda1 rw\n" + mounts);
  }

  std::optional<std::uint64_t> limit() const { return agent::cgroup_memory_limit(root_.path()); }

  TempDir root_;
};

TEST_F(CgroupLimit, IsTheLowestOnTheWayToAServiceUnderV2) {
  EXPECT_EQ(limit(), std::nullopt);
  place("0::/system.slice/a:b.service\n", kV2Mount);
  write("sys/fs/cgroup/system.slice/a:b.service/memory.max", "max\n");
  write("sys/fs/cgroup/system.slice/other.service/memory.max", "1\n");
  EXPECT_EQ(limit(), std::nullopt);
  write("sys/fs/cgroup/system.slice/a:b.service/memory.max", "3000\n");
  EXPECT_EQ(limit(), 3000);
  write("sys/fs/cgroup/system.slice/memory.max", "2000\n");
  EXPECT_EQ(limit(), 2000);
  write("sys/fs/cgroup/system.slice/a:b.service/memory.high", "1000\n");
  EXPECT_EQ(limit(), 1000);
}

TEST_F(CgroupLimit, IsAtTheMountInACgroupNamespace) {
  place("0::/\n", kV2Mount);
  write("sys/fs/cgroup/memory.max", "536870912\n");
  EXPECT_EQ(limit(), 536'870'912);
  place("0::/../outside\n", kV2Mount);
  EXPECT_EQ(limit(), std::nullopt);
}

TEST_F(CgroupLimit, ComesFromV1OnAHostWithBoth) {
  place("5:cpu:/other\n4:blkio,memory:/outer/inner\n0::/\n",
        "31 24 0:27 / /cgroup/unified rw - cgroup2 cgroup2 rw\n"
        "32 24 0:28 / /cgroup/both rw - cgroup cgroup rw,blkio,memory\n");
  write("cgroup/both/outer/inner/memory.limit_in_bytes", kV1Unlimited);
  EXPECT_EQ(limit(), std::nullopt);
  write("cgroup/both/outer/memory.limit_in_bytes", "2000\n");
  EXPECT_EQ(limit(), 2000);
}

TEST_F(CgroupLimit, IncludesThePodsInAV1ContainerThatSeesOnlyItsOwnCgroup) {
  place("4:memory:/pod/a\\x2db\n", "32 24 0:28 /pod/a\\134x2db /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "3000\n");
  EXPECT_EQ(limit(), 3000);
  write("sys/fs/cgroup/memory/memory.stat", "rss 5\nhierarchical_memory_limit 2000\nhierarchical_memsw_limit 9000\n");
  EXPECT_EQ(limit(), 2000);
}

class MemoryLimit : public AgentTest {
 protected:
  /// The agent, under a limit that the kernel enforces. `resource` is `as` or `data`.
  Command limited(const std::string& resource, std::size_t mib, Words args) const {
    Command agent = command(std::move(args));
    agent.args.insert(agent.args.begin(), {"prlimit", "--" + resource + "=" + std::to_string(mib * base::kMiB)});
    return agent;
  }

  static std::size_t mib_shown_by(const Command& check) {
    const std::string text = run_checked(check);
    return std::stoul(text.substr(text.find("\nmemory: ") + 9));
  }
};

TEST_F(MemoryLimit, FollowsTheProcesssLimitsUnlessItIsGiven) {
  const Words check{"check-config", "--dev"};
  const std::string host = read_file("/proc/meminfo");
  EXPECT_LE(mib_shown_by(command(check)), std::stoul(host.substr(host.find(':') + 1)) / 1024);
  EXPECT_EQ(mib_shown_by(limited("data", 200, check)), 200);
  EXPECT_THAT(mib_shown_by(limited("as", 300, check)), testing::AllOf(testing::Gt(100), testing::Lt(290)));
  EXPECT_EQ(mib_shown_by(limited("data", 200, {"check-config", "--dev", "--memory", "1GiB"})), 1024);
}

TEST_F(MemoryLimit, RefusesAWriteBeforeItIsReachedAndLetsANewAgentDelete) {
  constexpr std::size_t kChartsLimitMib = 512;
  const std::string socket = directory_ / "agent.sock";
  // Address space is the strictest measure, since it counts all that a cgroup would and more.
  const Command serve = limited("as", kChartsLimitMib, {"--db", url_, "--socket", socket});
  const auto is_ready = [&] { return muster(socket, {"status", "--ready"}).status == 0; };
  const auto put = [](RawClient& client, int number) {
    return client.call(wire::Put{.key = "/large/" + std::to_string(number), .value = std::string(base::kMiB, 'x')});
  };

  Process first(serve);
  ASSERT_TRUE(eventually(is_ready)) << first.err();
  RawClient writer(socket);
  writer.send(wire::Hello{.session_timeout_ms = base::kMaxSessionTimeout.count()});
  int stored = 0;
  while (stored < 505 && put(writer, stored)) ++stored;
  const auto refused = put(writer, stored);
  ASSERT_FALSE(refused);
  ASSERT_EQ(refused.error().code, base::Code::kLimit) << "after " << stored << " puts: " << first.err();
  EXPECT_THAT(refused.error().message, HasSubstr("memory"));
  EXPECT_GT(stored, 100);
  first.kill();

  Process second(serve);
  ASSERT_TRUE(eventually(is_ready)) << second.err();
  RawClient deleter(socket);
  deleter.send(wire::Hello{.session_timeout_ms = base::kMaxSessionTimeout.count()});
  const auto deleted = deleter.call(wire::Delete{.key = "/large", .recursive = true});
  ASSERT_TRUE(deleted) << second.err();
  EXPECT_EQ(deleted->deleted, stored);
  EXPECT_TRUE(put(deleter, 0)) << second.err();
}

TEST_F(MemoryLimit, IsWrittenWithAnyUsualUnit) {
  for (const char* size : {"1610612736", "1536MiB", "1536Mi", "1.5GiB", "1.5 gib", "1572864KiB", "1611MB", "1.611G"}) {
    EXPECT_EQ(mib_shown_by(command({"check-config", "--dev", "--memory", size})), 1536) << size;
  }
  for (const char* size : {"", "GiB", "1,5GiB", "-1GiB", "1e9", "50%", "1GiBs", "1.2.3G", "99999999TiB"}) {
    EXPECT_THAT(refusal({"check-config", "--dev", "--memory", size}), HasSubstr("such as 512MiB")) << size;
  }
  EXPECT_THAT(refusal({"check-config", "--dev", "--memory", "512"}), HasSubstr("at least 32MiB"));
  EXPECT_THAT(refusal({"check-config", "--dev", "--max-log-bytes", "4"}), HasSubstr("at least 1MiB"));
}

}  // namespace
}  // namespace muster::test
