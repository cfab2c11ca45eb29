#include "tests/unit/core_fixture.h"

namespace muster::core {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class CoreCauses : public CoreTest {
 protected:
  CoreCauses() {
    owner_.ask(wire::Put{"/k", "v", true});
    watcher_.ask(watch("/"));
  }

  Node& a_ = start();
  Node& b_ = start();
  Client& owner_ = connect(b_, 6s);
  Client& watcher_ = connect(a_, 1h, {.uid = 7, .pid = 8});
};

TEST_F(CoreCauses, AClientsOwnDeleteHasNone) {
  owner_.ask(wire::Delete{"/k"});
  pass(1s);
  EXPECT_THAT(watcher_.line(), AllOf(HasSubstr("delete"), Not(HasSubstr("cause"))));
}

TEST_F(CoreCauses, AClientThatClosesHasExited) {
  owner_.close();
  pass(1s);
  EXPECT_THAT(watcher_.line(), HasSubstr("cause=exited"));
}

TEST_F(CoreCauses, ASilentClientHasExpired) {
  owner_.pinging = false;
  pass(8s);
  EXPECT_THAT(watcher_.line(), HasSubstr("cause=expired"));
}

TEST_F(CoreCauses, TheClientOfADeadAgentHasExpired) {
  b_.reach = Reach::kStopped;
  pass(10s);
  EXPECT_THAT(watcher_.line(), HasSubstr("cause=expired"));
}

TEST_F(CoreCauses, AnEvictionStaysTheCauseWhenTheClientThenExits) {
  watcher_.ask(wire::Evict{owner_.known.session});
  pass(2s);
  owner_.close();
  pass(1s);
  EXPECT_THAT(watcher_.line(), AllOf(HasSubstr("cause=evicted"), HasSubstr("uid=7"), HasSubstr("pid=8")));
}

TEST_F(CoreCauses, AnEvictionStaysTheCauseWhenTheSessionIsThenReaped) {
  b_.reach = Reach::kStopped;
  watcher_.ask(wire::Evict{owner_.known.session});
  pass(10s);
  EXPECT_THAT(watcher_.line(), AllOf(HasSubstr("cause=evicted"), HasSubstr("uid=7")));
}

TEST_F(CoreCauses, ADeleteThatIsLoggedWithoutItsValueKeepsItsCause) {
  for (int key = 0; key < 6; ++key) owner_.ask(wire::Put{"/big/" + std::to_string(key), std::string(kMiB, 'x'), true});
  owner_.close();
  pass(1s);
  Client& late = connect(start());
  EXPECT_THAT(late.ask(wire::Watch{.watch = WatchId{2}, .path = "/big/5", .history = true}),
              HasSubstr("value_omitted cause=exited"));
}

}  // namespace
}  // namespace muster::core
