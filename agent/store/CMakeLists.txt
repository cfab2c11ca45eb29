find_package(absl REQUIRED)
find_package(spdlog REQUIRED)
pkg_check_modules(STORE_UV REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(STORE_DRIVERS REQUIRED IMPORTED_TARGET libpq libmariadb libssl sqlite3)

# Each file under sql/ becomes a raw string literal.
file(GLOB_RECURSE sql_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/sql ${PROJECT_SOURCE_DIR}/sql/*.sql)
set(sql_entries "")
foreach(name IN LISTS sql_files)
  file(READ ${PROJECT_SOURCE_DIR}/sql/${name} text)
  string(APPEND sql_entries "{\"${name}\", R\"sql(${text})sql\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/sql/${name})
endforeach()
file(CONFIGURE OUTPUT sql_files.inc CONTENT "@sql_entries@" @ONLY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(muster_store STATIC ${sources})
set_target_properties(muster_store PROPERTIES UNITY_BUILD_BATCH_SIZE 20)
target_include_directories(muster_store PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(muster_store
  PUBLIC muster_records PkgConfig::STORE_UV
  PRIVATE PkgConfig::STORE_DRIVERS absl::strings spdlog::spdlog Threads::Threads)
