#ifndef GRAFT_DIALECT_OPS_TD
#define GRAFT_DIALECT_OPS_TD

include "graft/Dialect/OpBase.td"

class Graft_Op<string mnemonic, list<Trait> traits = [], bit changesExtent = false>
    : Op<Graft_Dialect, mnemonic, !if(changesExtent, traits, traits # [Graft_SameExtent])> {
  // Whether each back end has a kernel for it. `tools/dev generate` then writes its reader, and
  // its entry in their tables. The executor runs the other instructions itself.
  bit hasKernel = true;
}
class Graft_PureOp<string mnemonic, list<Trait> traits = [], bit changesExtent = false>
    : Graft_Op<mnemonic, [Pure] # traits, changesExtent>;

include "graft/Dialect/StateOps.td"
include "graft/Dialect/ElementwiseOps.td"
include "graft/Dialect/ShapeOps.td"
include "graft/Dialect/MatmulOps.td"
include "graft/Dialect/ChoiceOps.td"
include "graft/Dialect/ExpertOps.td"
include "graft/Dialect/EmbeddingOps.td"
include "graft/Dialect/QuantizationOps.td"
include "graft/Dialect/NormOps.td"
include "graft/Dialect/RotaryOps.td"
include "graft/Dialect/AttentionOps.td"
include "graft/Dialect/RecurrentOps.td"
include "graft/Dialect/LossOps.td"
include "graft/Dialect/SelectionOps.td"
include "graft/Dialect/OptimizerOps.td"
include "graft/Dialect/MeshOps.td"
include "graft/Dialect/FusedOps.td"
include "graft/Dialect/MemoryOps.td"

#endif // GRAFT_DIALECT_OPS_TD
