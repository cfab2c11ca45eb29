add_library(fault_history STATIC checker.cpp history.cpp)
target_link_libraries(fault_history PUBLIC muster_test_support)

add_executable(fault_worker worker.cpp)
target_link_libraries(fault_worker PRIVATE fault_history muster::muster_static)

add_executable(fault_tests chaos_test.cpp)
target_link_libraries(fault_tests PRIVATE fault_history muster::muster_static GTest::gmock GTest::gtest_main)
add_dependencies(fault_tests fault_worker muster-agent)

function(add_fault_test name database filter)
  add_test(NAME ${name} COMMAND fault_tests --gtest_filter=${filter})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT MUSTER_TEST_DB=${database} TIMEOUT 300)
endfunction()

foreach(database postgres mariadb)
  add_fault_test(chaos_${database} ${database} Chaos.*)
endforeach()
