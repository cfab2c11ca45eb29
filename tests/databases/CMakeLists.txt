# These are loaded into servers, which have no sanitizer's runtime.
foreach(module full_disk hold_log_writes)
  add_library(${module} MODULE ${module}.c)
  target_compile_options(${module} PRIVATE -fno-sanitize=all)
  target_link_options(${module} PRIVATE -fno-sanitize=all)
endforeach()

add_executable(database_tests
  cluster_test.cpp credentials_test.cpp failover_test.cpp fitness_test.cpp load_test.cpp mysql_test.cpp pgpool_test.cpp
  pooler_test.cpp postgres_test.cpp semi_sync_test.cpp settings_test.cpp tenant_test.cpp tls_test.cpp upgrade_test.cpp
  url_test.cpp)
target_compile_definitions(database_tests PRIVATE
  MUSTER_SCHEMA1_DUMPS="${CMAKE_CURRENT_SOURCE_DIR}/schema1" MUSTER_HOLD_LOG_WRITES="$<TARGET_FILE:hold_log_writes>"
  MUSTER_FULL_DISK="$<TARGET_FILE:full_disk>")
target_link_libraries(database_tests PRIVATE muster_store_driver GTest::gmock GTest::gtest_main)
add_dependencies(database_tests muster-agent full_disk hold_log_writes)

add_test(NAME databases_postgres COMMAND database_tests --gtest_filter=-*Mysql*:TooOldServer.*)
add_test(NAME databases_mariadb COMMAND database_tests --gtest_filter=*Mysql*-On/Tenant.*:On/MysqlCosts.*)
add_test(NAME databases_mariadb_tenant COMMAND database_tests --gtest_filter=On/Tenant.*Mysql:On/MysqlCosts.*)
set_tests_properties(databases_postgres databases_mariadb databases_mariadb_tenant PROPERTIES TIMEOUT 600)

# `./dev check-upgrade` runs this one, since it needs the previous release.
add_executable(previous_release_tests previous_release_test.cpp)
target_link_libraries(previous_release_tests PRIVATE muster_store_driver GTest::gmock GTest::gtest_main)
add_dependencies(previous_release_tests muster-agent)
