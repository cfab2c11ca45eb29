add_executable(jobs_tests
  ambiguous_input_test.cpp commands_test.cpp csv_example_test.cpp faults_test.cpp formats_test.cpp guarantees_test.cpp
  limits_test.cpp load_test.cpp)
target_compile_definitions(jobs_tests PRIVATE MUSTER_CSV_EXAMPLE="${PROJECT_SOURCE_DIR}/libclient/examples/csv_to_postgres.py")
set_target_properties(jobs_tests PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(jobs_tests PRIVATE -O0)  # It mostly waits, and this halves the time to compile it.
target_link_libraries(jobs_tests PRIVATE muster::muster muster_test_support GTest::gmock GTest::gtest_main)
add_dependencies(jobs_tests example_squares muster_cli muster-agent)

function(add_jobs_test name database filter)
  add_test(NAME ${name} COMMAND jobs_tests --gtest_filter=${filter})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT MUSTER_TEST_DB=${database} TIMEOUT 400)
endfunction()

foreach(database sqlite postgres mariadb)
  add_jobs_test(jobs_${database} ${database} Job.*:JobFault.*:Backup.*)
endforeach()
# These do not depend on the store.
add_jobs_test(jobs_commands sqlite JobCommand.*:Load.*:Format.*:Input.*)
add_jobs_test(jobs_csv_example postgres CsvExample.*)
add_jobs_test(jobs_limits postgres JobLimit.*)
