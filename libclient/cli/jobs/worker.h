// A worker, which claims tasks one after another and runs them from the command's event loop.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <variant>

#include "libclient/cli/client.h"
#include "libclient/cli/jobs/row_counts.h"

namespace muster::cli {

/// One attempt at one task. The worker calls `next` until it gives counts or a failure.
class Work {
 public:
  struct Waiting {};
  struct Failed {
    std::string error;
    bool fatal = false;
  };
  /// Rows to stage, tasks to plan, or the end: the counts or a failure.
  using Step = std::variant<Waiting, std::vector<base::Row>, std::vector<std::string>, RowCounts, Failed>;

  virtual ~Work() = default;
  virtual Step next() = 0;
  /// The task is no longer wanted. True once the work has stopped.
  virtual bool stop() { return true; }
  /// Does what must go on between steps. Gives a descriptor that is readable when there is more of that, or -1.
  virtual int tend() { return -1; }
};

class Worker {
 public:
  using Start = std::function<std::unique_ptr<Work>(const Assignment&)>;

  Worker(Client& client, const std::string& type, const muster_task_config& config, Start start);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  /// Makes as much progress as it can without waiting. Call it before each Client::wait.
  void advance();
  bool busy() const { return work_ != nullptr; }
  int tend() const { return work_ ? work_->tend() : -1; }
  /// Asks the work to stop without waiting for it, so that several workers can stop at the same time.
  void interrupt() const {
    if (work_) work_->stop();
  }

 private:
  void on_answer(const Request::Answer& answer);
  void perform(const Work::Step& step);
  void fail(const std::string& error, bool fatal);

  Start start_;
  bool one_job_;
  bool has_no_more_tasks_ = false;
  bool failing_ = false;  ///< The worker has already tried to report that this attempt failed.
  bool runs_commit_task_ = false;
  std::optional<Request> request_;  ///< With no work, it is a claim.
  Owned<muster_task, muster_task_close> task_;
  std::unique_ptr<Work> work_;  ///< It is destroyed first, so it has stopped before another worker gets the task.
};

}  // namespace muster::cli
