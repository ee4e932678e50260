// Finds the fastest mesh and settings that fit a budget, and writes the program for them.
//
//   plan MODEL.mlir DEVICES MIB-A-DEVICE [PIPELINE-OPTIONS] > program.json

#include "graft/Dialect/Dialect.h"
#include "graft/Planner/Planner.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Parser/Parser.h"

using graft::kMiB;

int main(int argc, char **argv) {
  constexpr int kBadInput = 2;
  int devices = 0;
  int mebibytes = 0;
  if (argc < 4 || argc > 5 || llvm::StringRef(argv[2]).getAsInteger(10, devices) ||
      llvm::StringRef(argv[3]).getAsInteger(10, mebibytes)) {
    llvm::errs() << "usage: plan MODEL.mlir DEVICES MIB-A-DEVICE [PIPELINE-OPTIONS]\n";
    return kBadInput;
  }
  mlir::MLIRContext context;
  context.loadDialect<graft::GraftDialect, mlir::func::FuncDialect>();
  auto graph = mlir::parseSourceFile<mlir::ModuleOp>(argv[1], &context);
  auto options = graft::TrainPipelineOptions::createFromString(argc == 5 ? argv[4] : "");
  if (!graph || !options)
    return kBadInput;

  graft::planner::Request request;
  request.job = {.globalBatchSize = 8, .maxLength = 2048};
  request.devices = {.kind = "cpu", .count = devices, .memoryBytes = mebibytes * kMiB};
  std::optional<graft::planner::Plan> plan = graft::planner::findPlan(*graph, *options, request);
  if (!plan)
    return kBadInput;

  const graft::planner::Choice &choice = plan->choice;
  if (choice.shortfall) {
    const int64_t least = choice.shortfall->leanest.needs.getPeakBytes();
    llvm::errs() << "plan: error: a device needs " << graft::ceilDiv(least, kMiB) << " MiB\n";
    return kBadInput;
  }
  llvm::errs() << "options: " << graft::planner::spellOptions(choice) << "\n"
               << "peak: " << choice.needs.getPeakBytes() << " bytes a device\n";
  llvm::outs() << plan->program;
  return 0;
}
