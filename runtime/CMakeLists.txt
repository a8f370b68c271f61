find_package(absl REQUIRED GLOBAL)

add_subdirectory(schema)
add_subdirectory(simulator)
