# The kernel as a library with no Python in it, for the module and for tests/kernel.
set(here ${CMAKE_CURRENT_LIST_DIR})
add_library(kernel STATIC
  ${here}/brute_force.cpp ${here}/buffer.cpp ${here}/byte_lists.cpp ${here}/byte_sweep.cpp
  ${here}/graph.cpp ${here}/isa.cpp ${here}/leaves.cpp ${here}/local_weights.cpp
  ${here}/parallel.cpp ${here}/prove.cpp ${here}/rank.cpp ${here}/refiner.cpp
  ${here}/reranker.cpp ${here}/search.cpp ${here}/shortlist.cpp ${here}/sign_lists.cpp
  ${here}/sign_sweep.cpp ${here}/space.cpp ${here}/sweep.cpp ${here}/walk.cpp
  ${here}/simd/portable.cpp)
set_target_properties(kernel PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
target_compile_features(kernel PUBLIC cxx_std_17)
target_include_directories(kernel PUBLIC ${here})
target_link_libraries(kernel PUBLIC Threads::Threads)

set(flags -fno-math-errno -fopenmp-simd)
if(MSVC)  # clang-cl
  list(TRANSFORM flags PREPEND "/clang:")
endif()
target_compile_options(kernel PRIVATE ${flags})

# Only an instruction set's own file is compiled with it; isa.cpp chooses at run time.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" KNN_X86)
check_cxx_symbol_exists(__aarch64__ "" KNN_ARM)
if(KNN_X86)
  target_sources(kernel PRIVATE ${here}/simd/avx2.cpp ${here}/simd/avx512.cpp)
  target_compile_definitions(kernel PRIVATE KNN_X86)
  set_source_files_properties(${here}/simd/avx2.cpp PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mpopcnt")
  set_source_files_properties(${here}/simd/avx512.cpp PROPERTIES COMPILE_OPTIONS
    "-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl;-mavx512vnni;-mfma;-mpopcnt")
elseif(KNN_ARM)
  target_sources(kernel PRIVATE ${here}/simd/neon.cpp)
  target_compile_definitions(kernel PRIVATE KNN_ARM)
endif()
