// Keys that expire, and adds: K7 and K8. They are all under kCounterRoot.
#pragma once

#include <deque>
#include <map>

#include "tests/sim/world.h"

namespace muster::sim {

inline constexpr std::string_view kCounterRoot = "/c";

class CounterChecks final : public Check {
 public:
  /// The nth write adds n, or puts n times this. So the log shows which one made each change.
  static constexpr std::int64_t kPutUnit = 1'000'000'000;

  struct Write {
    std::int64_t number = 0;
    Instant sent_at;
    std::chrono::milliseconds ttl{};
    bool keeps_ttl = false;  ///< It is an add that does not renew.
    const Moment* landed = nullptr;
    Instant landed_at;
    bool refused = false;
  };

  explicit CounterChecks(World& world) : world_(world) { world.add(*this); }

  Write& begin(std::chrono::milliseconds ttl, bool keeps_ttl);
  void added(const Write& add, const wire::AddReply& reply) const;
  static void failed(Write& write, const base::Error& error);

  void committed(const Moment& before, const Moment& after) override;
  std::string outstanding() const override;

 private:
  void written(const Moment& moment, const core::Record& previous);
  void expect_gone(const core::Record& version, Instant began);
  /// The write that began the TTL of this version of a key, or null if it has none.
  const Write* ttl_of(const core::Record& version) const;

  World& world_;
  std::deque<Write> writes_;
  /// By the address of the version's key, which the ledger keeps alive.
  std::map<const void*, const Write*> ttls_;
};

}  // namespace muster::sim
