#ifndef GRAFT_CONVERSION_PASSES_TD
#define GRAFT_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def ImportLinalgPass : Pass<"graft-import-linalg", "::mlir::ModuleOp"> {
  let summary = "Raises a forward function in linalg, tensor, arith and math to a graph";
  let description = [{
    The function takes the token ids of one sequence and returns their logits, as torch-mlir and
    StableHLO write it. The result is a graph of primitives with a loss, like that of
    `graft export`, so `graft-raise` finds its norms and its attention.

    | in the function | in the graph |
    |---|---|
    | An argument of floats | A parameter, named by `names`, by its location or by its number |
    | A resource of floats | A parameter under the resource's key, or a constant if any weight is an argument |
    | A fixed length, or a table of positions | The limit `graft.max_positions` |

    What cannot be raised is an error at its op.
  }];
  let options = [
    Option<"function", "function", "std::string", "", "Its name, if there are several">,
    ListOption<"names", "names", "std::string", "A name for each argument of floats, in order">,
    ListOption<"frozen", "frozen", "std::string", "The weights that are never trained">,
    Option<"weights", "weights", "std::string", "",
           "A safetensors file to write, with the weights that came as resources">,
  ];
  let dependentDialects = ["::graft::GraftDialect", "::mlir::func::FuncDialect"];
}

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
