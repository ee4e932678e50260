#ifndef GRAFT_CONVERSION_PASSES_TD
#define GRAFT_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def LowerToLinalgPass : Pass<"graft-lower-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Lowers one device's forward and backward graph to linalg, tensor, arith and math";
  let description = [{
    Nothing of Graft's dialect remains, so another compiler can take over. Functions become pure:

    | before | after |
    |---|---|
    | A parameter or state that a function reads | A further argument, whose `graft.slot` is its name |
    | A state that it changes | A further result, likewise |
    | `!graft.rows` | `tensor<?xi32>`: each token's position in its row, from 0 |
    | A quantized weight | `tensor<Nxi8>`: the runtime's buffer, decoded before each matmul |

    Dropout, a mesh, the optimizer and the ops that the passes for speed make are errors.

    Runs on an exported graph, after any pass up to `graft-autodiff`, or after
    `graft-train-pipeline` with `stop-after-autodiff`.
  }];
}

#endif // GRAFT_CONVERSION_PASSES_TD
