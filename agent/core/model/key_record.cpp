#include "agent/core/model/key_record.h"

#include <nlohmann/json.hpp>

namespace muster::core {

std::string detail_text(const KeyDetail& detail) {
  nlohmann::json json;
  if (detail.null) json["null"] = true;
  if (detail.step != 0) json["step"] = detail.step;
  if (detail.created_step != 0) json["created_step"] = detail.created_step;
  return json.empty() ? "" : json.dump();
}

KeyDetail key_detail(const Record& record) try {
  if (record.detail().empty()) return {};
  const auto json = nlohmann::json::parse(record.detail());
  const auto number = [&](const char* name) { return json.value(name, std::int64_t{0}); };
  return {.null = json.value("null", false), .step = number("step"), .created_step = number("created_step")};
} catch (const nlohmann::json::exception&) {
  return {};
}

}  // namespace muster::core
