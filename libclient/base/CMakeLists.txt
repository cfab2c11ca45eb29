find_path(MSGPACK_INCLUDE_DIR msgpack.hpp REQUIRED)
find_path(UTFCPP_INCLUDE_DIR utf8/core.h PATH_SUFFIXES utf8cpp REQUIRED)

add_library(muster_base STATIC duration.cpp msgpack.cpp path.cpp socket_path.cpp)
target_include_directories(muster_base SYSTEM PRIVATE ${MSGPACK_INCLUDE_DIR} ${UTFCPP_INCLUDE_DIR})
target_compile_definitions(muster_base PRIVATE MSGPACK_NO_BOOST)
