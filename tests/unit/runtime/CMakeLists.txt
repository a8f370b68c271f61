warpsmith_unit_tests(warpsmith_commands warpsmith_runtime warpsmith_simulator)
warpsmith_relocatable(runtime_tests)

# With a CUDA toolkit at hand, our declarations of the driver API are held against NVIDIA's.
find_path(CUDA_HEADER_DIR cudaTypedefs.h HINTS $ENV{CUDA_HOME}/include /usr/local/cuda/include)
if(CUDA_HEADER_DIR)
  set_source_files_properties(driver_test.cpp PROPERTIES COMPILE_OPTIONS "-isystem;${CUDA_HEADER_DIR}")
endif()
