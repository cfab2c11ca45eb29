add_executable(integration_tests
  examples_test.cpp keys_test.cpp library_test.cpp locks_test.cpp operators_test.cpp server_test.cpp sessions_test.cpp
  watches_test.cpp)
target_compile_definitions(integration_tests PRIVATE
  MUSTER_PYTHON="${MUSTER_PYTHON}" MUSTER_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(integration_tests PRIVATE muster::muster muster_test_support GTest::gmock GTest::gtest_main)
# ThreadSanitizer is for the library, and its tests take the programs from another build, through $MUSTER_TEST_BIN.
if(NOT MUSTER_SANITIZE STREQUAL thread)
  add_dependencies(integration_tests examples muster-agent)
endif()

function(add_integration_test name database filter)
  add_test(NAME ${name} COMMAND integration_tests --gtest_filter=${filter})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT MUSTER_TEST_DB=${database} TIMEOUT 300)
endfunction()

add_integration_test(integration_sqlite sqlite -Examples.*:Server.*)
add_integration_test(integration_postgres postgres -Examples.*)
add_integration_test(integration_mariadb mariadb -Examples.*)
add_integration_test(examples postgres Examples.*)

add_test(NAME library_docs COMMAND ${MUSTER_PYTHON} ${PROJECT_SOURCE_DIR}/libclient/src/update_docs.py --check)
set_tests_properties(library_docs PROPERTIES TIMEOUT 60)
# A sanitized library is not one to install.
if(NOT MUSTER_SANITIZE)
  add_test(NAME library_install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install_test.sh ${PROJECT_BINARY_DIR} $<CONFIG>)
  set_tests_properties(library_install PROPERTIES TIMEOUT 120)
endif()
