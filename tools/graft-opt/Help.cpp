#include "Help.h"

#include "graft/Planner/Pipeline.h"
#include "graft/Transforms/Passes.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

static constexpr StringLiteral kOverview = R"(Runs Graft's passes on a graph, in text or bytecode

  graft export --model MODEL -o model.mlir
  graft-opt model.mlir --graft-raise --graft-lora='r=8 alpha=16'     passes run in the order given
  graft-opt model.mlir --graft-train-pipeline='quant=nf4 tp=2'       the whole training step
  graft-opt model.mlir --graft-plan-pipeline='devices=8'             and a mesh for it
  graft-opt model.mlir --graft-quantize --remarks-filter='graft.*'   what changed, and what did not
  graft-opt model.mlir --graft-draw=depth=3                          a picture, in graph.dot
  graft-opt model.mlir --graft-quantize --mlir-pass-statistics       how much changed
  graft-opt --explain=graft-lora                                     a pass in full, with defaults

Exits with 0 for success and 2 for bad input. docs/guide/graft-opt.md has a tour.
)";

static constexpr std::string_view kReference =
#include "graft/Transforms/Reference.inc"
    ;

static constexpr StringLiteral kPipeline = "graft-train-pipeline";
static constexpr StringLiteral kPlanPipeline = "graft-plan-pipeline";

StringRef graft::getOverview() { return kOverview; }

/// The pass's section of the reference, without the marks that only a renderer needs.
static void printSection(StringRef flag) {
  StringRef section = StringRef(kReference).split(("### `-" + flag + "`\n").str()).second;
  for (StringRef line : llvm::split(section.split("\n### ").first.trim(), '\n')) {
    if (line.starts_with("_") && line.ends_with("_"))
      line = line.trim('_');
    line.consume_front("#### ");
    if (!line.starts_with("```"))
      llvm::outs() << line << "\n";
  }
}

static void printOptions(const PassPipelineInfo &pipeline,
                         const graft::TrainPipelineOptions &defaults) {
  llvm::outs() << pipeline.getPassDescription() << "\n\nOptions\n\n";
  defaults.printHelp(/*indent=*/0, /*descIndent=*/defaults.getOptionWidth());
}

static void explainPipeline(const PassPipelineInfo &pipeline) {
  graft::TrainPipelineOptions defaults;
  printOptions(pipeline, defaults);
  llvm::outs() << "\nDefaults: ";
  defaults.print(llvm::outs());

  OpPassManager passes;
  graft::buildTrainPipeline(passes, defaults);
  llvm::outs() << "\n\nWith those, it runs:\n";
  for (Pass &pass : passes.getPasses())
    llvm::outs() << "  " << pass.getArgument() << "\n";
}

LogicalResult graft::explain(StringRef flag) {
  flag = flag.ltrim('-');
  if (flag == kPipeline) {
    explainPipeline(*PassPipelineInfo::lookup(flag));
    return success();
  }
  if (flag == kPlanPipeline && PassPipelineInfo::lookup(flag)) {
    printOptions(*PassPipelineInfo::lookup(flag), graft::planner::PlanPipelineOptions());
    llvm::outs() << "\nIt chooses the axes and the memory settings that are not given.\n";
    return success();
  }

  const PassInfo *info = PassInfo::lookup(flag);
  OpPassManager passes;
  if (!info || failed(info->addToPipeline(passes, "", [](const Twine &) { return failure(); }))) {
    llvm::errs() << "graft-opt: error: there is no pass '" << flag << "'; --help lists them\n";
    return failure();
  }
  if (flag.starts_with("graft-"))
    printSection(flag);
  else
    llvm::outs() << info->getPassDescription() << "\n";
  llvm::outs() << "\nWith its defaults: ";
  passes.getPasses().begin()->printAsTextualPipeline(llvm::outs());
  llvm::outs() << "\n";
  return success();
}
