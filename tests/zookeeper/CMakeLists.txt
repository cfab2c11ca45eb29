# `./dev compat` runs the suites in compat/, which need more packages and more time.
function(add_zookeeper_test name module database)
  add_test(NAME ${name} COMMAND ${MUSTER_PYTHON} -m tests.zookeeper.${module} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600
    ENVIRONMENT "MUSTER_BUILD_DIR=${PROJECT_BINARY_DIR};MUSTER_TEST_DB=${database}")
endfunction()

foreach(database sqlite postgres mariadb)
  add_zookeeper_test(zookeeper_differential_${database} differential_test ${database})
endforeach()

add_zookeeper_test(zookeeper_import import_test postgres)
add_zookeeper_test(zookeeper_kazoo kazoo_test postgres)
# It sleeps for most of two minutes, so it starts early.
set_tests_properties(zookeeper_kazoo PROPERTIES COST 100)
