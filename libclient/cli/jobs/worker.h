// Takes tasks one after another, and never blocks.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <variant>

#include "libclient/cli/client.h"
#include "libclient/cli/jobs/tally.h"

namespace muster::cli {

struct Assignment {
  std::int64_t number = 0;  ///< 0 for the pending task.
  std::int64_t attempt = 0;
  std::string label;
  std::string prefix;
  std::string text;
};

/// The doing of one task.
class Work {
 public:
  struct Waiting {};
  struct Failed {
    std::string error;
  };
  /// Rows to stage, tasks to plan, or the end: a tally or a failure.
  using Step = std::variant<Waiting, std::vector<base::Row>, std::vector<std::string>, Tally, Failed>;

  virtual ~Work() = default;
  virtual Step next() = 0;
  /// The task is no longer wanted. True once the work has stopped.
  virtual bool stop() { return true; }
};

class Worker {
 public:
  using Start = std::function<std::unique_ptr<Work>(const Assignment&)>;

  /// With `job`, it takes only that job's tasks.
  Worker(Client& client, const std::string& type, std::int64_t job, Start start);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  /// Does all that it can. Call it before each Client::wait.
  void advance();
  bool busy() const { return work_ != nullptr; }
  /// Asks the work to stop, so that several can before any is waited for.
  void interrupt() const {
    if (work_) work_->stop();
  }

 private:
  enum class Asked { kNothing, kClaim, kStage, kReport };

  struct Answer {
    muster_status status = MUSTER_OK;
    std::string message;
    Assignment assignment;
  };
  /// Shared with the request, which may outlive the worker.
  using Mailbox = std::shared_ptr<std::optional<Answer>>;

  void ask(Asked what, const std::function<muster_status(const muster_options*)>& call);
  void answered(Asked what, const Answer& answer);
  void perform(const Work::Step& step);
  void fail(const std::string& error, bool fatal);

  Start start_;
  bool one_job_;
  bool retired_ = false;  ///< Its job has no more tasks.
  bool failing_ = false;
  Asked asked_ = Asked::kNothing;
  Mailbox mailbox_ = std::make_shared<std::optional<Answer>>();
  std::unique_ptr<muster_task, ReleaseWith<muster_task_close>> task_;
  std::unique_ptr<Work> work_;  ///< Last, so that it has stopped before the task goes to another.
};

}  // namespace muster::cli
