find_package(absl REQUIRED)
pkg_check_modules(AGENT_UV REQUIRED IMPORTED_TARGET libuv)

add_executable(agent_tests access_test.cpp files_test.cpp manual_test.cpp memory_test.cpp options_test.cpp service_test.cpp
  ${PROJECT_SOURCE_DIR}/agent/config/memory.cpp)
set_source_files_properties(${PROJECT_SOURCE_DIR}/agent/config/memory.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_definitions(agent_tests PRIVATE MUSTER_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(agent_tests PRIVATE muster_test_support absl::strings PkgConfig::AGENT_UV GTest::gmock GTest::gtest_main)
add_dependencies(agent_tests muster-agent muster_cli)

add_test(NAME agent COMMAND agent_tests)
set_tests_properties(agent PROPERTIES ENVIRONMENT MUSTER_TEST_DB=sqlite TIMEOUT 300)
