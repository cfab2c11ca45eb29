# The quick checks. `./dev package --check` runs those in slow/.
foreach(name service)
  add_test(NAME packaging_${name} COMMAND ${MUSTER_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py)
  set_tests_properties(packaging_${name} PROPERTIES ENVIRONMENT MUSTER_BUILD_DIR=${PROJECT_BINARY_DIR} TIMEOUT 300)
endforeach()
