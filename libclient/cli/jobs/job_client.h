// What the job commands share: their options, waiting for the end, and showing a job.
#pragma once

#include <span>

#include "libclient/cli/client.h"
#include "libclient/cli/io/json.h"

namespace muster::cli {

inline constexpr Option kPrefixOption{"--prefix", "P", "Put this path before each key"};
inline constexpr Option kReplaceOption{"--replace", "", "Also delete the prefix's other persistent keys"};
inline constexpr Option kReplaceAllOption{"--all", "", "Allow --replace on the root, or by a job that stages no row"};
inline constexpr Option kRatioOption{"--max-filter-ratio", "R", "The share of rows that may be bad (default: 0)"};
inline constexpr Option kJobTimeoutOption{"--job-timeout", "D",
                                          "Cancel the job if it has not committed by then (default: 4h)"};

/// Builds a job's settings from the options above. `prefix` must outlive the result.
muster_job_config job_config(const Arguments& arguments, const std::string& prefix);

inline constexpr const char* kWaitingToPublish =
    "for every agent to have the committed job; one that has died takes 10 s to rule out";

/// Subscribes to a job. Client::wait delivers its commit and its end.
class JobEnd {
 public:
  JobEnd(Client& client, std::int64_t job);
  JobEnd(const JobEnd&) = delete;
  JobEnd& operator=(const JobEnd&) = delete;

  bool committed() const { return committed_; }
  /// The job as JSON, once it has ended. Throws Failure if it can no longer be followed.
  const std::optional<Json>& job() const;

 private:
  bool committed_ = false;
  std::optional<Json> job_;
  muster_status status_ = MUSTER_OK;
  std::string message_;
  Owned<muster_subscription, muster_subscription_close> handle_;
};

/// Such as "LOADING (committing)". `detail` follows the state's name.
std::string state_text(const muster_job& job, std::string_view detail = "");

Json job_json(const muster_job& job);
Json bad_rows_json(std::span<const muster_bad_row> rows);

/// Prints each row on standard error as FILE:LINE: REASON. `bad` is the total, of which `rows` may be a part.
void report_bad_rows(const Json& rows, std::int64_t bad);

/// Such as " (1 added, 2 changed, 3 unchanged)".
std::string differences_text(const Json& job);

/// Prints how a job ended, and throws Failure if it was cancelled.
void print_outcome(const Arguments& arguments, const Json& job);

}  // namespace muster::cli
