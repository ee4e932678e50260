add_library(GraftConversion
  Import/Arithmetic.cpp
  Import/Element.cpp
  Import/Folding.cpp
  Import/Graph.cpp
  Import/ImportLinalg.cpp
  Import/Importer.cpp
  Import/LoopNests.cpp
  Import/Parameters.cpp
  Import/Reductions.cpp
  Import/TensorOps.cpp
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
