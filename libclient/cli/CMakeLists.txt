option(MUSTER_STATIC_CLI "Link muster fully statically, to run in any container" OFF)

find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(ABSL_STRINGS REQUIRED absl_strings)
list(FILTER ABSL_STRINGS_LIBRARIES INCLUDE REGEX ^absl_)
pkg_check_modules(NCURSES REQUIRED ncursesw)
# Static libraries are preferred, because each shared one adds to the time that `muster get` takes to start.
foreach(name csv xxhash z ${ABSL_STRINGS_LIBRARIES} ${NCURSES_LIBRARIES})
  find_library(MUSTER_CLI_${name} NAMES lib${name}.a ${name} HINTS ${ABSL_STRINGS_LIBRARY_DIRS} REQUIRED)
  list(APPEND libraries ${MUSTER_CLI_${name}})
endforeach()
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/reader.h REQUIRED)

# The agent uses this too. Each program links Abseil in its own way.
add_library(muster_manual OBJECT manual/completion.cpp manual/man_page.cpp)
target_link_libraries(muster_manual PRIVATE fmt::fmt-header-only)
target_include_directories(muster_manual SYSTEM PRIVATE ${ABSL_STRINGS_INCLUDE_DIRS})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "manual/(completion|man_page).cpp$")
add_executable(muster_cli ${sources})
# A unity build has one unit, so that nlohmann/json is compiled once.
set_target_properties(muster_cli PROPERTIES OUTPUT_NAME muster UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(operators/screen.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS "${NCURSES_CFLAGS}")
target_link_libraries(muster_cli PRIVATE
  muster_manual muster_static muster_wire fmt::fmt-header-only nlohmann_json::nlohmann_json
  ${libraries})
target_include_directories(muster_cli SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR} ${ABSL_STRINGS_INCLUDE_DIRS})

# Loading libstdc++ would take longer than all the rest of `muster get`.
if(MUSTER_STATIC_CLI)
  target_link_options(muster_cli PRIVATE -static)
elseif(NOT MUSTER_SANITIZE)
  target_link_options(muster_cli PRIVATE -static-libstdc++ -static-libgcc LINKER:--as-needed LINKER:--gc-sections)
endif()

add_custom_command(TARGET muster_cli POST_BUILD
  COMMAND muster_cli manual man > muster.1
  COMMAND muster_cli completion bash > muster.bash
  COMMAND muster_cli completion zsh > _muster
  BYPRODUCTS muster.1 muster.bash _muster)

install(TARGETS muster_cli COMPONENT cli)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/muster.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT cli)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/muster.bash
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME muster COMPONENT cli)
set(MUSTER_ZSH_COMPLETION_DIR ${CMAKE_INSTALL_DATADIR}/zsh/site-functions CACHE STRING "Where zsh looks for completions")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_muster DESTINATION ${MUSTER_ZSH_COMPLETION_DIR} COMPONENT cli)
