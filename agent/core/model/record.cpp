#include "agent/core/model/record.h"

#include <algorithm>
#include <new>
#include <nlohmann/json.hpp>

namespace muster::core {

AuthorPtr make_author(std::string name, std::string host, std::int64_t uid, std::int64_t pid) {
  std::string json = nlohmann::json{{"name", name}, {"host", host}, {"uid", uid}, {"pid", pid}}.dump(
      -1, ' ', false, nlohmann::json::error_handler_t::replace);
  return std::make_shared<const Author>(Author{std::move(name), std::move(host), uid, pid, std::move(json)});
}

AuthorPtr AuthorTable::intern(std::string_view json) {
  const absl::string_view key(json.data(), json.size());
  if (const auto found = known_.find(key); found != known_.end()) return found->second;

  // Every short-lived process is another author, so the table starts afresh when it is full.
  constexpr std::size_t kMaxKnown = 4096;
  if (known_.size() == kMaxKnown) known_.clear();

  Author author{.json = std::string(json)};
  if (const auto parsed = nlohmann::json::parse(json, nullptr, false); parsed.is_object()) {
    author.name = parsed.value("name", "");
    author.host = parsed.value("host", "");
    author.uid = parsed.value("uid", std::int64_t{0});
    author.pid = parsed.value("pid", std::int64_t{0});
  }
  return known_[key] = std::make_shared<const Author>(std::move(author));
}

Record::Record(RecordFields fields) {
  void* memory = ::operator new(sizeof(Body) + fields.key.size() + fields.value.size() + fields.detail.size());
  body_ = new (memory) Body{.author = std::move(fields.author),
                            .revision = fields.revision,
                            .time_ms = fields.time_ms,
                            .owner = fields.owner,
                            .references = 1,
                            .value_size = static_cast<std::uint32_t>(fields.value.size()),
                            .detail_size = static_cast<std::uint32_t>(fields.detail.size()),
                            .key_size = static_cast<std::uint16_t>(fields.key.size()),
                            .kind = fields.kind};
  char* out = reinterpret_cast<char*>(body_ + 1);
  for (const std::string_view part : {fields.key, fields.value, fields.detail}) {
    out = std::copy(part.begin(), part.end(), out);
  }
}

void Record::destroy() {
  body_->~Body();
  ::operator delete(body_);
}

}  // namespace muster::core
