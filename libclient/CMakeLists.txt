add_subdirectory(base)
add_subdirectory(wire)

# The session logic has no I/O, so that tests can drive it in virtual time.
add_library(muster_client_logic STATIC
  src/session/calls.cpp src/session/jobs.cpp src/session/locks.cpp src/session/once_per.cpp
  src/session/registrations.cpp src/session/session.cpp src/session/tasks.cpp src/session/watches.cpp)
target_link_libraries(muster_client_logic PUBLIC muster_wire)

add_library(muster_client_driver OBJECT
  src/runtime/client.cpp src/runtime/client_io.cpp src/runtime/results.cpp src/runtime/transport.cpp)
add_library(muster_client_api OBJECT
  src/api/checks.cpp src/api/client.cpp src/api/jobs.cpp src/api/keys.cpp src/api/layout.cpp src/api/locks.cpp
  src/api/tasks.cpp src/api/watches.cpp)
foreach(part muster_base muster_wire muster_client_driver muster_client_logic muster_client_api)
  target_compile_options(${part} PRIVATE -ffunction-sections -fdata-sections)
  list(APPEND library_objects $<TARGET_OBJECTS:${part}>)
endforeach()

# The library is to stay under 400 KB, so only the codec is compiled for speed, and the rest is optimised as a whole.
set(optimised $<NOT:$<CONFIG:Debug>>)
set(whole_program $<AND:${optimised},$<CXX_COMPILER_ID:GNU>>)
foreach(part muster_base muster_wire)
  target_compile_options(${part} PRIVATE $<${optimised}:-O2>)
endforeach()
foreach(part muster_client_driver muster_client_logic muster_client_api)
  target_compile_options(${part} PRIVATE $<${optimised}:-Os -fno-rtti> $<${whole_program}:-flto -ffat-lto-objects>)
endforeach()

add_library(muster SHARED ${library_objects})
add_library(muster_static STATIC ${library_objects})
foreach(library muster muster_static)
  add_library(muster::${library} ALIAS ${library})
  set_target_properties(${library} PROPERTIES OUTPUT_NAME muster LINKER_LANGUAGE CXX)
  target_include_directories(${library} INTERFACE
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${library} PRIVATE Threads::Threads)
endforeach()
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/src/muster.map)
set_target_properties(muster PROPERTIES VERSION 1.${PROJECT_VERSION} SOVERSION 1 LINK_DEPENDS ${exports})
target_link_options(muster PRIVATE LINKER:--version-script=${exports} LINKER:--gc-sections LINKER:--as-needed
  $<${whole_program}:-flto -flto-partition=one -Os>)
# No other version of GCC could link an archive that has this one's bytecode in it.
add_custom_command(TARGET muster_static POST_BUILD VERBATIM
  COMMAND ${CMAKE_OBJCOPY} --remove-section=.gnu.lto_* --remove-section=.gnu.debuglto_* $<TARGET_FILE:muster_static>)
# A project with no C++ of its own links with the C compiler.
target_link_libraries(muster_static INTERFACE $<$<LINK_LANGUAGE:C>:stdc++> $<$<LINK_LANGUAGE:C>:m>)

if(NOT MUSTER_INSTALL)
  return()
endif()

include(CMakePackageConfigHelpers)
set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/muster)
# A project that asks for 0.1 compiles with any later release.
write_basic_package_version_file(musterConfigVersion.cmake COMPATIBILITY SameMajorVersion)
# Relative paths keep muster.pc right under `cmake --install --prefix`.
file(RELATIVE_PATH MUSTER_PC_TO_INCLUDE ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(src/muster.pc.in muster.pc @ONLY)

install(TARGETS muster muster_static EXPORT muster
  LIBRARY COMPONENT library NAMELINK_COMPONENT development
  ARCHIVE COMPONENT development)
install(DIRECTORY include/ TYPE INCLUDE COMPONENT development)
install(EXPORT muster NAMESPACE muster:: FILE musterTargets.cmake DESTINATION ${package_directory} COMPONENT development)
install(FILES src/musterConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/musterConfigVersion.cmake
  DESTINATION ${package_directory} COMPONENT development)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/muster.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT development)
