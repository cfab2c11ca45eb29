find_path(MSGPACK_INCLUDE_DIR msgpack.hpp REQUIRED)
find_path(UTFCPP_INCLUDE_DIR utf8/core.h PATH_SUFFIXES utf8cpp REQUIRED)

add_library(muster_wire STATIC codec.cpp duration.cpp envelope.cpp path.cpp)
target_include_directories(muster_wire SYSTEM PRIVATE ${MSGPACK_INCLUDE_DIR} ${UTFCPP_INCLUDE_DIR})
target_compile_definitions(muster_wire PRIVATE MSGPACK_NO_BOOST)
