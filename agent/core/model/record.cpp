#include "agent/core/model/record.h"

#include <fmt/format.h>

#include <algorithm>
#include <new>
#include <nlohmann/json.hpp>

namespace muster::core {
namespace {

Author read_author(const nlohmann::json& json, std::string text) {
  return {json.at("name"),        json.at("host"), json.at("uid"),       json.at("pid"),
          json.value("user", ""), std::move(text), json.value("job", "")};
}

}  // namespace

std::string Author::describe() const {
  // A client that came over the network has no user and no pid.
  if (uid < 0) return fmt::format("{} (at {})", name, host);
  return fmt::format("{} (user {}, pid {} on {})", name, user.empty() ? std::to_string(uid) : user, pid, host);
}

AuthorPtr make_author(std::string name, std::string host, std::int64_t uid, std::int64_t pid, std::string user,
                      std::string job) {
  nlohmann::json object{{"name", name}, {"host", host}, {"uid", uid}, {"pid", pid}};
  if (!user.empty()) object["user"] = user;
  if (!job.empty()) object["job"] = job;
  std::string json = object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  return std::make_shared<const Author>(
      Author{std::move(name), std::move(host), uid, pid, std::move(user), std::move(json), std::move(job)});
}

AuthorPtr AuthorTable::intern(std::string_view json) {
  if (const auto found = known_.find(json); found != known_.end()) return found->second;

  // Every short-lived process is another author, so the table starts afresh when it is full.
  constexpr std::size_t kMaxKnown = 4096;
  if (known_.size() == kMaxKnown) known_.clear();

  Author author{.json = std::string(json)};
  try {
    author = read_author(nlohmann::json::parse(json), author.json);
  } catch (const nlohmann::json::exception&) {
    author.name = "(unreadable)";
  }
  return known_[author.json] = std::make_shared<const Author>(author);
}

std::string Cause::members() const {
  return R"("cause":)" + nlohmann::json(name).dump() + (by ? R"(,"by":)" + by->json : "");
}

Cause cause_of(const Record& record) try {
  if (record.detail().find(R"("cause")") == std::string_view::npos) return {};
  const auto json = nlohmann::json::parse(record.detail());
  Cause cause(json.at("cause").get<std::string>());
  if (const auto by = json.find("by"); by != json.end()) {
    cause.by = std::make_shared<const Author>(read_author(*by, by->dump()));
  }
  return cause;
} catch (const nlohmann::json::exception&) {
  return {};
}

Record::Record(RecordFields fields, const Record* lender) {
  const std::size_t own_bytes = lender != nullptr ? sizeof(Loan) : fields.value.size();
  void* memory = ::operator new(sizeof(Body) + fields.key.size() + fields.detail.size() + own_bytes);
  body_ = new (memory) Body{.author = std::move(fields.author),
                            .revision = fields.revision,
                            .time_ms = fields.time_ms,
                            .lineage = fields.lineage,
                            .owner = fields.owner,
                            .references = 1,
                            .value_size = static_cast<std::uint32_t>(fields.value.size()),
                            .detail_size = static_cast<std::uint32_t>(fields.detail.size()),
                            .key_size = static_cast<std::uint16_t>(fields.key.size()),
                            .kind = fields.kind,
                            .borrows = lender != nullptr};
  char* const value = std::ranges::copy(fields.detail, std::ranges::copy(fields.key, text()).out).out;
  if (lender == nullptr) {
    std::ranges::copy(fields.value, value);
  } else {
    ++lender->body_->references;
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is in the body.
    new (body_ + 1) Loan{lender->body_, fields.value.data()};
  }
}

void Record::destroy() {
  Record lender;
  if (body_->borrows) lender.body_ = loan().lender;
  body_->~Body();
  ::operator delete(body_);
}

}  // namespace muster::core
