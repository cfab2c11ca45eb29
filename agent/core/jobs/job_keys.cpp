#include "agent/core/jobs/job_keys.h"

#include <algorithm>
#include <deque>
#include <tuple>

#include "agent/core/commit/key_rules.h"
#include "agent/core/model/formats/key_record.h"
#include "libclient/base/path.h"

namespace muster::core {
namespace {

constexpr std::size_t kMaxCoveringPrefixes = 256;

/// A write that the job will publish.
struct FinalRow {
  std::string_view key;  ///< Without the job's prefix.
  std::string_view value;
  const Record* part = nullptr;  ///< What the two view.
  std::uint32_t order = 0;       ///< Its place by the plan, and then by row.
  bool erase = false;
  std::int64_t ttl_ms = 0;
};

/// The last write of each key, sorted by key.
std::deque<FinalRow> final_rows(const std::vector<Record>& parts) {
  std::deque<FinalRow> rows;
  for (const Record& part : parts) {
    const auto stored = stored_rows(part);
    for (const StoredRow& row : *stored)
      rows.push_back(
          {row.key, row.value, &part, static_cast<std::uint32_t>(rows.size()), row.erase, row.ttl_ms.value_or(0)});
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

/// Deletes the prefix's persistent keys that the sorted rows lack.
void erase_others(Draft& draft, const std::deque<FinalRow>& rows, const AuthorPtr& author, JobSummary& info) {
  for (const Record& record : draft.subtree(info.prefix)) {
    const std::string_view key = record.key().substr(info.prefix.size());
    if (record.owner() != SessionId{} || std::ranges::binary_search(rows, key, {}, &FinalRow::key)) continue;
    draft.erase(record, author);
    ++info.deleted;
  }
}

/// Whether a put of the value would leave the key as it is. A put would also drop a TTL.
bool already_has(const Record& key, std::string_view value) {
  return key && key.owner() == SessionId{} && key.value() == value && !key_detail(key).ttl;
}

std::optional<Error> write_row(const Common& common, Draft& draft, const FinalRow& row, const AuthorPtr& author,
                               JobSummary& info) {
  const std::string key = info.prefix + std::string(row.key);
  Record previous = draft.peek(Kind::kData, key);
  const bool in_the_way = previous && previous.owner() != SessionId{} && info.committing;
  if (previous && (row.erase || in_the_way)) {
    draft.erase(previous, author);
    previous = {};
    ++info.deleted;
  }
  if (row.erase) return std::nullopt;
  if (row.ttl_ms == 0 && already_has(previous, row.value)) {
    ++info.unchanged;
    return std::nullopt;
  }
  const std::string detail = row.ttl_ms != 0 ? detail_text({start_ttl(common, row.ttl_ms)}) : "";
  Record record = Record::borrowing({.key = key, .value = row.value, .detail = detail, .author = author}, *row.part);
  if (auto error = check_ownership(record, previous)) return error;
  draft.put(std::move(record), previous);
  ++(previous ? info.changed : info.added);
  ++info.written;
  return std::nullopt;
}

}  // namespace

std::optional<Error> write_keys(const Common& common, Draft& draft, const Job& job, JobSummary& info) {
  // The staged rows go first, so that an agent which reads this transaction need never hold both them and the keys.
  std::vector<Record> parts = draft.with_prefix(Kind::kPart, job_prefix(job.id()));
  std::erase_if(parts, [](const Record& part) { return task_of(part) == 0; });
  for (const Record& part : parts) draft.erase(part, job.record.author());

  const Author& submitter = *job.record.author();
  const AuthorPtr author =
      make_author(submitter.name, submitter.host, submitter.uid, submitter.pid, submitter.user, info.label);
  std::deque<FinalRow> rows = final_rows(parts);
  if (info.replace) {
    erase_others(draft, rows, author, info);
  } else {
    depend_on_keys(draft, info.prefix, rows);
  }
  // The keys borrow their values from the parts. In this order, applying them frees one part after another.
  std::ranges::sort(rows, {}, &FinalRow::order);
  // Each row's memory goes to the records that follow.
  for (; !rows.empty(); rows.pop_front()) {
    if (auto error = write_row(common, draft, rows.front(), author, info)) return error;
  }
  return std::nullopt;
}

}  // namespace muster::core
