# Builds the kernel. Where that cannot be done the package still installs, without it.
cmake_minimum_required(VERSION 3.18...3.31)
project(ann_knn LANGUAGES NONE)

option(ANN_KNN_REQUIRE_KERNEL "Fail rather than install without the kernel" OFF)
macro(go_without_kernel reason)
  if(ANN_KNN_REQUIRE_KERNEL)
    message(FATAL_ERROR "${reason}")
  endif()
  message(WARNING "${reason}, so the int8 and pruned kinds will be missing.")
  return()
endmacro()

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  go_without_kernel("There is no C++ compiler")
endif()
enable_language(CXX)
if(NOT (CMAKE_CXX_COMPILER_ID MATCHES "Clang"
        OR (NOT WIN32 AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU"
            AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 12)))
  go_without_kernel("The compiler is neither Clang nor, outside Windows, GCC 12 or later")
endif()
find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(NOT Python_Development.Module_FOUND)
  go_without_kernel("Python's headers are missing")
endif()
find_package(Threads REQUIRED)
find_package(nanobind CONFIG REQUIRED)

include(ann_knn/kernel/kernel.cmake)
nanobind_add_module(_ann_knn_kernel NOMINSIZE ann_knn/kernel/bindings/module.cpp
    ann_knn/kernel/bindings/byte_lists.cpp ann_knn/kernel/bindings/sign_lists.cpp
    ann_knn/kernel/bindings/graph.cpp)
target_link_libraries(_ann_knn_kernel PRIVATE kernel)
install(TARGETS _ann_knn_kernel LIBRARY DESTINATION .)
