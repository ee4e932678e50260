#ifndef GRAFT_TRANSFORMS_PASSBASE_TD
#define GRAFT_TRANSFORMS_PASSBASE_TD

include "graft/Transforms/Phases.td"
include "mlir/Pass/PassBase.td"

class Graft_PhaseList<list<Graft_Phase> phases> {
  string cpp = "::graft::kPhases<" #
      !interleave(!foreach(it, phases, "::graft::Phase::" # it.symbol), ", ") # ">";
  string passes = !interleave(!foreach(it, phases, "`" # it.str # "`"), ", ");
}

// The module must have reached the phases of `needs`, and none of `before`. Nor may it have reached
// a phase that comes after the last of `before`. The pass defines `run`; see Phases.h.
class Graft_Pass<string flag, list<Graft_Phase> needs = [], list<Graft_Phase> before = []>
    : Pass<flag, "::mlir::ModuleOp"> {
  // The description, without the order.
  string details = "";

  defvar others = !filter(it, before, !ne(it.str, flag));
  defvar isLast = !if(!empty(before), false, !eq(before[!sub(!size(before), 1)].str, flag));
  let description = details #
      !if(!empty(needs), "", "\n    Needs " # Graft_PhaseList<needs>.passes # ".\n") #
      !if(!empty(before), "",
          "\n    Runs " # !if(!eq(!size(others), !size(before)), "", "once, ") # "before " #
          !if(isLast, "", Graft_PhaseList<others>.passes # " and ") #
          "the later [phases](../internals/passes.md#the-order-of-passes).\n");

  let baseClass = "::graft::PhasedPass<" # Graft_PhaseList<needs>.cpp # ", " #
      Graft_PhaseList<before>.cpp # ">";
  let dependentDialects = ["::graft::GraftDialect", "::mlir::func::FuncDialect"];
}

// An option that `graft-train-pipeline` has too, as `flag`. `tools/dev generate` writes its member
// of `TrainPipelineOptions`, and the code that hands it to the pass.
class Graft_Option<string name, string arg, string type, string default, string desc,
                   string flag = arg, string initial = default, string member = "">
    : Option<name, arg, type, default, desc> {
  string pipelineFlag = flag;
  string pipelineDefault = initial;
  // If it is empty, the flag in camelBack.
  string pipelineMember = member;
}

#endif // GRAFT_TRANSFORMS_PASSBASE_TD
