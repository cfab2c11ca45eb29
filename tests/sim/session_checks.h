// When sessions may end, and when they must: S3 to S8.
#pragma once

#include <map>
#include <set>
#include <string>

#include "tests/sim/world.h"

namespace muster::sim {

class SessionChecks final : public Check {
 public:
  explicit SessionChecks(World& world) : world_(world) { world.add(*this); }

  void killed(const ClientProcess& client);
  /// Its agent will hear nothing of the client for this long, or is itself gone.
  void fell_silent(const ClientProcess& client, Duration length);

  /// The client wants `key` to have `value` from now on, in every session that it has.
  void registering(const ClientProcess& client, const std::string& key, const std::string& value);
  /// The call has returned. Success supersedes the values of earlier calls that had returned too.
  void registered(const std::string& key, const std::string& value, bool succeeded);

  void committed(const Moment& before, const Moment& after) override;
  void stepped() override;
  std::string outstanding() const override;

 private:
  struct Registration {
    const ClientProcess* client = nullptr;
    std::map<std::string, bool> values;  ///< Those that it may have in the end, and whether each call has returned.
    bool confirmed = false;
  };

  void check_lease(const ClientProcess& client) const;
  void check_end(const core::Record& session, const core::Record& end) const;
  void check_cause(const core::Record& session, const core::Record& end,
                   const std::vector<const Moment*>& commit) const;
  /// From when some reaper is sure to be counting silence.
  Instant counting_from() const;
  /// Fails if the session lasts for `allowed` of undisturbed service, all of it before `until`.
  void expect_end(base::SessionId session, Duration allowed, Instant until);

  World& world_;
  std::map<std::string, Registration> registrations_;
  /// The sessions that have records: whose each is, and since when.
  std::map<base::SessionId, std::pair<core::AgentId, Instant>> homes_;
  std::set<base::SessionId> expired_;
};

}  // namespace muster::sim
