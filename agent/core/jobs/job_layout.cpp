#include "agent/core/jobs/job_layout.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <charconv>
#include <nlohmann/json.hpp>
#include <stdexcept>

namespace muster::core {
namespace {

constexpr std::size_t kJobDigits = 16;
constexpr std::size_t kTaskDigits = 8;

template <class T>
std::string packed(const T& value) {
  std::string bytes;
  wire::Writer writer(bytes);
  wire::encode(writer, value);
  return bytes;
}

template <class T>
T unpacked(const Record& record) {
  wire::Parser parser(wire::kMaxReplyBytes, wire::kMaxReplyValues);
  const wire::Parser::Parsed parsed = parser.parse(record.value());
  T value;
  if (wire::Mismatch mismatch; parsed.value == nullptr || !wire::decode(*parsed.value, value, mismatch)) {
    throw std::runtime_error(fmt::format("the job record written at revision {} is damaged", record.revision()));
  }
  return value;
}

std::int64_t from_hex(std::string_view digits) {
  std::int64_t number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number, 16);
  return number;
}

}  // namespace

std::string label_prefix(std::string_view label) { return std::string(label) + ' '; }
std::string job_prefix(JobId job) { return fmt::format("{:016x}", static_cast<std::uint64_t>(job)); }
std::string task_key(JobId job, std::int64_t task) { return fmt::format("{}{:08x}", job_prefix(job), task); }

std::string claim_key(JobId job, std::int64_t task, wire::LockHandle handle) {
  return fmt::format("{}{:016x}", task_key(job, task), static_cast<std::uint64_t>(handle));
}

Record make_job_record(const StoredJob& job, AuthorPtr author) {
  return Record({.kind = Kind::kJob,
                 .key = label_prefix(job.info.label) + job_prefix(job.info.job),
                 .value = packed(job),
                 .author = std::move(author)});
}

Record make_task_record(JobId job, std::int64_t index, const StoredTask& task, AuthorPtr author) {
  return Record({.kind = Kind::kTask, .key = task_key(job, index), .value = packed(task), .author = std::move(author)});
}

Record make_part_record(const wire::Attempt& of, std::int64_t part, const std::vector<StoredRow>& rows,
                        AuthorPtr author) {
  const Volume volume = volume_of(rows);
  return Record({.kind = Kind::kPart,
                 .key = fmt::format("{}{:08x}", task_key(of.job, of.task), part),
                 .value = packed(rows),
                 .detail = fmt::format(R"({{"rows":{},"bytes":{}}})", volume.rows, volume.bytes),
                 .author = std::move(author)});
}

StoredJob stored_job(const Record& record) { return unpacked<StoredJob>(record); }
StoredTask stored_task(const Record& record) { return unpacked<StoredTask>(record); }
std::vector<StoredRow> stored_rows(const Record& part) { return unpacked<std::vector<StoredRow>>(part); }

Volume volume_of(const Record& part) {
  const auto json = nlohmann::json::parse(part.detail());
  return {json.at("rows").get<std::int64_t>(), json.at("bytes").get<std::int64_t>()};
}

Volume volume_of(const std::vector<StoredRow>& rows) {
  Volume volume;
  for (const StoredRow& row : rows) volume.add({1, std::ssize(row.key) + std::ssize(row.value)});
  return volume;
}

JobId job_of(const Record& record) { return JobId{from_hex(record.key().substr(0, kJobDigits))}; }
std::int64_t task_of(const Record& record) { return from_hex(record.key().substr(kJobDigits, kTaskDigits)); }

std::string digest_of(const wire::SubmitJob& request) {
  // What decides the result. How long the job may take, and how often it tries, do not.
  const std::string text = packed(request.type) + packed(request.prefix) + packed(request.replace) +
                           packed(request.max_filter_ratio) + request.spec;
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace muster::core
