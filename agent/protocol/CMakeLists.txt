find_package(absl REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp msgpack/*.cpp)
file(GLOB zookeeper_sources CONFIGURE_DEPENDS zookeeper/*.cpp)
add_library(muster_protocol STATIC ${sources} ${zookeeper_sources})
target_link_libraries(muster_protocol PUBLIC muster_core muster_wire PRIVATE absl::strings)
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP msgpack)
set_source_files_properties(${zookeeper_sources} PROPERTIES UNITY_GROUP zookeeper)
set_target_properties(muster_protocol PROPERTIES UNITY_BUILD_MODE GROUP)
