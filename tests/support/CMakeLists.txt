pkg_check_modules(SUPPORT_DRIVERS REQUIRED IMPORTED_TARGET libpq libmariadb sqlite3)

add_library(muster_test_support STATIC
  agent_process.cpp database.cpp process.cpp raw_client.cpp socket.cpp sql_client.cpp tcp_proxy.cpp temp_dir.cpp)
target_compile_definitions(muster_test_support PUBLIC MUSTER_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
target_link_libraries(muster_test_support PUBLIC muster_wire Threads::Threads PRIVATE PkgConfig::SUPPORT_DRIVERS)
