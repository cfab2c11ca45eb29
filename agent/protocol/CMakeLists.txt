file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(muster_protocol STATIC ${sources})
target_link_libraries(muster_protocol PUBLIC muster_core muster_wire)
set_target_properties(muster_protocol PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
