pkg_check_modules(EXAMPLE_UV REQUIRED IMPORTED_TARGET libuv)

add_custom_target(examples)
foreach(source service.c scheduler.c squares.c uv_loop.c counter.cpp)
  get_filename_component(name ${source} NAME_WE)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE muster::muster)
  set_target_properties(example_${name} PROPERTIES UNITY_BUILD OFF)
  # C99 has no way to leave a callback's parameter unnamed.
  target_compile_options(example_${name} PRIVATE -Wno-unused-parameter)
  add_dependencies(examples example_${name})
endforeach()
target_link_libraries(example_uv_loop PRIVATE PkgConfig::EXAMPLE_UV)
