add_executable(unit_tests wire_test.cpp)
target_link_libraries(unit_tests PRIVATE muster_records GTest::gmock GTest::gtest_main)
add_test(NAME unit COMMAND unit_tests)
