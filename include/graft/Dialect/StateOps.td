// Tensors that outlive a step, and access to them. Included by Ops.td.

def Graft_ParameterOp
    : Graft_Op<"parameter",
               [Symbol, Graft_SlotOpInterface, Graft_NoInstruction, HasParent<"::mlir::ModuleOp">]> {
  let summary = "A weight of the model, under its Hugging Face name";
  let description = [{
    `keys` are the names that a checkpoint may hold it under, its own name by default. `transposed`
    says that checkpoints hold the transpose of this matrix, or of each of a stack of matrices.

    Such a stack has a matrix for each expert. Checkpoints may instead hold each expert's rows under
    the names of `pieces`, with `{}` for its index. With `stacking`, they hold the stack as one matrix:
    its matrices one under another (`rows`), or interleaved with the expert fastest (`elements`).

    A parameter with `init_bound` belongs to the adapter. Unless an adapter's file supplies it, it
    starts uniform in ±`init_bound`, or with `init_normal` normal with that deviation. One with
    `init_keys` starts as the model's tensor of such a name instead, and one with a `weight_norm`
    state as that state. A quantized one with a `rounding_seed` is rounded stochastically.

    One with `rows_of` starts as the `rows` of that parameter instead, as the program holds them.
    Column i of one with `one_hot` is 1 in row `one_hot[i]`, and otherwise 0; it is in no file.

    Checkpoints may hold a `resized` parameter with any number of rows. Surplus rows are dropped, and
    each missing one is the mean of the others. `no_decay` exempts it from weight decay.

    In a rank's module, a parameter that is only a part has the type and sharding of the `whole`.
    If the data-parallel ranks share that part out, `gathered` is its type, and each holds equally
    many of its rows, or bytes if it is quantized. `stages` lists those that hold a tied parameter.

    With `experts_split`, each rank along `ep` holds equally many of its experts, with zeros past the
    last, and that is the part that the ranks along `ep_shard` may share out.

    An `offloaded` parameter is frozen, and lies off the device. Only a `fetch` can use it.

    ```mlir
    graft.parameter trainable @lm_head.weight : tensor<49152x576xf32>
        {keys = ["lm_head.weight", "model.embed_tokens.weight"]}
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<Graft_Stored>:$type,
    UnitAttr:$trainable, UnitAttr:$transposed, OptionalAttr<StrArrayAttr>:$keys,
    OptionalAttr<Graft_NonNegativeAttr>:$init_bound, OptionalAttr<TypeAttrOf<Graft_Stored>>:$whole,
    OptionalAttr<TypeAttrOf<Graft_Stored>>:$gathered, OptionalAttr<DenseI64ArrayAttr>:$stages,
    UnitAttr:$init_normal, OptionalAttr<StrArrayAttr>:$init_keys,
    OptionalAttr<Graft_IntAttr<0>>:$rounding_seed, UnitAttr:$offloaded,
    OptionalAttr<StrAttr>:$rows_of, OptionalAttr<DenseI64ArrayAttr>:$rows,
    OptionalAttr<DenseI64ArrayAttr>:$one_hot, UnitAttr:$resized, UnitAttr:$no_decay,
    OptionalAttr<StrArrayAttr>:$pieces, OptionalAttr<StrAttr>:$stacking, UnitAttr:$experts_split);
  let assemblyFormat = "(`trainable` $trainable^)? $sym_name `:` $type attr-dict";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::RankedTensorType getTensorType() {
      return ::llvm::cast<::mlir::RankedTensorType>(getType());
    }
    ::mlir::RankedTensorType getWholeType() {
      return ::llvm::cast<::mlir::RankedTensorType>(getWhole().value_or(getType()));
    }
    ::mlir::RankedTensorType getGatheredType() {
      return ::llvm::cast<::mlir::RankedTensorType>(getGathered().value_or(getType()));
    }
  }];
}

def Graft_StateOp : Graft_Op<"state", [Symbol, Graft_SlotOpInterface, HasParent<"::mlir::ModuleOp">,
    Graft_NoInstruction, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "A tensor kept beside a parameter";
  let description = [{
    It starts as zeros. It has the parameter's shape, or for a `partial_gradient`, a `gathered_copy`
    and a `weight_norm` the shape that the parameter is gathered to. A `weight_norm` is what DoRA
    divides its magnitudes by.

    ```mlir
    graft.state @w.gradient : tensor<16x576xf32> is gradient of @w
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<Graft_Static>:$type, Graft_Role:$role,
    FlatSymbolRefAttr:$parameter);
  let assemblyFormat = "$sym_name `:` $type `is` $role `of` $parameter attr-dict";
}

def Graft_ReadOp
    : Graft_Op<"read", [MemoryEffects<[MemRead]>, Graft_NoInstruction, Graft_NoFlops,
                        DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "The value of a parameter or state";
  let description = [{
    Nothing is copied, so the value must not be used after the slot is next changed.

    ```mlir
    %w = graft.read @model.norm.weight : tensor<576xf32>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$slot);
  let results = (outs Graft_Stored:$result);
  let assemblyFormat = "$slot attr-dict `:` type($result)";
}

class Graft_StoreOp<string mnemonic, string preposition, list<MemoryEffect> effects>
    : Graft_Op<mnemonic, [MemoryEffects<effects>, DeclareOpInterfaceMethods<SymbolUserOpInterface>,
                          Graft_NoFlops, Graft_ChangesSlots<["slot"], Graft_Static>]> {
  let arguments = (ins Graft_Static:$value, FlatSymbolRefAttr:$slot);
  let assemblyFormat = "$value `" # preposition # "` $slot attr-dict `:` type($value)";
}

def Graft_WriteOp : Graft_StoreOp<"write", "to", [MemWrite]> {
  let summary = "Replaces a state";
  let description = [{
    The value is rounded to the state's type.

    ```mlir
    graft.write %w to @w.compute_copy : tensor<16x576xf32>
    ```
  }];
}

def Graft_AccumulateOp : Graft_StoreOp<"accumulate", "into", [MemRead, MemWrite]> {
  let summary = "Adds to a state";
  let description = [{
    ```mlir
    graft.accumulate %dw into @w.gradient : tensor<16x576xf32>
    ```
  }];
}

def Graft_AccumulateWeightGradOp : Graft_Op<"accumulate_weight_grad",
    [MemoryEffects<[MemRead, MemWrite]>, DeclareOpInterfaceMethods<SymbolUserOpInterface>,
     Graft_HasCost, Graft_ChangesSlots<["slot"], Graft_F32Matrix>,
     AllElementTypesMatch<["lhs", "rhs"]>]> {
  let summary = "Adds lhsᵀ · rhs, summed over tokens, to an f32 state";
  let description = [{
    A `weight_grad` and its `accumulate`, with no buffer between them.

    ```mlir
    graft.accumulate_weight_grad %dy, %x into @w.gradient : tensor<?x16xbf16>, tensor<?x576xbf16>
    ```
  }];
  let arguments = (ins Graft_Features:$lhs, Graft_Features:$rhs, FlatSymbolRefAttr:$slot);
  let assemblyFormat = "$lhs `,` $rhs `into` $slot attr-dict `:` type($lhs) `,` type($rhs)";
}

def Graft_ClearOp : Graft_Op<"clear",
    [MemoryEffects<[MemWrite]>, DeclareOpInterfaceMethods<SymbolUserOpInterface>, Graft_NoFlops,
     Graft_ChangesSlots<["slot"], Graft_Static>]> {
  let summary = "Fills a state with zeros";
  let description = [{
    ```mlir
    graft.clear @w.partial_gradient
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$slot);
  let assemblyFormat = "$slot attr-dict";
}

def Graft_ConstantOp
    : Graft_PureOp<"constant", [ConstantLike, Graft_NoInstruction, Graft_NoFlops,
                                AllTypesMatch<["value", "result"]>]> {
  let summary = "A static fp32 tensor";
  let description = [{
    ```mlir
    %half = graft.constant dense<0.5> : tensor<f32>
    ```
  }];
  let arguments = (ins Graft_F32ElementsAttr:$value);
  let results = (outs Graft_Static:$result);
  let assemblyFormat = "attr-dict $value";
  let hasFolder = 1;
}
