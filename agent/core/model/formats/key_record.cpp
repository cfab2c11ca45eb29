#include "agent/core/model/formats/key_record.h"

#include <nlohmann/json.hpp>

#include "agent/core/model/formats/markers.h"

namespace muster::core {
namespace {

/// It keeps sums of readings far from overflow.
bool is_plausible(std::int64_t reading_ms) { return reading_ms >= 0 && reading_ms < std::int64_t{1} << 48U; }

nlohmann::json json_of(const ClockReading& reading) { return {reading.agent, reading.ms, reading.boot}; }
ClockReading reading_of(const nlohmann::json& json) { return {json.at(0), json.at(1), json.at(2)}; }

}  // namespace

std::string detail_text(const KeyDetail& detail) {
  nlohmann::json json;
  if (detail.null) json["null"] = true;
  if (detail.step != 0) json["step"] = detail.step;
  if (detail.created_step != 0) json["created_step"] = detail.created_step;
  if (detail.ttl) {
    json["ttl_ms"] = detail.ttl->length_ms;
    json["from"] = json_of(detail.ttl->from);
    json["expires_ms"] = detail.ttl->expires_ms;
    if (detail.ttl->of_node) json["of_node"] = true;
  }
  return json.empty() ? "" : json.dump();
}

KeyDetail key_detail(const Record& record) try {
  if (!record || record.kind() != Kind::kData || record.detail().empty()) return {};
  const auto json = nlohmann::json::parse(record.detail());
  const auto number = [&](const char* name) { return json.value(name, std::int64_t{0}); };
  KeyDetail detail{.null = json.value("null", false), .step = number("step"), .created_step = number("created_step")};
  if (json.contains("ttl_ms")) {
    const Ttl ttl{json.at("ttl_ms"), reading_of(json.at("from")), json.at("expires_ms"), json.value("of_node", false)};
    if (ttl.length_ms > 0 && is_plausible(ttl.length_ms) && is_plausible(ttl.from.ms)) detail.ttl = ttl;
  }
  return detail;
} catch (const nlohmann::json::exception&) {
  return {};
}

Record make_clocks_marker(const ClockReadings& clocks, AuthorPtr author) {
  const nlohmann::json json{{"at", json_of(clocks.at)}, {"readings", clocks.readings}};
  return Record({.kind = Kind::kMarker, .key = kClocksKey, .detail = json.dump(), .author = std::move(author)});
}

ClockReadings clocks_of(const Record& marker) try {
  if (!marker) return {};
  const auto json = nlohmann::json::parse(marker.detail());
  ClockReadings clocks{reading_of(json.at("at"))};
  if (!is_plausible(clocks.at.ms)) return {};
  json.at("readings").get_to(clocks.readings);
  std::erase_if(clocks.readings, [](const auto& reading) { return !is_plausible(reading.second); });
  return clocks;
} catch (const nlohmann::json::exception&) {
  return {};
}

}  // namespace muster::core
