cmake_minimum_required(VERSION 3.18...3.31)
project(kernel_check LANGUAGES CXX)
find_package(Threads REQUIRED)
include(../../ann_knn/kernel/kernel.cmake)
add_executable(check check.cpp check_graph.cpp)
target_link_libraries(check PRIVATE kernel)

# Parsing these is most of a build, and tests/kernel/run makes four.
target_precompile_headers(kernel PRIVATE <algorithm> <cmath> <functional> <memory> <thread> <vector>)
set_source_files_properties(${here}/simd/avx2.cpp ${here}/simd/avx512.cpp
  PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
