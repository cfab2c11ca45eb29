// Answers `hello`: opens a session, or resumes one.
#pragma once

#include <memory>

#include "agent/core/history.h"
#include "agent/core/jobs/job_table.h"
#include "agent/core/sessions.h"

namespace muster::core {

/// Resuming has three steps: catch up with the log, check that it still has what the client saw, and move the session
/// to this agent. The agent's own sessions skip to the last, since it notices rewinds by itself.
class Greeter {
 public:
  Greeter(Context& context, Router& router, Pipeline& pipeline, Link& link, History& history, Sessions& sessions,
          const SessionTable& table, const JobTable& jobs);

 private:
  struct Resumption {
    Request request;
    wire::Hello hello;
    bool rewound = false;
    bool resumed = false;
    bool overtaken = false;  ///< The client has given up on this attempt, and a later one has succeeded.
  };
  using ResumptionPtr = std::shared_ptr<Resumption>;

  void hello(Request request, wire::Hello message);
  void verify(const ResumptionPtr& resumption);
  void found_rewind(const ResumptionPtr& resumption);
  void move(const ResumptionPtr& resumption);
  bool plan_move(Draft& draft, const wire::Resume& resume, std::optional<SessionDetail> detail) const;
  void finish(Resumption& resumption);
  void open_fresh(Connection& connection, const wire::Hello& hello);
  void welcome(Request& request, bool resumed, bool rewound);

  Context& context_;
  Pipeline& pipeline_;
  Link& link_;
  History& history_;
  Sessions& sessions_;
  const SessionTable& table_;
  const JobTable& jobs_;
  Revision skip_limit_ = 0;
  Instant skip_limit_until_;
};

}  // namespace muster::core
