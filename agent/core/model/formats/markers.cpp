#include "agent/core/model/formats/markers.h"

#include <nlohmann/json.hpp>

namespace muster::core {

Record make_marker(std::string_view key, AuthorPtr author,
                   std::initializer_list<std::pair<const char*, std::int64_t>> numbers) {
  nlohmann::json json = nlohmann::json::object();
  for (const auto& [name, number] : numbers) json[name] = number;
  return Record({.kind = Kind::kMarker, .key = key, .detail = json.dump(), .author = std::move(author)});
}

std::int64_t marker_number(const Record& marker, const char* name) try {
  return marker ? nlohmann::json::parse(marker.detail()).at(name).get<std::int64_t>() : 0;
} catch (const nlohmann::json::exception&) {
  return 0;
}

}  // namespace muster::core
