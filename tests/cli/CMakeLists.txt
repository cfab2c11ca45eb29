add_executable(cli_tests
  expiry_test.cpp keys_test.cpp lock_test.cpp manual_test.cpp operators_test.cpp recipes_test.cpp register_test.cpp terminal_test.cpp
  txn_test.cpp watch_test.cpp notices_test.cpp wrapper_test.cpp
  drain_test.cpp elect_check_test.cpp on_call_test.cpp outage_test.cpp top_test.cpp)
set_target_properties(cli_tests PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_compile_definitions(cli_tests PRIVATE MUSTER_DOCS_DIR="${PROJECT_SOURCE_DIR}/docs")
target_compile_options(cli_tests PRIVATE -O0)  # It only waits for processes, and this halves the time to compile it.
target_link_libraries(cli_tests PRIVATE muster_test_support GTest::gmock GTest::gtest_main)
add_dependencies(cli_tests muster_cli muster-agent)

set(on_call DuringAnOutage.*:ElectCheck.*:OnCall.*:RollingRestart.*:Top.*)
add_test(NAME cli COMMAND cli_tests --gtest_filter=-Recipe.*:${on_call})
add_test(NAME on_call COMMAND cli_tests --gtest_filter=${on_call})
add_test(NAME recipes COMMAND cli_tests --gtest_filter=Recipe.*)
set_tests_properties(cli on_call recipes PROPERTIES TIMEOUT 300)
