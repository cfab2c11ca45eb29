pkg_check_modules(MONITOR REQUIRED IMPORTED_TARGET libmicrohttpd libuv prometheus-cpp-core)

add_library(muster_monitor STATIC http_server.cpp metrics.cpp monitor.cpp)
target_link_libraries(muster_monitor PUBLIC muster_core PRIVATE PkgConfig::MONITOR absl::strings)
