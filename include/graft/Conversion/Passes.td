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
    | The weight `up.kernel` of a matmul or a lookup | The module `up`, and its parameter `up.weight` with the key `up.kernel` |
    | A fixed length, or a table of positions | The limit `graft.max_positions` |

    What cannot be raised is an error at its op.
  }];
  let options = [
    Option<"function", "function", "std::string", "", "Its name, if there are several">,
    ListOption<"names", "names", "std::string", "A name for each argument of floats, in order">,
    ListOption<"frozen", "frozen", "std::string", "The weights that are never trained">,
    ListOption<"trained", "trained", "std::string",
               "The tables of positions and the frequencies that are weights, and no buffers">,
    Option<"weights", "weights", "std::string", "",
           "A safetensors file to write, with the weights that came as resources">,
  ];
  let dependentDialects = ["::graft::GraftDialect", "::mlir::func::FuncDialect"];
}

def LowerToLinalgPass : Pass<"graft-lower-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Lowers a step to linalg, tensor, arith and math, and its collectives to shard";
  let description = [{
    Nothing of Graft's dialect remains, so another compiler can take over. Functions become pure:

    | before | after |
    |---|---|
    | A parameter or state that a function reads | A further argument, whose `graft.slot` is its name |
    | One that it changes | A further result, likewise |
    | `!graft.rows` | `tensor<?xi32>`: each token's position in its sequence, from 0 |
    | Dropout | The runtime's masks, from arguments whose `graft.input` is `seed`, `step` and `examples` |
    | `linear_attention` | `scf.for` loops over the tokens |
    | A quantized weight | `tensor<Nxi8>`: the runtime's buffer, decoded before each matmul |
    | A collective | One of the `shard` dialect, or calls of `@graft_all_to_all_f32` if only some stages take part |
    | Metrics, tiles, offloading and the memory plan | Nothing |

    An op of another dialect stays, unless it uses `!graft.rows` or a quantized weight, or changes
    a slot.

    Runs on an exported graph, after `graft-train-pipeline`, or after any of its passes. A module
    that `graft-partition` has split needs `graft-localize` first.
  }];
  let options = [
    Option<"rank", "rank", "int64_t", "-1",
           "Keep only the module of this process, at the top level; -1 keeps those of all">,
  ];
}

def ShardToMpiPass : Pass<"graft-shard-to-mpi", "::mlir::ModuleOp"> {
  let summary = "Turns the collectives of a lowered step into sends and receives of the mpi dialect";
  let description = [{
    MLIR 22's own `convert-shard-to-mpi` has no gather, scatter or all-to-all. This pass makes each
    collective of calls to `@graft_all_to_all_f32` or `@graft_all_to_all_i8`, and defines those with
    blocking `mpi.send` and `mpi.recv` on the world's communicator, with tag 0. Floats travel and
    are summed in fp32, in the order of the ranks. The caller initializes MPI.

    Runs after `graft-lower-to-linalg`.
  }];
  let options = [
    Option<"library", "library", "std::string", "\"OpenMPI\"",
           "The MPI library that the result will be linked with: OpenMPI or MPICH">,
  ];
}

#endif // GRAFT_CONVERSION_PASSES_TD
