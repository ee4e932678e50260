add_library(GraftConversion
  Checks.cpp
  Exchange.cpp
  Frame.cpp
  Grid.cpp
  LowerToLinalg.cpp
  Loops.cpp
  Masks.cpp
  Rules/Attention.cpp
  Rules/Dropout.cpp
  Rules/Elementwise.cpp
  Rules/Losses.cpp
  Rules/Norms.cpp
  Rules/Matmuls.cpp
  Rules/Memory.cpp
  Rules/Mesh.cpp
  Rules/Optimizer.cpp
  Rules/Selection.cpp
  Rules/Shapes.cpp
  Rules/State.cpp
  Scalar.cpp
  ShardToMpi.cpp
  SlotAttributes.cpp
  Types.cpp
  Weights.cpp)
graft_configure_compiler_target(GraftConversion)
target_include_directories(GraftConversion PRIVATE .)
target_link_libraries(GraftConversion PUBLIC GraftDialect)
