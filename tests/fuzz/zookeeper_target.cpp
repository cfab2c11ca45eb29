#include "agent/protocol/zookeeper/front_end.h"
#include "tests/fuzz/agent_rig.h"
#include "tests/fuzz/target.h"
#include "tests/zookeeper/client/client.h"

namespace muster::fuzz {
namespace {

namespace zk = protocol::zookeeper;
using test::ZooKeeperClient;

/// A four-letter word's answer is not a frame, and is the last that its connection is sent.
int read_zookeeper_frames(std::string& output) {
  int successes = 0;
  for (auto size = zk::frame_size(output); size && output.size() >= zk::kSizeBytes + *size;
       size = zk::frame_size(output)) {
    zk::Reader in(std::string_view(output).substr(zk::kSizeBytes, *size));
    const auto header = in.take<zk::ReplyHeader>();
    require(in.ok(), "the agent writes only frames");
    // The answer to a greeting has 0 where a reply has its request's number.
    if (header.xid == 0 || header.error == core::NodeError::kNone) ++successes;
    output.erase(0, zk::kSizeBytes + *size);
  }
  return successes;
}

Scene frame(Cue then, const auto&... parts) {
  Scene scene{.then = then};
  zk::Writer(scene.bytes).frame(parts...);
  return scene;
}

Scene ask(zk::Opcode opcode, const auto&... body) { return frame(Cue::kSettle, zk::RequestHeader{1, opcode}, body...); }

Scene write(std::vector<core::NodeWrite> writes, Cue then = Cue::kSettle) {
  const test::WriteRequest request{std::move(writes)};
  return frame(then, zk::RequestHeader{1, request.opcode()}, request);
}

Scene greeting() { return frame(Cue::kShortWait, zk::ConnectRequest{.timeout_ms = 30'000}, false); }

void run_zookeeper(std::string_view input) {
  protocol::ZooKeeperFrontEnd front_end(2181, {});
  AgentRig(front_end, read_zookeeper_frames)
      .run(input, greeting().bytes + ask(zk::Opcode::kSync, zk::PathOnly{"/"}).bytes);
}

std::vector<std::string> zookeeper_seeds() {
  using enum zk::Opcode;
  using core::CreateMode, core::NodeWrite;
  using Paths = std::vector<std::string>;
  const NodeWrite parent = ZooKeeperClient::create("/a", CreateMode::kContainer, "1");
  const NodeWrite child = ZooKeeperClient::create("/a/b", CreateMode::kEphemeral);
  const NodeWrite numbered = ZooKeeperClient::create("/a/", CreateMode::kSequential);
  NodeWrite expiring = ZooKeeperClient::create("/t", CreateMode::kTtl);
  expiring.ttl_ms = 100;
  const Script nodes = {greeting(),
                        write({parent}, Cue::kSplit),
                        ask(kGetData, zk::PathAndWatch{"/a", true}),
                        write({child, numbered, ZooKeeperClient::set("/a", "2", 0), {.path = "/a/b", .version = 0}}),
                        ask(kGetChildren2, zk::PathAndWatch{"/a", true}),
                        ask(kMultiRead, zk::MultiHeader{kGetData, false}, zk::PathAndWatch{"/a"},
                            zk::MultiHeader{kGetChildren, false}, zk::PathAndWatch{"/a"}, zk::MultiHeader{}),
                        ask(kGetAllChildrenNumber, zk::PathOnly{"/"}),
                        ask(kGetEphemerals, zk::PathOnly{"/a"}),
                        write({expiring}, Cue::kShortWait),
                        write({ZooKeeperClient::erase("/a/0000000001")}),
                        frame(Cue::kLongWait, zk::RequestHeader{1, kCloseSession})};
  const Script watches = {
      greeting(),
      ask(kAddWatch, zk::PathAndKind{"/", 1}),
      ask(kExists, zk::PathAndWatch{"/a", true}),
      ask(kSetWatches2, base::Revision{1}, Paths{"/"}, Paths{"/a/b"}, Paths{"/"}, Paths{"/a"}, Paths{"/a"}),
      frame(Cue::kSwitch, zk::RequestHeader{zk::kPingXid, kPing}),
      greeting(),
      write({parent, child}, Cue::kSwitch),
      ask(kCheckWatches, zk::PathAndKind{"/a", 3}),
      ask(kRemoveWatches, zk::PathAndKind{"/", 2})};
  const core::Acl acl{{31, "auth", ""}, {1, "ip", "10.0.0.0/8"}, {2, "digest", "user:hash"}};
  const Script acls = {greeting(),
                       ask(kAuth, zk::AuthRequest{0, "digest", "user:password"}),
                       write({parent, child}, Cue::kSplit),
                       write({{.verb = NodeWrite::Verb::kSetAcl, .path = "/a", .acl = acl}}),
                       ask(kGetAcl, zk::PathOnly{"/a"}),
                       ask(kWhoAmI),
                       ask(kReconfig),
                       ask(kSasl, std::string())};
  // See AgentRig::draw for the first session's id and password.
  const std::string password = std::string(7, '\0') + '\4' + std::string(7, '\0') + '\4';
  const Script sessions = {greeting(),
                           write({parent, child}, Cue::kSwitch),
                           frame(Cue::kTrouble, zk::ConnectRequest{0, 3, 30'000, base::SessionId{4}, password}),
                           write({numbered}, Cue::kTrouble),
                           frame(Cue::kShortWait, zk::RequestHeader{1, kSync}, zk::PathOnly{"/"}),
                           {"", Cue::kSwitch},
                           {"mntr", Cue::kSettle},
                           {"stat", Cue::kLongWait}};
  return {write_script(nodes), write_script(watches), write_script(acls), write_script(sessions)};
}

/// Jute does not describe itself, so this overwrites, inserts or removes bytes anywhere. It then mends the frame's
/// size.
void change_jute(std::string& bytes, std::mt19937& random) {
  constexpr auto kOddNumbers = std::to_array<std::int32_t>({0, 1, 2, 4, 6, 14, -1, -2, -11, 255, INT32_MAX, INT32_MIN});
  constexpr std::string_view kOddBytes("/.ab:\0\xff", 7);
  if (bytes.size() <= zk::kSizeBytes) return;
  std::string body = bytes.substr(zk::kSizeBytes);
  const std::size_t at = random() % body.size();
  std::string number;
  zk::Writer(number).write(kOddNumbers.at(random() % kOddNumbers.size()));
  switch (random() % 6) {
    case 0:
      body.erase(at, 1 + random() % 8);
      break;
    case 1:
      body.insert(at, number);
      break;
    case 2:
    case 3:
      body.replace(at, number.size(), number);
      break;
    default:
      body[at] = kOddBytes[random() % kOddBytes.size()];
  }
  bytes.clear();
  zk::Writer(bytes).write(body);
}

}  // namespace

const Target& zookeeper_target() {
  static const Target target{run_zookeeper, zookeeper_seeds(), change_jute};
  return target;
}

}  // namespace muster::fuzz
