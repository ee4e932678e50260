add_library(GraftRuntime
  Assembly.cpp
  Batching.cpp
  Checkpoint/Checksums.cpp
  Checkpoint/Folder.cpp
  Checkpoint/Identity.cpp
  Checkpoint/Manifest.cpp
  Checkpoint/Plan.cpp
  Checkpoint/Reader.cpp
  Checkpoint/Rectangle.cpp
  Checkpoint/Resume.cpp
  Checkpoint/Saver.cpp
  Checkpoint/Tools.cpp
  Checkpoint/Writer.cpp
  Communicator.cpp
  Conversion/Conversion.cpp
  Conversion/ConversionLoader.cpp
  Conversion/MergedMatrix.cpp
  Conversion/Narrowing.cpp
  Conversion/Shards.cpp
  Cores.cpp
  Cut.cpp
  Dataset.cpp
  Execution.cpp
  Executor.cpp
  File.cpp
  Gathering.cpp
  Groups.cpp
  JobLoader.cpp
  JobRunner.cpp
  Json.cpp
  LoneKernel.cpp
  MeshInstructions.cpp
  MeshLinking.cpp
  MetricLog.cpp
  NestedScales.cpp
  OffloadInstructions.cpp
  Operands/Attention.cpp
  Operands/Elementwise.cpp
  Operands/Losses.cpp
  Operands/Norms.cpp
  Operands/SquaredNorms.cpp
  Operands/OperandReader.cpp
  Operands/Optimizer.cpp
  Operands/Products.cpp
  Operands/Quantization.cpp
  Operands/Rotary.cpp
  Operands/Shapes.cpp
  Operands/Tables.cpp
  PackedFiles.cpp
  PackedSource.cpp
  ParameterSource.cpp
  Planning/Breakdown.cpp
  Planning/DryRun.cpp
  Planning/Flops.cpp
  Planning/Liveness.cpp
  Planning/NcclBuffers.cpp
  Planning/Plan.cpp
  Planning/Traffic.cpp
  ProductRate.cpp
  Profiling/Profile.cpp
  Profiling/Profiler.cpp
  Profiling/Trace.cpp
  Program.cpp
  ProgramLoader.cpp
  QuantizedPart.cpp
  Quantizer.cpp
  Reporter.cpp
  SafetensorsReader.cpp
  SafetensorsWriter.cpp
  Schedule.cpp
  StoredTensor.cpp
  Tensor.cpp
  TileLoop.cpp
  TokenRows.cpp
  TokenShard.cpp
  Trainer.cpp
  Turns.cpp
  WeightLoading.cpp
  WeightSaving.cpp
  WeightSources.cpp
  World.cpp)
graft_configure_target(GraftRuntime)
# The CUDA plugin links it too.
set_target_properties(GraftRuntime PROPERTIES POSITION_INDEPENDENT_CODE ON)
# Nested scales must round after the product and after the sum, as bitsandbytes' do.
set_source_files_properties(NestedScales.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
target_link_libraries(GraftRuntime PUBLIC nlohmann_json::nlohmann_json)

find_package(Threads REQUIRED)
target_link_libraries(GraftRuntime PRIVATE Threads::Threads)
# One file compiles xxHash from its header, so there is no library to ship.
target_include_directories(GraftRuntime SYSTEM PRIVATE ${GRAFT_XXHASH_INCLUDE_DIR})
