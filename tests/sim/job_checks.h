// J1 to J9: every move of a job in the log is held against what its submitters and workers really did.
#pragma once

#include <deque>
#include <map>

#include "agent/core/model/formats/job_records.h"
#include "tests/sim/world.h"

namespace muster::sim {

inline constexpr std::string_view kJobRoot = "/j";
/// The value of every key there that no job wrote. Jobs stage it too, so that some of their keys are unchanged.
inline constexpr std::string_view kPlainValue = "plain";

class JobChecks final : public Check {
 public:
  /// One claim that reached its worker, and what the worker did with it.
  struct Attempt {
    base::Attempt of;
    core::Record claim;  ///< The note that has it.
    wire::Stage staged;
    std::optional<wire::FinishTask> report;
    bool failed = false;
    bool failed_fatally = false;
    core::Record done;  ///< The note that has its end, if it finished the task.
  };

  explicit JobChecks(World& world) : world_(world) { world.add(*this); }

  Attempt& claimed(const wire::Claim& request, const wire::ClaimReply& reply);
  void finished(const Attempt& attempt) const;
  /// Whether its claim stands at the head of the log.
  bool stands(const Attempt& attempt) const;
  void cancelling(const std::string& label) { cancelled_labels_.push_back(label); }
  /// The spec that the job was created with.
  const std::string& spec_of(base::JobId job) const { return specs_.at(job); }

  void committed(const Moment& before, const Moment& after) override;
  std::string outstanding() const override;

 private:
  /// What committing would do.
  struct Outcome {
    std::map<std::string, std::optional<std::string>> changes;  ///< A delete has no value.
    std::int64_t good = 0;
    std::int64_t bad = 0;
    bool poor = false;
    std::int64_t unchanged = 0;
    std::int64_t ephemeral_keys = 0;  ///< Those that it would overwrite.
    std::vector<std::int64_t> winners;
  };

  void check_note(const core::Record& note, const Moment& before, const Moment& after);
  void check_outdated(const core::Record& note, const Moment& before, const Moment& after) const;
  void check_submission(const core::JobSummary& job, const Moment& before, const Moment& after);
  void check_closing_claim(const wire::Claim& request, const wire::ClaimReply& reply) const;
  /// Checks a change of the job's record that leaves its state as it was.
  void check_stay(const core::JobSummary& job, const core::JobSummary& was, const Moment& before,
                  const Moment& after) const;
  void check_move(const core::JobSummary& job, const core::JobSummary& was, const Moment& before, const Moment& after);
  void check_commit(const core::JobSummary& job, const Moment& before, const Moment& after) const;
  bool has_cause(const core::JobSummary& job, const Moment& before) const;
  /// The attempt whose claim on the task stands, if its worker has heard of it.
  const Attempt* running_attempt(const Moment& moment, base::JobId job, std::int64_t task) const;
  /// Empty unless the pending task and every loading task are done.
  std::optional<Outcome> outcome_of(const core::JobSummary& job, const Moment& moment) const;
  void expect_visible(core::Revision commit);

  World& world_;
  std::deque<Attempt> attempts_;
  std::map<base::JobId, std::string> specs_;
  std::vector<std::string> cancelled_labels_;
};

/// Empty if the moment has no such job.
std::optional<core::JobSummary> job_at(const Moment& moment, base::JobId job);

}  // namespace muster::sim
