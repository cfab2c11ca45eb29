option(MUSTER_BENCH_PEERS "Build the benchmark's clients for the peers" OFF)

find_package(fmt REQUIRED)

add_library(slow_flush MODULE systems/slow_flush.c)
# It is loaded into servers that have no sanitizer.
target_compile_options(slow_flush PRIVATE -fno-sanitize=all)
target_link_options(slow_flush PRIVATE -fno-sanitize=all)

add_executable(muster-bench
  chart.cpp driver.cpp loop.cpp main.cpp report.cpp system.cpp trial.cpp usage.cpp
  systems/library_client.cpp systems/muster.cpp systems/protocol_client.cpp
  workloads/bulk_suite.cpp workloads/coordination.cpp workloads/jobs.cpp workloads/jobs_suite.cpp workloads/keys.cpp
  workloads/far_suite.cpp workloads/features_suite.cpp workloads/locks_suite.cpp workloads/open_loop_suite.cpp
  workloads/main_suite.cpp workloads/python_suite.cpp workloads/table_load.cpp workloads/tenant_suite.cpp
  workloads/wide_suite.cpp workloads/zookeeper_suite.cpp)
target_compile_definitions(muster-bench PRIVATE MUSTER_SLOW_FLUSH="$<TARGET_FILE:slow_flush>"
  MUSTER_CSV_EXAMPLE="${PROJECT_SOURCE_DIR}/libclient/examples/csv_to_postgres.py"
  MUSTER_PYTHON_CLIENT="${CMAKE_CURRENT_SOURCE_DIR}/workloads/python_client.py"
  MUSTER_PYTHON="${MUSTER_PYTHON}" MUSTER_PYTHON_PATH="${PROJECT_BINARY_DIR}/python")
target_link_libraries(muster-bench PRIVATE muster muster_test_support fmt::fmt)
add_dependencies(muster-bench muster-agent muster_cli muster_python slow_flush)

if(MUSTER_BENCH_PEERS)
  add_subdirectory(peers)
  target_compile_definitions(muster-bench PRIVATE MUSTER_BENCH_PEERS)
  target_link_libraries(muster-bench PRIVATE muster_bench_peers)
endif()

# These check the workloads' results, not their speed.
set(smoke muster-bench --duration 0.01 --scale 0.001 --data /tmp)
add_test(NAME bench_smoke_sqlite COMMAND ${smoke} sqlite main open far jobs features wide bulk python)
add_test(NAME bench_smoke_postgres COMMAND ${smoke} postgres agents-idle distant-1 job-table tenant steady)
set_tests_properties(bench_smoke_sqlite bench_smoke_postgres PROPERTIES TIMEOUT 300)
