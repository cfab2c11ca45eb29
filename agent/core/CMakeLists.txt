find_package(absl REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(HASHES REQUIRED IMPORTED_TARGET libcrypto libxxhash)

# The stores need the model, and nothing else of the core.
file(GLOB_RECURSE model_sources CONFIGURE_DEPENDS model/*.cpp support/*.cpp)
add_library(muster_records STATIC ${model_sources})
target_link_libraries(muster_records
  PUBLIC muster_base absl::btree absl::flat_hash_map fmt::fmt
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::HASHES)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${model_sources})
add_library(muster_core STATIC ${sources})
target_link_libraries(muster_core PUBLIC muster_records absl::inlined_vector absl::strings PRIVATE PkgConfig::HASHES)
set_target_properties(muster_records muster_core PROPERTIES UNITY_BUILD_BATCH_SIZE 14)
