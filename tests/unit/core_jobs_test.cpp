#include "libclient/wire/job_messages.h"
#include "tests/unit/core_fixture.h"

namespace muster::core {
namespace {

using testing::HasSubstr;

using CoreJobs = CoreTest;

TEST_F(CoreJobs, AClaimWhoseCommitWasPrunedBeforeItsAgentSawItStillReachesItsWorker) {
  Client& submitter = connect(start({.event_retention = 100ms}));
  Node& node = start();
  Client& worker = connect(node, 60s);
  submitter.ask(wire::SubmitJob{"label", "type"});
  worker.ask(wire::Get{"/"});

  node.reach = Reach::kLossy;
  worker.ask(wire::Claim{wire::LockHandle{1}, "type"});
  const Revision claimed = store_.head();
  submitter.ask(wire::Put{"/later"});
  pass(5s);
  ASSERT_GT(store_.oldest(), claimed);

  node.reach = Reach::kFine;
  pass(2s);
  EXPECT_THAT(worker.line(), HasSubstr("attempt=1"));
}

TEST_F(CoreJobs, AJobTimesOutThoughTheDatabasesClockWentBackBeforeItsAgentStarted) {
  Node& first = start();
  connect(first).ask(wire::SubmitJob{.label = "label", .type = "type", .job_timeout_ms = 2000});
  first.reach = Reach::kStopped;
  store_.now_ms -= to_ms(1h);

  Client& client = connect(start());
  pass(3s);
  EXPECT_THAT(client.ask(wire::ShowJob{"label"}), HasSubstr("CANCELLED"));
}

}  // namespace
}  // namespace muster::core
