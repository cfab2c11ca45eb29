add_library(muster_fuzz_targets STATIC agent_rig.cpp agent_target.cpp client_target.cpp script.cpp zookeeper_target.cpp)
target_link_libraries(muster_fuzz_targets PRIVATE muster_protocol muster_client_logic muster_memory_store muster_zookeeper_client)

add_executable(fuzz-seeded seeded_main.cpp)
target_link_libraries(fuzz-seeded PRIVATE muster_fuzz_targets)
add_test(NAME fuzz_seeded COMMAND fuzz-seeded)
set_tests_properties(fuzz_seeded PROPERTIES TIMEOUT 300)

# cmake --preset fuzz && cmake --build --preset fuzz && build/fuzz/bin/fuzz-agent -max_total_time=120
if(MUSTER_SANITIZE MATCHES fuzzer)
  foreach(side agent client zookeeper)
    add_executable(fuzz-${side} libfuzzer_main.cpp)
    target_compile_definitions(fuzz-${side} PRIVATE MUSTER_FUZZ_TARGET=${side}_target)
    target_link_libraries(fuzz-${side} PRIVATE muster_fuzz_targets)
    target_link_options(fuzz-${side} PRIVATE -fsanitize=fuzzer)
  endforeach()
endif()
