add_library(muster_store_driver STATIC blocking_store.cpp)
target_link_libraries(muster_store_driver PUBLIC muster_store muster_test_support)

add_executable(store_tests
  append_test.cpp checkpoint_test.cpp chunk_test.cpp fleet_test.cpp join_test.cpp model_test.cpp views_test.cpp)
target_link_libraries(store_tests PRIVATE muster_store_driver muster_memory_store GTest::gmock GTest::gtest_main)
add_dependencies(store_tests muster-agent)
foreach(database sqlite postgres mariadb)
  add_test(NAME store_${database} COMMAND store_tests)
  set_tests_properties(store_${database} PROPERTIES ENVIRONMENT MUSTER_TEST_DB=${database} TIMEOUT 300)
endforeach()
