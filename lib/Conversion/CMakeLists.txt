add_library(GraftConversion
  LowerToLinalg.cpp
  Loops.cpp
  Rules/Attention.cpp
  Rules/Elementwise.cpp
  Rules/Losses.cpp
  Rules/Norms.cpp
  Rules/Matmuls.cpp
  Rules/Shapes.cpp
  Scalar.cpp
  Weights.cpp)
graft_configure_compiler_target(GraftConversion)
target_include_directories(GraftConversion PRIVATE .)
target_link_libraries(GraftConversion PUBLIC GraftDialect)
