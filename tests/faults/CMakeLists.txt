add_library(fault_history STATIC checker.cpp history.cpp)
target_link_libraries(fault_history PUBLIC muster_test_support)

add_executable(fault_worker worker.cpp)
target_link_libraries(fault_worker PRIVATE fault_history muster::muster_static)

add_executable(zookeeper_worker zookeeper_worker.cpp)
target_link_libraries(zookeeper_worker PRIVATE fault_history muster_zookeeper_client)

find_file(MUSTER_FAKETIME_LIBRARY libfaketimeMT.so.1 REQUIRED
  PATHS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE} /usr/lib64 /usr/lib /usr/local/lib PATH_SUFFIXES faketime)

find_package(fmt REQUIRED)
add_executable(fault_tests
  chaos_test.cpp checker_test.cpp clock_test.cpp limits_test.cpp outage_test.cpp overload_test.cpp
  promotion_test.cpp restore_test.cpp stall_test.cpp)
target_compile_definitions(fault_tests PRIVATE MUSTER_FAKETIME_LIBRARY="${MUSTER_FAKETIME_LIBRARY}")
target_link_libraries(fault_tests PRIVATE fault_history fmt::fmt muster::muster_static GTest::gmock GTest::gtest_main)
add_dependencies(fault_tests fault_worker zookeeper_worker muster-agent muster_cli)

function(add_fault_test name database filter)
  add_test(NAME ${name} COMMAND fault_tests --gtest_filter=${filter})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT MUSTER_TEST_DB=${database} TIMEOUT 300)
endfunction()

foreach(database postgres mariadb)
  add_fault_test(chaos_${database} ${database} Chaos.*)
  add_fault_test(promotion_${database} ${database} Promotion.*)
  add_fault_test(outages_${database} ${database} Outage.*:Pruning.*:WallClocks.*)
  add_fault_test(stalls_and_restores_${database} ${database} StuckAgent.*:Restore.*)
endforeach()
add_fault_test(overload sqlite Overload*:Limits.*:HistoryChecker.*)
