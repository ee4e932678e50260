#ifndef GRAFT_TRANSFORMS_PHASES_TD
#define GRAFT_TRANSFORMS_PHASES_TD

include "mlir/IR/EnumAttr.td"

// What a pass leaves in a module, where that limits the passes that may follow. The order is the
// pipeline's. Phases.cpp recognizes each.
class Graft_Phase<string symbol, int position, string pass>
    : I32EnumAttrCase<symbol, position, pass>;

def Adapted : Graft_Phase<"Adapted", 0, "graft-lora">;
def LossFused : Graft_Phase<"LossFused", 1, "graft-fuse-linear-cross-entropy">;
def Evaluating : Graft_Phase<"Evaluating", 2, "graft-add-evaluate">;
def Differentiated : Graft_Phase<"Differentiated", 3, "graft-autodiff">;
def Partitioned : Graft_Phase<"Partitioned", 4, "graft-partition">;
def Staged : Graft_Phase<"Staged", 5, "graft-pipeline">;
def Localized : Graft_Phase<"Localized", 6, "graft-localize">;
def SequencesSplit : Graft_Phase<"SequencesSplit", 7, "graft-split-sequences">;
def CastsHoisted : Graft_Phase<"CastsHoisted", 8, "graft-hoist-casts">;
def DataParallel : Graft_Phase<"DataParallel", 9, "graft-zero">;
def Updating : Graft_Phase<"Updating", 10, "graft-adamw">;
def MatmulsFused : Graft_Phase<"MatmulsFused", 11, "graft-fuse-products">;
def Tiled : Graft_Phase<"Tiled", 12, "graft-tile-feed-forward">;
def AccumulationFused : Graft_Phase<"AccumulationFused", 13, "graft-fuse-accumulation">;
def Offloaded : Graft_Phase<"Offloaded", 14, "graft-offload">;
def Planned : Graft_Phase<"Planned", 15, "graft-plan-memory">;

def Graft_Phases : I32EnumAttr<"Phase", "what a pass has left in a module", [
    Adapted, LossFused, Evaluating, Differentiated, Partitioned, Staged, Localized, SequencesSplit,
    CastsHoisted, DataParallel, Updating, MatmulsFused, Tiled, AccumulationFused, Offloaded, Planned]> {
  let cppNamespace = "::graft";
  let genSpecializedAttr = 0;
}

#endif // GRAFT_TRANSFORMS_PHASES_TD
