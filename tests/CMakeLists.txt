find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(support)
add_subdirectory(store)
add_subdirectory(databases)
add_subdirectory(cli)
add_subdirectory(unit)
add_subdirectory(integration)
