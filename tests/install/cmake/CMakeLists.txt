cmake_minimum_required(VERSION 3.16)
project(application CXX)
set(CMAKE_CXX_STANDARD 20)

find_package(gpupool 0.1 REQUIRED)

add_executable(with_shared main.cpp)
target_link_libraries(with_shared PRIVATE gpupool::gpupool)
add_executable(with_static main.cpp)
target_link_libraries(with_static PRIVATE gpupool::static)

if(WITH_MPI)
  enable_language(C)
  find_package(gpupool REQUIRED COMPONENTS mpi)
  add_executable(with_mpi "${EXAMPLES}/mpi_dot.c")
  target_link_libraries(with_mpi PRIVATE gpupool::mpi)
endif()
