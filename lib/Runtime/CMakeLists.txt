add_library(GraftRuntime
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
  Data/Batching.cpp
  Data/Dataset.cpp
  Distributed/Communicator.cpp
  Distributed/Groups.cpp
  Distributed/World.cpp
  Execution/AllToAll.cpp
  Execution/Cores.cpp
  Execution/Execution.cpp
  Execution/Executor.cpp
  Execution/ExpertExchange.cpp
  Execution/ExpertLoad.cpp
  Execution/Extents.cpp
  Execution/KernelRegistry.cpp
  Execution/LoneKernel.cpp
  Execution/MeshInstructions.cpp
  Execution/MetricLog.cpp
  Execution/OffloadInstructions.cpp
  Execution/TileLoop.cpp
  Execution/Turns.cpp
  IO/File.cpp
  IO/Json.cpp
  IO/SafetensorsReader.cpp
  IO/SafetensorsWriter.cpp
  ModelFiles/Conversion.cpp
  ModelFiles/ConversionLoader.cpp
  ModelFiles/MergedMatrix.cpp
  ModelFiles/Narrowing.cpp
  ModelFiles/Shards.cpp
  ModelFiles/UnusedTensors.cpp
  Operands/Attention.cpp
  Operands/Elementwise.cpp
  Operands/Experts.cpp
  Operands/Losses.cpp
  Operands/Norms.cpp
  Operands/OperandReader.cpp
  Operands/Ops.cpp
  Operands/Matmuls.cpp
  Operands/Quantization.cpp
  Operands/Recurrent.cpp
  Operands/Rotary.cpp
  Operands/Shapes.cpp
  Operands/SquaredNorms.cpp
  Operands/Tables.cpp
  Planning/Breakdown.cpp
  Planning/DryRun.cpp
  Planning/Flops.cpp
  Planning/Liveness.cpp
  Planning/NcclBuffers.cpp
  Planning/Needs.cpp
  Planning/Plan.cpp
  Planning/Traffic.cpp
  Profiling/ProductRate.cpp
  Profiling/Profile.cpp
  Profiling/Profiler.cpp
  Profiling/Trace.cpp
  Program/Declarations.cpp
  Program/FileLayout.cpp
  Program/MeshLinking.cpp
  Program/Program.cpp
  Program/ProgramLoader.cpp
  Program/Tensor.cpp
  Training/JobLoader.cpp
  Training/JobRunner.cpp
  Training/Reporter.cpp
  Training/LearningRate.cpp
  Training/Trainer.cpp
  Weights/Assembly.cpp
  Weights/Cut.cpp
  Weights/ExpertPieces.cpp
  Weights/Gathering.cpp
  Weights/NestedScales.cpp
  Weights/PackedFiles.cpp
  Weights/PackedSource.cpp
  Weights/ParameterSource.cpp
  Weights/QuantizedPart.cpp
  Weights/Quantizer.cpp
  Weights/Readers.cpp
  Weights/RegroupedSource.cpp
  Weights/SavedTensors.cpp
  Weights/ScaledFiles.cpp
  Weights/StoredTensor.cpp
  Weights/TokenRows.cpp
  Weights/WeightLoading.cpp
  Weights/WeightSaving.cpp
  Weights/WeightSources.cpp)
graft_configure_target(GraftRuntime)
graft_compile_by_folder(GraftRuntime)
target_include_directories(GraftRuntime PRIVATE .)
# The CUDA plugin links it too.
set_target_properties(GraftRuntime PROPERTIES POSITION_INDEPENDENT_CODE ON)
# Nested scales must round after the product and after the sum, as bitsandbytes' do.
set_source_files_properties(Weights/NestedScales.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
target_link_libraries(GraftRuntime PUBLIC nlohmann_json::nlohmann_json)

find_package(Threads REQUIRED)
target_link_libraries(GraftRuntime PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# One file compiles xxHash from its header, so there is no library to ship.
target_include_directories(GraftRuntime SYSTEM PRIVATE ${GRAFT_XXHASH_INCLUDE_DIR})
