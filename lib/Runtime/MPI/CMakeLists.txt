find_package(Threads REQUIRED)

add_library(GraftRuntimeMPI
  Collective.cpp
  Communicator.cpp
  Engine.cpp
  Neighbours.cpp
  Session.cpp
  Summation.cpp
  Watchdog.cpp)
graft_configure_target(GraftRuntimeMPI)
graft_compile_by_folder(GraftRuntimeMPI)
target_include_directories(GraftRuntimeMPI PRIVATE ..)
target_compile_definitions(GraftRuntimeMPI PRIVATE OMPI_SKIP_MPICXX)
target_link_libraries(GraftRuntimeMPI PUBLIC GraftRuntime PRIVATE MPI::MPI_C Threads::Threads)
