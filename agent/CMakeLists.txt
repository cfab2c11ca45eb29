find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
find_package(tomlplusplus REQUIRED)
pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)

add_subdirectory(core)
add_subdirectory(io)
add_subdirectory(monitor)
add_subdirectory(protocol)
add_subdirectory(store)

add_executable(muster-agent
  app/commands.cpp app/engine.cpp app/logging.cpp app/main.cpp app/manual.cpp app/serve.cpp app/systemd.cpp
  app/zookeeper_source.cpp
  config/accounts.cpp config/config_file.cpp config/memory.cpp config/options.cpp config/size.cpp)
# These have the heavy headers, and seldom change.
set_source_files_properties(app/logging.cpp app/main.cpp config/config_file.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(muster-agent PRIVATE
  muster_core muster_io muster_manual muster_monitor muster_store
  absl::strings CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::SYSTEMD spdlog::spdlog tomlplusplus::tomlplusplus)

add_custom_command(TARGET muster-agent POST_BUILD
  COMMAND muster-agent manual man > muster-agent.8
  COMMAND muster-agent manual bash > muster-agent.bash
  COMMAND muster-agent manual zsh > _muster-agent
  BYPRODUCTS muster-agent.8 muster-agent.bash _muster-agent)

install(TARGETS muster-agent)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/muster-agent.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/muster-agent.bash
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME muster-agent)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_muster-agent DESTINATION ${MUSTER_ZSH_COMPLETION_DIR})
