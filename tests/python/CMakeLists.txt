# A sanitized extension would need a sanitized interpreter.
if(MUSTER_SANITIZE)
  return()
endif()

add_test(NAME python
  COMMAND ${MUSTER_PYTHON} -B -m pytest -q -p muster.pytest_plugin -p no:cacheprovider -W error ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(python PROPERTIES TIMEOUT 400 ENVIRONMENT
  "PYTHONPATH=${PROJECT_BINARY_DIR}/python;PYTHONDONTWRITEBYTECODE=1;PYTEST_DISABLE_PLUGIN_AUTOLOAD=1;MUSTER_AGENT=$<TARGET_FILE:muster-agent>")
