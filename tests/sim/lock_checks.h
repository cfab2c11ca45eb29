// What holders believe, against what the database has: L1 to L5, L7 and L8.
#pragma once

#include <list>
#include <map>
#include <set>

#include "tests/sim/world.h"

namespace muster::sim {

class LockChecks final : public Check {
 public:
  /// One handle, from its acquire until its program has stopped acting on the lock.
  struct Attempt {
    ClientProcess* client = nullptr;
    client::LockId handle{};
    std::string key;
    std::int64_t limit = 1;
    int restores = 0;  ///< Before it began.
    bool shared = false;
    core::Revision token = 0;
    const Moment* grant = nullptr;
    bool told_lost = false;
    std::optional<Instant> doomed_at;  ///< When a rewind took its grant away.
  };
  struct Follower {
    const ClientProcess* client = nullptr;
    std::string key;
    std::optional<core::Revision> token;
  };

  explicit LockChecks(World& world) : world_(world) { world.add(*this); }

  Attempt& begin(ClientProcess& client, std::string key, std::int64_t limit);
  void granted(Attempt& attempt, const wire::LockReply& reply);
  void finished(const Attempt& attempt);
  /// A holder has begun the work of a period.
  void ran(const std::string& key, std::int64_t period_start_ms);

  Follower& follow(const ClientProcess& client, std::string key);
  void told(Follower& follower, const wire::LeaderReply& news) const;

  void committed(const Moment& before, const Moment& after) override;
  void stepped() override;
  std::string outstanding() const override;

 private:
  /// Whether the attempt's program may be acting on the lock, and is promised that nobody else is.
  bool relies_on_lock(const Attempt& attempt) const;

  void check_token(const Attempt& attempt, const Moment* moment);

  World& world_;
  std::list<Attempt> attempts_;
  std::list<Follower> followers_;
  std::set<std::pair<std::string, std::int64_t>> runs_;
  /// By lock, and by whether the grant was shared.
  std::map<std::pair<std::string, bool>, const Moment*> last_tokens_;
};

}  // namespace muster::sim
