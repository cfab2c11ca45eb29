// What workers say of their tasks: staged rows, success and failure.
#pragma once

#include "agent/core/jobs/carrier.h"
#include "agent/core/jobs/job_table.h"
#include "agent/core/sessions.h"

namespace muster::core {

/// A report counts only while its attempt's claim stands, so a late or repeated one changes nothing.
class Reports {
 public:
  Reports(Context& context, Router& router, Pipeline& pipeline, const Sessions& sessions, const JobTable& table,
          Carrier& carrier);

 private:
  struct Running {
    const Job* job = nullptr;
    const Task* task = nullptr;
  };

  void stage(Request request, wire::Stage message);
  void finish(Request request, wire::FinishTask message);
  void fail(Request request, wire::FailTask message);

  base::Result<Running> running(Draft& draft, const Session& session, const base::Attempt& of) const;
  /// Gives a refusal that has cancelled the job, if there is one.
  base::Result<std::optional<Error>> plan_stage(Draft& draft, const Session& session, const wire::Stage& message) const;
  base::Result<wire::Empty> plan_finish(Draft& draft, const Session& session, const wire::FinishTask& message) const;
  base::Result<wire::Empty> plan_fail(Draft& draft, const Session& session, const wire::FailTask& message) const;

  Context& context_;
  Pipeline& pipeline_;
  const Sessions& sessions_;
  const JobTable& table_;
  Carrier& carrier_;
};

}  // namespace muster::core
