#include "libclient/cli/jobs/job_client.h"

#include <fmt/format.h>

#include "libclient/base/path.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/io/text.h"

namespace muster::cli {
namespace {

double filter_ratio(const Arguments& arguments) {
  const std::string text = arguments.text(kRatioOption.name).value_or("0");
  if (const auto ratio = parse_number<double>(text); ratio && *ratio >= 0 && *ratio <= 1) return *ratio;
  arguments.refuse(
      fmt::format("--max-filter-ratio takes a number from 0 to 1, such as 0.05, not {}", base::quote(text)));
}

Json worker_json(const muster_worker& worker) {
  return {{"name", worker.name}, {"host", worker.host}, {"pid", worker.pid}};
}

}  // namespace

muster_job_config job_config(const Arguments& arguments, const std::string& prefix) {
  arguments.need("--replace", {"--all"});
  if (arguments.has("--replace") && prefix == "/" && !arguments.has("--all")) {
    arguments.refuse("--replace would delete every other key; give --prefix, or --all if that is meant");
  }
  return {.prefix = prefix.c_str(),
          .replace = arguments.has("--replace"),
          .all = arguments.has("--all"),
          .max_filter_ratio = filter_ratio(arguments),
          .job_timeout_ms = arguments.positive_duration(kJobTimeoutOption.name).value_or(Millis(0)).count()};
}

JobEnd::JobEnd(Client& client, std::int64_t job) {
  const auto ended = [](const muster_job* last, void* self) { static_cast<JobEnd*>(self)->job_ = job_json(*last); };
  const muster_job_callbacks callbacks{
      .after_committed = [](const muster_job* /*job*/, void* self) { static_cast<JobEnd*>(self)->committed_ = true; },
      .after_visible = ended,
      .after_aborted = ended,
      .on_error =
          [](muster_status status, const char* message, void* self) {
            static_cast<JobEnd*>(self)->status_ = status;
            static_cast<JobEnd*>(self)->message_ = message;
          },
      .user = this};
  const muster_options options{.timeout_ms = client.session_timeout().count()};
  muster_subscription* opened = nullptr;
  if (muster_job_subscribe(client.get(), nullptr, job, &callbacks, &options, &opened) != MUSTER_OK) {
    throw Failure(kUnknownOutcome, fmt::format("cannot follow the job: {}; see 'muster job ls'", muster_last_error()));
  }
  handle_.reset(opened);
}

const std::optional<Json>& JobEnd::job() const {
  check(status_, message_.c_str());
  return job_;
}

Json bad_rows_json(std::span<const muster_bad_row> rows) {
  Json array = Json::array();
  for (const muster_bad_row& row : rows)
    array.push_back({{"file", row.file}, {"line", row.line}, {"reason", row.reason}});
  return array;
}

std::string state_text(const muster_job& job, std::string_view detail) {
  return fmt::format("{}{}{}{}", muster_job_state_name(job.state), detail, job.committing ? " (committing)" : "",
                     job.aborting ? " (aborting)" : "");
}

Json job_json(const muster_job& job) {
  Json object{{"label", job.label}, {"state", muster_job_state_name(job.state)}};
  if (job.state == MUSTER_JOB_CANCELLED) object.update({{"cause", job.cause}, {"error", job.error}});
  if (*job.last_failure != '\0') object["last_failure"] = job.last_failure;
  object.update({{"job", id_text(job.id)},
                 {"type", job.type},
                 {"prefix", job.prefix},
                 {"replace", job.replace},
                 {"max_filter_ratio", job.max_filter_ratio},
                 {"job_timeout_ms", job.job_timeout_ms},
                 {"max_attempts", job.max_attempts},
                 {"tasks", job.tasks},
                 {"tasks_done", job.tasks_done},
                 {"tasks_running", job.tasks_running},
                 {"attempts", job.attempts},
                 {"staged", job.staged},
                 {"good", job.good},
                 {"bad", job.bad},
                 {"written", job.written},
                 {"added", job.added},
                 {"changed", job.changed},
                 {"unchanged", job.unchanged},
                 {"deleted", job.deleted},
                 {"has_commit_task", job.has_commit_task},
                 {"has_abort_task", job.has_abort_task},
                 {"committing", job.committing},
                 {"aborting", job.aborting},
                 {"submitted_ms", job.submitted_ms},
                 {"committed_ms", job.committed_ms},
                 {"ended_ms", job.ended_ms},
                 {"commit_revision", job.commit_revision}});
  object["submitter"] = worker_json(job.submitter);
  Json& workers = object["workers"] = Json::array();
  for (const muster_worker& worker : std::span(job.workers, job.worker_count)) workers.push_back(worker_json(worker));
  object["bad_rows"] = bad_rows_json({job.bad_rows, job.bad_row_count});
  return object;
}

void report_bad_rows(const Json& rows, std::int64_t bad) {
  for (const Json& row : rows) {
    report(fmt::format("{}:{}: {}", row["file"].get<std::string>(), row["line"].get<std::int64_t>(),
                       row["reason"].get<std::string>()));
  }
  if (bad > std::ssize(rows)) report(fmt::format("and {} more bad rows", bad - std::ssize(rows)));
}

std::string differences_text(const Json& job) {
  const auto count = [&](const char* name) { return job[name].get<std::int64_t>(); };
  // A job that release 0.1.0 committed does not have these counts.
  if (count("added") + count("changed") != count("written")) return "";
  return fmt::format(" ({} added, {} changed, {} unchanged)", count("added"), count("changed"), count("unchanged"));
}

void print_outcome(const Arguments& arguments, const Json& job) {
  const auto text = [&](const char* name) { return job[name].get<std::string>(); };
  const auto count = [&](const char* name) { return job[name].get<std::int64_t>(); };
  report_bad_rows(job["bad_rows"], count("bad"));
  if (arguments.json()) print_json(job);
  if (job.contains("cause")) {
    flush_output();
    throw Failure(kNo, fmt::format("the job {} is CANCELLED ({}): {}; nothing was written", base::quote(text("label")),
                                   text("cause"), text("error")));
  }
  if (!arguments.json()) {
    print_line(fmt::format("{}: FINISHED, {} written, {} deleted, {} bad{}", text("label"), count("written"),
                           count("deleted"), count("bad"), differences_text(job)));
  }
  flush_output();
}

}  // namespace muster::cli
