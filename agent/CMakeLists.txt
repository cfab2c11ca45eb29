find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
find_package(tomlplusplus REQUIRED)
pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)

add_subdirectory(core)
add_subdirectory(ipc)
add_subdirectory(monitor)
add_subdirectory(store)

add_executable(muster-agent
  accounts.cpp commands.cpp config_file.cpp engine.cpp logging.cpp main.cpp options.cpp serve.cpp systemd.cpp)
# These have the heavy headers, and seldom change.
set_source_files_properties(config_file.cpp logging.cpp main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(muster-agent PRIVATE
  muster_core muster_ipc muster_monitor muster_store
  absl::strings CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::SYSTEMD spdlog::spdlog tomlplusplus::tomlplusplus)
install(TARGETS muster-agent)
