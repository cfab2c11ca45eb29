#include "tests/unit/client_script.h"

namespace muster::client {
namespace {

class ClientOncePer : public ClientScript {
 protected:
  ClientOncePer() {
    open();
    once_->begin({.period_start_ms = 2000, .token = 7}, /*dry_run=*/false, in(5s), [this](const auto& reply) {
      transcript_.emplace_back(!reply ? base::name_of(reply.error().code) : reply->due ? "due" : "done already");
    });
    find_period("1000", 3);
  }

  void find_period(std::string_view value, base::Revision revision) {
    answer(take<wire::Txn>(), {true, {{wire::Entry{"/l/.once-per", value, revision}}, {}}});
  }

  std::shared_ptr<OncePer> once_ = session_.once_per("/l");
};

TEST_F(ClientOncePer, LooksAgainIfAnotherHolderRecordedARunMeanwhile) {
  const auto write = take<wire::Txn>();
  EXPECT_EQ(write.conditions.at(0).token, 7);
  EXPECT_EQ(write.conditions.at(1).revision, 3);
  answer(write, {.succeeded = false});
  find_period("2000", 8);
  EXPECT_EQ(heard(), Lines{"done already"});
}

TEST_F(ClientOncePer, AllowsNoRunWhoseRecordIsInDoubt) {
  take<wire::Txn>();
  drop_connection();
  EXPECT_EQ(heard(), (Lines{"unknown_outcome", "suspended"}));
}

TEST_F(ClientOncePer, RecordsTheEndAcrossAReconnection) {
  answer(take<wire::Txn>(), {true, {{.revision = 8}, {.revision = 9}}});
  pass_in_touch(1500ms);
  once_->end(/*started=*/true, 3, in(5s), note("end"));
  take<wire::Txn>();
  drop_connection();
  answer(reconnect(), resumed());
  const auto write = take<wire::Txn>();
  EXPECT_EQ(write.conditions.at(0).revision, 9);
  EXPECT_THAT(write.then_steps.at(0).value, testing::HasSubstr("duration_ms=1500\nexit_status=3\n"));
}

}  // namespace
}  // namespace muster::client
