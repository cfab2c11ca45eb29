cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C)

find_package(muster 0.1 REQUIRED)
add_executable(by_cmake consumer.c)
target_link_libraries(by_cmake PRIVATE muster::muster)
add_executable(by_cmake_static consumer.c)
target_link_libraries(by_cmake_static PRIVATE muster::muster_static)
