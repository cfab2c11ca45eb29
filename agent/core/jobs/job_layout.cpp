#include "agent/core/jobs/job_layout.h"

#include <fmt/compile.h>
#include <xxhash.h>

#include <charconv>
#include <nlohmann/json.hpp>
#include <stdexcept>

namespace muster::core {
namespace {

constexpr std::size_t kJobDigits = 16;
constexpr std::size_t kTaskDigits = 8;
/// Agents that claim in one group at once conflict. Claims in different groups cannot share a note.
constexpr std::int64_t kMostGroups = 256;
constexpr std::int64_t kSmallestGroup = 4;

template <class T>
std::string packed(const T& value) {
  std::string bytes;
  base::Writer writer(bytes);
  base::encode(writer, value);
  return bytes;
}

/// Takes the first value off `bytes`, which are the record's.
template <class T>
T unpack(base::Parser& parser, std::string_view& bytes, const Record& record) {
  const base::Parser::Parsed parsed = parser.parse(bytes);
  T value;
  if (base::Mismatch mismatch; parsed.value == nullptr || !base::decode(*parsed.value, value, mismatch)) {
    throw std::runtime_error(fmt::format("the job record written at revision {} is damaged", record.revision()));
  }
  bytes.remove_prefix(parsed.size);
  return value;
}

base::Parser make_parser() { return {base::kMaxReplyBytes, base::kMaxReplyValues}; }

template <class T>
T unpacked(const Record& record) {
  base::Parser parser = make_parser();
  std::string_view bytes = record.value();
  return unpack<T>(parser, bytes, record);
}

std::int64_t from_hex(std::string_view digits) {
  std::int64_t number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number, 16);
  return number;
}

}  // namespace

std::string label_prefix(std::string_view label) { return std::string(label) + ' '; }
std::string job_prefix(JobId job) { return fmt::format(FMT_COMPILE("{:016x}"), static_cast<std::uint64_t>(job)); }
std::string task_prefix(JobId job, std::int64_t task) {
  return fmt::format(FMT_COMPILE("{:016x}{:08x}"), static_cast<std::uint64_t>(job), task);
}

std::string worker_key(JobId job, SessionId session) {
  return fmt::format(FMT_COMPILE("{:016x}{:016x}"), static_cast<std::uint64_t>(job),
                     static_cast<std::uint64_t>(session));
}

std::string note_key(const wire::JobInfo& job, const StoredTask& task) {
  const std::int64_t series =
      task.claimed() ? 0xc000 + task.index / (kSmallestGroup + job.tasks / kMostGroups) : 0xeeee;
  return fmt::format(FMT_COMPILE("{:016x}{:04x}{:08x}{:x}"), static_cast<std::uint64_t>(job.job), series, task.index,
                     task.attempts);
}

Record make_job_record(const StoredJob& job, AuthorPtr author) {
  return Record({.kind = Kind::kJob,
                 .key = label_prefix(job.info.label) + job_prefix(job.info.job),
                 .value = packed(job),
                 .author = std::move(author)});
}

Record make_note_record(const wire::JobInfo& job, const StoredTask& task, AuthorPtr author) {
  return Record({.kind = Kind::kNote, .key = note_key(job, task), .value = packed(task), .author = std::move(author)});
}

Record make_part_record(const base::Attempt& of, std::int64_t part, const std::vector<StoredRow>& rows, Volume volume,
                        AuthorPtr author) {
  return Record({.kind = Kind::kPart,
                 .key = fmt::format(FMT_COMPILE("{}{:08x}"), task_prefix(of.job, of.task), part),
                 .value = packed(rows),
                 .detail = fmt::format(R"({{"rows":{},"bytes":{}}})", volume.rows, volume.bytes),
                 .author = std::move(author)});
}

StoredJob stored_job(const Record& record) { return unpacked<StoredJob>(record); }
std::vector<StoredRow> stored_rows(const Record& part) { return unpacked<std::vector<StoredRow>>(part); }

std::vector<StoredTask> stored_tasks(const Record& note) {
  base::Parser parser = make_parser();
  std::vector<StoredTask> tasks;
  for (std::string_view bytes = note.value(); !bytes.empty();) tasks.push_back(unpack<StoredTask>(parser, bytes, note));
  return tasks;
}

Volume volume_of(const Record& part) {
  const auto json = nlohmann::json::parse(part.detail());
  return {json.at("rows").get<std::int64_t>(), json.at("bytes").get<std::int64_t>()};
}

Volume volume_of(const std::vector<StoredRow>& rows, std::size_t prefix_bytes) {
  Volume volume;
  for (const StoredRow& row : rows)
    volume.add({1, static_cast<std::int64_t>(prefix_bytes + row.key.size() + row.value.size())});
  return volume;
}

JobId job_of(const Record& record) { return JobId{from_hex(record.key().substr(0, kJobDigits))}; }
std::int64_t task_of(const Record& part) { return from_hex(part.key().substr(kJobDigits, kTaskDigits)); }

std::string digest_of(const wire::SubmitJob& request) {
  // What decides the result. How long the job may take, and how often it tries, do not.
  const std::string text = packed(request.type) + packed(request.prefix) + packed(request.replace) +
                           packed(request.max_filter_ratio) + request.spec;
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format(FMT_COMPILE("{:016x}{:016x}"), hash.high64, hash.low64);
}

}  // namespace muster::core
