# The quick checks. `./dev package --check` runs the others, which need root, downloads or another build.
foreach(name files monitoring service)
  add_test(NAME packaging_${name} COMMAND ${MUSTER_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py)
  set_tests_properties(packaging_${name} PROPERTIES
    ENVIRONMENT "MUSTER_BUILD_DIR=${PROJECT_BINARY_DIR};MUSTER_SANITIZE=${MUSTER_SANITIZE}" TIMEOUT 300)
endforeach()
