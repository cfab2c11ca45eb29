pkg_check_modules(LIBUV REQUIRED IMPORTED_TARGET libuv)

add_library(muster_io STATIC listener.cpp server.cpp tcp_address.cpp user_names.cpp)
target_link_libraries(muster_io PUBLIC muster_protocol PkgConfig::LIBUV PRIVATE absl::strings spdlog::spdlog)
