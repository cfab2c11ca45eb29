#include "agent/core/jobs/transitions.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <tuple>

#include "agent/core/commit/key_rules.h"
#include "libclient/base/path.h"

namespace muster::core {
namespace {

constexpr std::size_t kMaxCoveringPrefixes = 256;

void store_job(Draft& draft, const Job& job, const StoredJob& next) {
  draft.put(make_job_record(next, job.record.author()), draft.peek(Kind::kJob, job.record.key()));
}

/// Removes all the job's records but its own.
void erase_work(Draft& draft, const Job& job) {
  for (const Kind kind : {Kind::kWorker, Kind::kPart, Kind::kTaskState}) {
    for (const Record& record : draft.with_prefix(kind, job_prefix(job.id()))) draft.erase(record, job.record.author());
  }
}

/// A write that the job will publish.
struct FinalRow {
  std::string_view key;  ///< Without the job's prefix.
  std::string_view value;
  const Record* part = nullptr;  ///< What the two view.
  std::uint32_t order = 0;       ///< Its place by the plan, and then by row.
  bool erase = false;
};

/// The last write of each key, sorted by key.
std::deque<FinalRow> final_rows(const std::vector<Record>& parts) {
  std::deque<FinalRow> rows;
  for (const Record& part : parts) {
    const auto stored = stored_rows(part);
    for (const StoredRow& row : *stored)
      rows.push_back({row.key, row.value, &part, static_cast<std::uint32_t>(rows.size()), row.erase});
  }
  std::ranges::sort(
      rows, [](const FinalRow& a, const FinalRow& b) { return std::tie(a.key, b.order) < std::tie(b.key, a.order); });
  rows.erase(std::ranges::unique(rows, {}, &FinalRow::key).begin(), rows.end());
  return rows;
}

/// Makes the batch depend on all the sorted rows' keys, by way of a few prefixes that cover them. The prefixes are as
/// long as their number allows, so that writes elsewhere do not conflict with the commit.
void depend_on_keys(Draft& draft, const std::string& job_prefix, const std::deque<FinalRow>& rows) {
  std::vector<std::size_t> shared;
  for (std::size_t row = 1; row < rows.size(); ++row) {
    const std::string_view key = rows[row].key;
    shared.push_back(static_cast<std::size_t>(std::ranges::mismatch(key, rows[row - 1].key).in1 - key.begin()));
  }
  std::size_t length = base::kMaxKeyBytes;
  if (shared.size() > kMaxCoveringPrefixes) {
    std::ranges::nth_element(shared, shared.begin() + kMaxCoveringPrefixes);
    length = shared[kMaxCoveringPrefixes];
  }
  std::optional<std::string_view> last;
  for (const FinalRow& row : rows) {
    const std::string_view prefix = base::clip(row.key, length);
    if (last != prefix) draft.depend(Dependency::On::kPrefix, Kind::kData, job_prefix + std::string(prefix));
    last = prefix;
  }
}

std::optional<Error> publish(Draft& draft, const Job& job, std::deque<FinalRow> rows, JobSummary& info) {
  const AuthorPtr& author = job.record.author();
  if (info.replace) {
    for (const Record& record : draft.subtree(info.prefix)) {
      const std::string_view key = record.key().substr(info.prefix.size());
      if (record.owner() != SessionId{} || std::ranges::binary_search(rows, key, {}, &FinalRow::key)) continue;
      draft.erase(record, author);
      ++info.deleted;
    }
  } else {
    depend_on_keys(draft, info.prefix, rows);
  }
  // The keys borrow their values from the parts. In this order, applying them frees one part after another.
  std::ranges::sort(rows, {}, &FinalRow::order);
  // Each row's memory goes to the records that follow.
  for (; !rows.empty(); rows.pop_front()) {
    const FinalRow& row = rows.front();
    const std::string key = info.prefix + std::string(row.key);
    const Record previous = draft.peek(Kind::kData, key);
    if (!row.erase) {
      Record record = Record::borrowing({.key = key, .value = row.value, .author = author}, *row.part);
      if (auto error = check_ownership(record, previous)) return error;
      draft.put(std::move(record), previous);
      ++info.written;
    } else if (previous) {
      draft.erase(previous, author);
      ++info.deleted;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<StoredJob> read_job(Draft& draft, const Job& job) {
  const Record record = draft.get(Kind::kJob, job.record.key());
  if (!record) return std::nullopt;
  if (record != job.record) return stored_job(record);
  return StoredJob{{job.describe(true)}, job.stored.digest, job.stored.scope, job.stored.may_empty};
}

void start_loading(Draft& draft, const Job& job, std::int64_t tasks) {
  StoredJob next = *read_job(draft, job);
  next.info.state = JobState::kLoading;
  next.info.tasks = tasks;
  store_job(draft, job, next);
}

void cancel_job(Draft& draft, const Job& job, base::Cause cause, std::string error) {
  StoredJob next = *read_job(draft, job);
  next.info.state = JobState::kCancelled;
  next.info.cause = cause;
  next.info.error = std::move(error);
  next.info.tasks_running = 0;
  store_job(draft, job, next);
  erase_work(draft, job);
}

void commit_job(Draft& draft, const Job& job, const Quota& quota) {
  StoredJob next = *read_job(draft, job);
  JobSummary& info = next.info;
  // The quotient rounds as the ratio did when it was typed. A product would not: 100 times 0.29 is less than 29.
  if (info.bad > 0 &&
      static_cast<double>(info.bad) / static_cast<double>(info.good + info.bad) > info.max_filter_ratio) {
    return cancel_job(draft, job, base::Cause::kQuality,
                      fmt::format("{} of {} rows are bad, and the max filter ratio is {}", info.bad,
                                  info.good + info.bad, info.max_filter_ratio));
  }
  if (info.replace && job.staged.rows == 0 && !next.may_empty) {
    return cancel_job(draft, job, base::Cause::kLoading,
                      "the job staged no rows, so it would only empty its prefix; to allow that, submit it with 'all'");
  }
  if (auto problem = past_job_limits(job.staged)) return cancel_job(draft, job, base::Cause::kLoading, *problem);

  // The staged rows go first, so that an agent which reads this transaction need never hold both them and the keys.
  std::vector<Record> parts = draft.with_prefix(Kind::kPart, job_prefix(job.id()));
  std::erase_if(parts, [](const Record& part) { return task_of(part) == 0; });
  for (const Record& part : parts) draft.erase(part, job.record.author());
  std::optional<Error> error = publish(draft, job, final_rows(parts), info);
  if (!error) error = quota.check(draft);
  if (error) {
    draft.roll_back();
    return cancel_job(draft, job, base::Cause::kLoading, error->message);
  }
  info.state = JobState::kCommitted;
  store_job(draft, job, next);
}

void finish_job(Draft& draft, const Job& job) {
  StoredJob next = *read_job(draft, job);
  next.info.state = JobState::kFinished;
  erase_work(draft, job);
  store_job(draft, job, next);
}

std::optional<std::string> past_job_limits(Volume staged) {
  if (std::cmp_greater(staged.rows, base::kMaxJobKeys)) return "the job stages more than the limit of 250,000 keys";
  if (std::cmp_greater(staged.bytes, base::kMaxJobBytes)) return "the job stages more than the limit of 128 MiB";
  return std::nullopt;
}

}  // namespace muster::core
