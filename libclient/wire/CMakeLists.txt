add_library(muster_wire STATIC envelope.cpp)
target_link_libraries(muster_wire PUBLIC muster_base)
