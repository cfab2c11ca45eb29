// Clients submit, cancel and follow jobs, and write plain keys where those load. It checks what they are told.
#pragma once

#include "tests/sim/job_workers.h"

namespace muster::sim {

class JobWorkload final : public Workload, public Check {
 public:
  JobWorkload(World& world, JobChecks& checks);

  void begin(ClientProcess& client) override;
  void act(ClientProcess& client) override;
  void wind_down(ClientProcess& client) override { workers_.wind_down(client); }
  std::string outstanding() const override;

 private:
  struct Subscriber {
    const ClientProcess* client = nullptr;
    std::optional<client::Milestone> last;
    bool over = false;
  };

  void submit(ClientProcess& client);
  void cancel(ClientProcess& client);
  void subscribe(ClientProcess& client, const std::string& label);
  void check_reply(const wire::JobReply& reply) const;
  void told(Subscriber& subscriber, client::Milestone milestone, const base::JobSummary& job) const;
  /// Whether a job may have gone, or gone back.
  bool log_may_forget() const { return world_.ledger.rewinds() > 0 || world_.scenario.has(Fault::kClockJump); }

  World& world_;
  JobChecks& checks_;
  JobWorkers workers_{world_, checks_};
  std::vector<wire::SubmitJob> submitted_;
  std::deque<Subscriber> subscribers_;
};

}  // namespace muster::sim
