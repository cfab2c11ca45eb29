find_package(fmt REQUIRED)
pkg_check_modules(FENCE_DRIVERS REQUIRED IMPORTED_TARGET libpq libmariadb)

add_library(fence_connection STATIC connection.cpp)
target_link_libraries(fence_connection PUBLIC muster_test_support fmt::fmt PRIVATE PkgConfig::FENCE_DRIVERS)

add_executable(fence-cost cost.cpp)
target_link_libraries(fence-cost PRIVATE fence_connection)
add_dependencies(fence-cost muster-agent)

add_executable(fence_tests frozen_test.cpp recipes_test.cpp rights_test.cpp tokens_test.cpp)
set_target_properties(fence_tests PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_compile_definitions(fence_tests PRIVATE MUSTER_DOCS_DIR="${PROJECT_SOURCE_DIR}/docs")
target_compile_options(fence_tests PRIVATE -O0)  # It only waits for servers, and this shortens the time to compile it.
target_compile_definitions(fence_tests PRIVATE
  MUSTER_PYTHON="${MUSTER_PYTHON}" MUSTER_PYTHON_PATH="${PROJECT_BINARY_DIR}/python")
target_link_libraries(fence_tests PRIVATE fence_connection GTest::gmock GTest::gtest_main)
add_dependencies(fence_tests muster_cli muster-agent muster_python)

add_test(NAME fence_postgres COMMAND fence_tests --gtest_filter=-Mysql*)
add_test(NAME fence_mariadb COMMAND fence_tests --gtest_filter=-Postgres*)
set_tests_properties(fence_postgres PROPERTIES TIMEOUT 400 ENVIRONMENT MUSTER_TEST_DB=postgres)
set_tests_properties(fence_mariadb PROPERTIES TIMEOUT 400 ENVIRONMENT MUSTER_TEST_DB=mariadb)
