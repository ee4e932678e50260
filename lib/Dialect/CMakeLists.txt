add_library(GraftDialect
  Analysis/ForeignOps.cpp
  Analysis/MemoryVerifier.cpp
  Analysis/MeshVerifier.cpp
  Analysis/Timeline.cpp
  IR/Adjoints.cpp
  IR/Dialect.cpp
  IR/Encoding.cpp
  IR/GraphBuilder.cpp
  IR/IndexSet.cpp
  IR/MemoryPlan.cpp
  IR/Objective.cpp
  IR/ParallelRanks.cpp
  IR/Ranks.cpp
  IR/Shapes.cpp
  IR/Sharding.cpp
  IR/ShardingRule.cpp
  Ops/AttentionOps.cpp
  Ops/ElementwiseOps.cpp
  Ops/EmbeddingOps.cpp
  Ops/FusedOps.cpp
  Ops/LossOps.cpp
  Ops/MatmulOps.cpp
  Ops/MemoryOps.cpp
  Ops/MeshOps.cpp
  Ops/NormOps.cpp
  Ops/OpRules.cpp
  Ops/OptimizerOps.cpp
  Ops/QuantizationOps.cpp
  Ops/RecurrentOps.cpp
  Ops/RotaryOps.cpp
  Ops/SelectionOps.cpp
  Ops/ShapeOps.cpp
  Ops/StateOps.cpp)
graft_configure_compiler_target(GraftDialect)
# It has the generated code, which takes as long as the rest together.
set_source_files_properties(IR/Dialect.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(GraftDialect PUBLIC ${GRAFT_MLIR_LIBRARIES})
