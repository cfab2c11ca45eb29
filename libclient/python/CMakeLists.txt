# Puts the whole package in python/muster of the build directory. setup.py takes the extension from there for the wheel.
set(Python3_EXECUTABLE ${MUSTER_PYTHON})
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

set(package ${PROJECT_BINARY_DIR}/python/muster)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)
add_library(muster_python MODULE native/arguments.cpp native/call.cpp native/module.cpp native/records.cpp)
set_target_properties(muster_python PROPERTIES
  OUTPUT_NAME _native PREFIX "" SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${package} LINK_DEPENDS ${exports})
target_link_libraries(muster_python PRIVATE muster_static Python3::Module)
# The copy of libmuster stays private, so that another in the same process cannot take its place.
target_link_options(muster_python PRIVATE LINKER:--version-script=${exports} LINKER:--gc-sections)

file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/muster muster/*.py)
foreach(module ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/muster/${module} ${package}/${module} SYMBOLIC)
endforeach()
