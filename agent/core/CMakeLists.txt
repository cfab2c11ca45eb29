find_package(absl REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(muster_records STATIC record.cpp)
target_link_libraries(muster_records PUBLIC muster_wire absl::flat_hash_map fmt::fmt PRIVATE nlohmann_json::nlohmann_json)
