add_executable(unit_tests wire_test.cpp)
target_link_libraries(unit_tests PRIVATE muster_wire GTest::gmock GTest::gtest_main)
add_test(NAME unit COMMAND unit_tests)

add_executable(client_unit_tests client_locks_test.cpp client_once_per_test.cpp client_session_test.cpp client_watches_test.cpp)
target_link_libraries(client_unit_tests PRIVATE muster_client_logic GTest::gmock GTest::gtest_main)
add_test(NAME client_unit COMMAND client_unit_tests)
set_tests_properties(client_unit PROPERTIES TIMEOUT 60)

add_executable(core_unit_tests
  core_causes_test.cpp core_commit_tasks_test.cpp core_expiry_test.cpp core_failover_test.cpp core_fixture.cpp core_fleet_test.cpp
  core_jobs_test.cpp core_keys_test.cpp core_load_test.cpp core_locks_test.cpp core_pacing_test.cpp core_sessions_test.cpp
  core_watches_test.cpp core_nodes_test.cpp core_zookeeper_test.cpp)
target_link_libraries(core_unit_tests PRIVATE muster_protocol muster_memory_store muster_zookeeper_client GTest::gmock GTest::gtest_main)
add_test(NAME core_unit COMMAND core_unit_tests)
set_tests_properties(core_unit PROPERTIES TIMEOUT 300)
