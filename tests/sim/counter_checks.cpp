#include "tests/sim/counter_checks.h"

#include "libclient/base/path.h"
#include "tests/sim/transcript.h"

namespace muster::sim {
namespace {

std::int64_t number_in(const core::Record& key) { return key ? std::stoll(std::string(key.value())) : 0; }

}  // namespace

CounterChecks::Write& CounterChecks::begin(std::chrono::milliseconds ttl, bool keeps_ttl) {
  return writes_.emplace_back(Write{std::ssize(writes_) + 1, world_.scheduler.now(), ttl, keeps_ttl});
}

void CounterChecks::added(const Write& add, const wire::AddReply& reply) const {
  world_.scheduler.count("adds");
  const Moment& moment = world_.ledger.at(reply.at);
  if ((add.landed != &moment && !moment.lost) || number_in(moment.event.record) != reply.number) {
    throw Violation("K8 sum", "the add of {} was told {} at revision {}", add.number, reply.number, moment.revision());
  }
}

void CounterChecks::failed(Write& write, const base::Error& error) {
  write.refused = error.code != base::Code::kUnknownOutcome;
  const bool landed = write.landed != nullptr && !write.landed->lost;
  if (write.refused && (landed || error.code == base::Code::kCondition)) {
    throw Violation("K8 truth", "the write {} failed: {}", write.number, error.message);
  }
}

const CounterChecks::Write* CounterChecks::ttl_of(const core::Record& version) const {
  return version ? ttls_.at(version.key().begin()) : nullptr;
}

void CounterChecks::committed(const Moment& before, const Moment& after) {
  for (const Moment* moment : between(before, after)) {
    const core::Record& record = moment->event.record;
    if (record.kind() != core::Kind::kData || !base::within(record.key(), kCounterRoot)) continue;
    const core::Record previous = moment->previous->find(core::Kind::kData, record.key());
    if (moment->event.action != core::Action::kDelete) {
      written(*moment, previous);
      continue;
    }
    world_.scheduler.count("expired keys");
    const Write* const began = ttl_of(previous);
    if (began == nullptr || world_.scheduler.now() < began->sent_at + began->ttl) {
      throw Violation("K7 never early", "{} came before its time", render(moment->event));
    }
    if (core::cause_of(record).name != core::Cause::kTtl) throw Violation("K7 cause", "{}", render(moment->event));
  }
}

void CounterChecks::written(const Moment& moment, const core::Record& previous) {
  const core::Record& record = moment.event.record;
  const std::int64_t value = number_in(record);
  const std::int64_t number = value % kPutUnit == 0 ? value / kPutUnit : value - number_in(previous);
  Write* const write = number >= 1 && number <= std::ssize(writes_) ? &writes_[number - 1] : nullptr;
  if (write == nullptr || write->refused || (write->landed != nullptr && !write->landed->lost)) {
    throw Violation("K8 atomic", "no open request explains {}", render(moment.event));
  }
  write->landed = &moment;
  write->landed_at = world_.scheduler.now();
  const Write* began = write->keeps_ttl ? ttl_of(previous) : nullptr;
  if (began == nullptr && write->ttl > 0ms) began = write;
  ttls_[record.key().begin()] = began;
  if (began != nullptr) expect_gone(record, began->landed_at);
}

/// After a fault, the count may have had to start again, and a dead leader must first be given up.
void CounterChecks::expect_gone(const core::Record& version, Instant began) {
  constexpr Duration kLateness = 1500ms;
  constexpr Duration kChangeOfLeader = 4s;
  const auto due = [=, this] {
    return std::max(began, world_.calm_from() + kChangeOfLeader) + ttl_of(version)->ttl + kLateness;
  };
  world_.scheduler.after(std::max(due() - world_.scheduler.now(), 100'000us), [=, this] {
    if (world_.ledger.head().find(core::Kind::kData, version.key()) != version) return;
    if (due() > world_.scheduler.now()) return expect_gone(version, began);
    throw Violation("K7 prompt", "{} is still there at revision {}", version.key(), version.revision());
  });
}

std::string CounterChecks::outstanding() const {
  for (const core::Record& key : world_.ledger.head().subtree(kCounterRoot)) {
    if (ttl_of(key) != nullptr) return fmt::format("{} has not expired", key.key());
  }
  return {};
}

}  // namespace muster::sim
