pkg_check_modules(PEER_CLIENTS REQUIRED IMPORTED_TARGET grpc++ protobuf-lite hiredis libpq)
find_program(PROTOC protoc REQUIRED)
find_library(ZOOKEEPER_LIBRARY zookeeper_mt REQUIRED)
find_library(HTTP_PARSER_LIBRARY http_parser REQUIRED)

pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp)
add_executable(slow-flushes slow_flushes.cpp)
target_link_libraries(slow-flushes PRIVATE PkgConfig::SECCOMP Threads::Threads)

add_custom_command(OUTPUT etcd.pb.cc etcd.pb.h DEPENDS etcd.proto
  COMMAND ${PROTOC} --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${CMAKE_CURRENT_BINARY_DIR} etcd.proto)

add_library(muster_bench_peers OBJECT
  advisory_client.cpp consul_client.cpp etcd_client.cpp peers.cpp redis_client.cpp zookeeper_client.cpp etcd.pb.cc)
set_target_properties(muster_bench_peers PROPERTIES UNITY_BUILD OFF)
target_include_directories(muster_bench_peers SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(muster_bench_peers PRIVATE
  THREADED MUSTER_SLOW_FLUSHES="$<TARGET_FILE:slow-flushes>"
  MUSTER_GRAPHILE_SCRIPT="${CMAKE_CURRENT_SOURCE_DIR}/graphile.cjs")
target_link_libraries(muster_bench_peers PRIVATE
  muster::muster_static muster_test_support fmt::fmt PkgConfig::PEER_CLIENTS ${ZOOKEEPER_LIBRARY} ${HTTP_PARSER_LIBRARY})
add_dependencies(muster_bench_peers slow-flushes)
