#include "agent/core/model/formats/job_records.h"

#include <fmt/compile.h>
#include <xxhash.h>

#include <nlohmann/json.hpp>

namespace muster::core {
namespace {

constexpr std::size_t kJobDigits = 16;
constexpr std::size_t kTaskDigits = 8;
/// Two agents that claim in one group at once conflict, and claims in different groups cannot share a record.
constexpr std::int64_t kMostGroups = 256;
constexpr std::int64_t kSmallestGroup = 4;

template <class T>
std::string packed(const T& value) {
  std::string bytes;
  base::Writer writer(bytes);
  base::encode(writer, value);
  return bytes;
}

/// Reads values from `bytes` to their end.
template <class T>
std::optional<std::vector<T>> unpack_all(std::string_view bytes) {
  base::Parser parser(base::kMaxReplyBytes, base::kMaxReplyValues);
  std::vector<T> values;
  while (!bytes.empty()) {
    const base::Parser::Parsed parsed = parser.parse(bytes);
    base::Mismatch mismatch;
    if (parsed.value == nullptr || !base::decode(*parsed.value, values.emplace_back(), mismatch)) return std::nullopt;
    bytes.remove_prefix(parsed.size);
  }
  return values;
}

template <class T>
std::optional<T> unpack_one(std::string_view bytes) {
  auto values = unpack_all<T>(bytes);
  if (!values || values->size() != 1) return std::nullopt;
  return std::move(values->front());
}

}  // namespace

std::string label_prefix(std::string_view label) { return std::string(label) + ' '; }
std::string job_prefix(JobId job) { return fmt::format(FMT_COMPILE("{:016x}"), static_cast<std::uint64_t>(job)); }
std::string task_prefix(JobId job, std::int64_t task) {
  return fmt::format(FMT_COMPILE("{}{:08x}"), job_prefix(job), task);
}

std::string worker_key(JobId job, SessionId session) {
  return fmt::format(FMT_COMPILE("{}{:016x}"), job_prefix(job), static_cast<std::uint64_t>(session));
}

std::string task_state_prefix(const JobSummary& job, const TaskState& state) {
  const std::int64_t group = state.index / (kSmallestGroup + job.tasks / kMostGroups);
  return fmt::format(FMT_COMPILE("{}{:04x}"), job_prefix(job.job), state.claimed() ? 0xc000 + group : 0xeeee);
}

std::string task_state_key(std::string_view prefix, const TaskState& first) {
  return fmt::format(FMT_COMPILE("{}{:08x}{:x}"), prefix, first.index, first.attempts);
}

Record make_job_record(const StoredJob& job, AuthorPtr author) {
  return Record({.kind = Kind::kJob,
                 .key = label_prefix(job.info.label) + job_prefix(job.info.job),
                 .value = packed(job),
                 .author = std::move(author)});
}

Record make_part_record(const Attempt& of, std::int64_t part, const std::vector<StoredRow>& rows, Volume volume,
                        AuthorPtr author) {
  return Record({.kind = Kind::kPart,
                 .key = fmt::format(FMT_COMPILE("{}{:08x}"), task_prefix(of.job, of.task), part),
                 .value = packed(rows),
                 .detail = nlohmann::json{{"rows", volume.rows}, {"bytes", volume.bytes}}.dump(),
                 .author = std::move(author)});
}

std::optional<StoredJob> stored_job(const Record& record) {
  std::optional<StoredJob> job = unpack_one<StoredJob>(record.value());
  const bool valid = job && job->info.job == job_of(record) && job->info.tasks >= 0 &&
                     std::cmp_less_equal(job->info.tasks, base::kMaxJobTasks);
  return valid ? job : std::nullopt;
}

std::optional<std::vector<TaskState>> task_states(const Record& record) {
  return unpack_all<TaskState>(record.value());
}
std::optional<std::vector<StoredRow>> stored_rows(const Record& part) {
  return unpack_one<std::vector<StoredRow>>(part.value());
}

std::optional<Volume> volume_of(const Record& part) try {
  const auto json = nlohmann::json::parse(part.detail());
  return Volume{json.at("rows").get<std::int64_t>(), json.at("bytes").get<std::int64_t>()};
} catch (const nlohmann::json::exception&) {
  return std::nullopt;
}

JobId job_of(const Record& record) {
  const std::string_view key = record.key();
  const std::size_t start = record.kind() == Kind::kJob ? key.size() - std::min(key.size(), kJobDigits) : 0;
  return JobId{from_hex(key.substr(start, kJobDigits))};
}

std::int64_t task_of(const Record& part) {
  return from_hex(part.key().substr(std::min(part.key().size(), kJobDigits), kTaskDigits));
}

std::string digest_of(const JobSummary& job, std::string_view spec) {
  // These decide the result. How long the job may take, and how often it tries, do not.
  const std::string text =
      packed(job.type) + packed(job.prefix) + packed(job.replace) + packed(job.max_filter_ratio) + std::string(spec);
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format(FMT_COMPILE("{:016x}{:016x}"), hash.high64, hash.low64);
}

}  // namespace muster::core
