add_executable(agent_tests access_test.cpp files_test.cpp manual_test.cpp options_test.cpp service_test.cpp)
target_compile_definitions(agent_tests PRIVATE MUSTER_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(agent_tests PRIVATE muster_test_support GTest::gmock GTest::gtest_main)
add_dependencies(agent_tests muster-agent muster_cli)

add_test(NAME agent COMMAND agent_tests)
set_tests_properties(agent PROPERTIES ENVIRONMENT MUSTER_TEST_DB=sqlite TIMEOUT 300)
