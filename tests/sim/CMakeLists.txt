add_library(muster_memory_store STATIC memory_store.cpp transcript.cpp)
target_link_libraries(muster_memory_store PUBLIC muster_records muster_wire)

add_executable(muster-sim
  agent_process.cpp client_process.cpp database.cpp faults.cpp key_checks.cpp key_workload.cpp ledger.cpp lock_checks.cpp
  lock_workload.cpp main.cpp scenario.cpp session_checks.cpp session_workload.cpp simulation.cpp socket.cpp
  counter_checks.cpp job_checks.cpp job_workers.cpp job_workload.cpp watch_checks.cpp watch_workload.cpp world.cpp
  zookeeper_process.cpp zookeeper_workload.cpp)
set_target_properties(muster-sim PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(muster-sim PRIVATE muster_protocol muster_client_logic muster_memory_store muster_zookeeper_client)

# A sanitizer makes each seed many times slower, and needs few to reach every line.
if(MUSTER_SANITIZE)
  add_test(NAME sim COMMAND muster-sim 1 100)
else()
  add_test(NAME sim COMMAND muster-sim 1 2000)
endif()
set_tests_properties(sim PROPERTIES TIMEOUT 300)
