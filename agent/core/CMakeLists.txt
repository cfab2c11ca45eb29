find_package(absl REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

add_library(muster_records STATIC model/record.cpp)
target_link_libraries(muster_records PUBLIC muster_wire absl::flat_hash_map fmt::fmt PRIVATE nlohmann_json::nlohmann_json)

add_library(muster_core STATIC
  access.cpp admin.cpp agent.cpp connection.cpp draft.cpp gateway.cpp greeter.cpp history.cpp janitor.cpp key_rules.cpp
  keys.cpp layout.cpp leaders.cpp link.cpp listings.cpp lock_table.cpp locks.cpp pipeline.cpp model/replica.cpp rewind.cpp
  session_table.cpp sessions.cpp snapshots.cpp watches.cpp
  jobs/attempts.cpp jobs/carrier.cpp jobs/claims.cpp jobs/job_layout.cpp jobs/job_table.cpp jobs/jobs.cpp jobs/reports.cpp
  jobs/transitions.cpp)
set_target_properties(muster_core PROPERTIES UNITY_BUILD_BATCH_SIZE 12)
target_link_libraries(muster_core
  PUBLIC muster_records absl::btree absl::inlined_vector
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::XXHASH)
