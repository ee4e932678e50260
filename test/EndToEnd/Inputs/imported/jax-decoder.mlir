// Written by `tools/dev export-models`, through JAX and --iree-stablehlo-input-transformation-pipeline.
#loc1 = loc("params['first']['down']['bias']")
#loc2 = loc("params['first']['down']['kernel']")
#loc3 = loc("params['first']['norm1']['bias']")
#loc4 = loc("params['first']['norm1']['scale']")
#loc5 = loc("params['first']['norm2']['bias']")
#loc6 = loc("params['first']['norm2']['scale']")
#loc7 = loc("params['first']['out']['kernel']")
#loc8 = loc("params['first']['qkv']['kernel']")
#loc9 = loc("params['first']['up']['bias']")
#loc10 = loc("params['first']['up']['kernel']")
#loc11 = loc("params['head']['kernel']")
#loc12 = loc("params['places']['weight']")
#loc13 = loc("params['second']['down']['kernel']")
#loc14 = loc("params['second']['gate']['kernel']")
#loc15 = loc("params['second']['k']['kernel']")
#loc16 = loc("params['second']['norm1']['scale']")
#loc17 = loc("params['second']['norm2']['scale']")
#loc18 = loc("params['second']['out']['kernel']")
#loc19 = loc("params['second']['q']['kernel']")
#loc20 = loc("params['second']['up']['kernel']")
#loc21 = loc("params['second']['v']['kernel']")
#loc22 = loc("params['words']['weight']")
#loc23 = loc("ids")
#loc24 = loc("select_n")
#loc25 = loc("jit(decoder)/jit(_where)")
#loc26 = loc("jit(decoder)/lt")
#loc27 = loc("jit(decoder)/mul")
#loc28 = loc("jit(decoder)/pow")
#loc29 = loc("jit(_where)")
#loc30 = loc("jit(decoder)/jit(_var)")
#loc31 = loc("jit(decoder)/add")
#loc32 = loc("jit(decoder)/select_n")
#loc33 = loc("jit(decoder)/broadcast_in_dim")
#loc34 = loc("jit(decoder)/gather")
#loc35 = loc("jit(decoder)/reduce_sum")
#loc36 = loc("jit(decoder)/div")
#loc37 = loc("jit(decoder)/sub")
#loc38 = loc("square")
#loc39 = loc("convert_element_type")
#loc40 = loc("sub")
#loc41 = loc("reduce_sum")
#loc42 = loc("broadcast_in_dim")
#loc43 = loc("div")
#loc44 = loc("gt")
#loc45 = loc("jit(decoder)/sqrt")
#loc46 = loc("jit(decoder)/dot_general")
#loc47 = loc("jit(decoder)/split")
#loc48 = loc("jit(decoder)/reshape")
#loc49 = loc("jit(decoder)/thd,shd->hts/dot_general")
#loc50 = loc("iota")
#loc51 = loc("jit(decoder)/jit(tril)")
#loc52 = loc("ge")
#loc53 = loc("jit(decoder)/reduce_max")
#loc54 = loc("jit(decoder)/max")
#loc55 = loc("jit(decoder)/exp")
#loc56 = loc("jit(decoder)/hts,shd->thd/dot_general")
#loc57 = loc("jit(decoder)/hts,shd->thd/transpose")
#loc58 = loc("jit(decoder)/square")
#loc59 = loc("jit(decoder)/rsqrt")
#loc60 = loc("jit(decoder)/integer_pow")
#loc61 = loc("jit(decoder)/tanh")
#loc62 = loc("jit(decoder)/iota")
#loc63 = loc("jit(decoder)/convert_element_type")
#loc64 = loc("jit(decoder)/neg")
#loc65 = loc("jit(decoder)/cos")
#loc66 = loc("jit(decoder)/sin")
#loc67 = loc("jit(decoder)/concatenate")
#loc68 = loc("jit(decoder)/skd,tkgd->kgst/dot_general")
#loc69 = loc("jit(decoder)/skd,tkgd->kgst/transpose")
#loc70 = loc("jit(decoder)/ge")
#loc71 = loc("jit(decoder)/and")
#loc72 = loc("jit(decoder)/kgst,skd->tkgd/dot_general")
#loc73 = loc("jit(decoder)/kgst,skd->tkgd/transpose")
#loc74 = loc("neg")
#loc75 = loc("jit(decoder)/jit(silu)")
#loc76 = loc("exp")
#loc77 = loc("add")
#loc78 = loc("mul")
#map = affine_map<(d0) -> (d0)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d1)>
#map2 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map3 = affine_map<(d0, d1) -> (d0, d1)>
#map4 = affine_map<(d0, d1) -> (d0)>
#map5 = affine_map<(d0, d1) -> (d0, 0)>
#map6 = affine_map<() -> ()>
#map7 = affine_map<(d0, d1) -> ()>
#map8 = affine_map<(d0, d1) -> (d1)>
#map9 = affine_map<(d0, d1, d2) -> (d1, d0, d2)>
#map10 = affine_map<(d0, d1, d2) -> (d2, d0, d1)>
#map11 = affine_map<(d0, d1, d2) -> ()>
#map12 = affine_map<(d0, d1, d2) -> (d1, d2)>
#map13 = affine_map<(d0, d1, d2) -> (d0, d2, d1)>
#map14 = affine_map<(d0, d1, d2) -> (d1, d2, d0)>
#map15 = affine_map<(d0, d1, d2) -> (d0, d2)>
#map16 = affine_map<(d0, d1, d2, d3) -> (d1, d0, d2, d3)>
#map17 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map18 = affine_map<(d0, d1, d2, d3) -> (d0, d3, d1, d2)>
#map19 = affine_map<(d0, d1, d2, d3) -> (d2, d3)>
#map20 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d3, d2)>
#map21 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>
#map22 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d3)>
#map23 = affine_map<(d0, d1, d2, d3) -> (d0, d2, d1, d3)>
#map24 = affine_map<(d0, d1, d2, d3) -> (d1, d3, d2, d0)>
#loc80 = loc(callsite(#loc24 at #loc25))
#loc81 = loc(callsite(#loc29 at #loc30))
#loc82 = loc(callsite(#loc38 at #loc30))
#loc83 = loc(callsite(#loc39 at #loc30))
#loc84 = loc(callsite(#loc40 at #loc30))
#loc85 = loc(callsite(#loc41 at #loc30))
#loc86 = loc(callsite(#loc42 at #loc30))
#loc87 = loc(callsite(#loc43 at #loc30))
#loc88 = loc(callsite(#loc44 at #loc30))
#loc89 = loc(callsite(#loc50 at #loc51))
#loc90 = loc(callsite(#loc52 at #loc51))
#loc91 = loc(callsite(#loc42 at #loc25))
#loc92 = loc(callsite(#loc24 at #loc51))
#loc93 = loc(callsite(#loc74 at #loc75))
#loc94 = loc(callsite(#loc76 at #loc75))
#loc95 = loc(callsite(#loc77 at #loc75))
#loc96 = loc(callsite(#loc43 at #loc75))
#loc97 = loc(callsite(#loc78 at #loc75))
#loc98 = loc(callsite(#loc24 at #loc81))
module @jit_decoder {
  func.func public @main(%arg0: tensor<32xf32> loc("params['first']['down']['bias']"), %arg1: tensor<80x32xf32> loc("params['first']['down']['kernel']"), %arg2: tensor<32xf32> loc("params['first']['norm1']['bias']"), %arg3: tensor<32xf32> loc("params['first']['norm1']['scale']"), %arg4: tensor<32xf32> loc("params['first']['norm2']['bias']"), %arg5: tensor<32xf32> loc("params['first']['norm2']['scale']"), %arg6: tensor<32x32xf32> loc("params['first']['out']['kernel']"), %arg7: tensor<32x96xf32> loc("params['first']['qkv']['kernel']"), %arg8: tensor<80xf32> loc("params['first']['up']['bias']"), %arg9: tensor<32x80xf32> loc("params['first']['up']['kernel']"), %arg10: tensor<32x131xf32> loc("params['head']['kernel']"), %arg11: tensor<96x32xf32> loc("params['places']['weight']"), %arg12: tensor<80x32xf32> loc("params['second']['down']['kernel']"), %arg13: tensor<32x80xf32> loc("params['second']['gate']['kernel']"), %arg14: tensor<32x16xf32> loc("params['second']['k']['kernel']"), %arg15: tensor<32xf32> loc("params['second']['norm1']['scale']"), %arg16: tensor<32xf32> loc("params['second']['norm2']['scale']"), %arg17: tensor<32x32xf32> loc("params['second']['out']['kernel']"), %arg18: tensor<32x32xf32> loc("params['second']['q']['kernel']"), %arg19: tensor<32x80xf32> loc("params['second']['up']['kernel']"), %arg20: tensor<32x16xf32> loc("params['second']['v']['kernel']"), %arg21: tensor<131x32xf32> loc("params['words']['weight']"), %arg22: tensor<96xi32> loc("ids")) -> tensor<96x131xf32> {
    %cst = arith.constant 2.82842708 : f32 loc(#loc)
    %cst_0 = arith.constant -1.000000e+30 : f32 loc(#loc80)
    %c20_i32 = arith.constant 20 : i32 loc(#loc26)
    %cst_1 = arith.constant 3.000000e+00 : f32 loc(#loc)
    %cst_2 = arith.constant 2.500000e-01 : f32 loc(#loc27)
    %cst_3 = arith.constant 1.000000e+02 : f32 loc(#loc28)
    %c2_i32 = arith.constant 2 : i32 loc(#loc27)
    %cst_4 = arith.constant 9.99999997E-7 : f32 loc(#loc)
    %cst_5 = arith.constant 5.000000e-01 : f32 loc(#loc27)
    %cst_6 = arith.constant 1.000000e+00 : f32 loc(#loc)
    %cst_7 = arith.constant 0.797884583 : f32 loc(#loc27)
    %cst_8 = arith.constant 4.471500e-02 : f32 loc(#loc27)
    %cst_9 = arith.constant 0xFF800000 : f32 loc(#loc)
    %cst_10 = arith.constant 8.000000e+00 : f32 loc(#loc)
    %cst_11 = arith.constant 9.99999974E-6 : f32 loc(#loc)
    %cst_12 = arith.constant 0x7FC00000 : f32 loc(#loc98)
    %cst_13 = arith.constant 3.200000e+01 : f32 loc(#loc)
    %cst_14 = arith.constant 0.000000e+00 : f32 loc(#loc)
    %c131_i32 = arith.constant 131 : i32 loc(#loc31)
    %c0_i32 = arith.constant 0 : i32 loc(#loc)
    %0 = tensor.empty() : tensor<96xi1> loc(#loc26)
    %1 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%arg22 : tensor<96xi32>) outs(%0 : tensor<96xi1>) {
    ^bb0(%in: i32 loc("ids"), %out: i1 loc("jit(decoder)/lt")):
      %380 = arith.cmpi slt, %in, %c0_i32 : i32 loc(#loc26)
      linalg.yield %380 : i1 loc(#loc26)
    } -> tensor<96xi1> loc(#loc26)
    %2 = tensor.empty() : tensor<96xi32> loc(#loc31)
    %3 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%arg22 : tensor<96xi32>) outs(%2 : tensor<96xi32>) {
    ^bb0(%in: i32 loc("ids"), %out: i32 loc("jit(decoder)/add")):
      %380 = arith.addi %in, %c131_i32 : i32 loc(#loc31)
      linalg.yield %380 : i32 loc(#loc31)
    } -> tensor<96xi32> loc(#loc31)
    %4 = tensor.empty() : tensor<96xi32> loc(#loc32)
    %5 = linalg.generic {indexing_maps = [#map, #map, #map, #map], iterator_types = ["parallel"]} ins(%1, %3, %arg22 : tensor<96xi1>, tensor<96xi32>, tensor<96xi32>) outs(%4 : tensor<96xi32>) {
    ^bb0(%in: i1 loc("jit(decoder)/lt"), %in_44: i32 loc("jit(decoder)/add"), %in_45: i32 loc("ids"), %out: i32 loc("jit(decoder)/select_n")):
      %380 = arith.select %in, %in_44, %in_45 : i32 loc(#loc32)
      linalg.yield %380 : i32 loc(#loc32)
    } -> tensor<96xi32> loc(#loc32)
    %expanded = tensor.expand_shape %5 [[0, 1]] output_shape [96, 1] : tensor<96xi32> into tensor<96x1xi32> loc(#loc33)
    %6 = tensor.empty() : tensor<96x1x32xf32> loc(#loc34)
    %7 = linalg.generic {indexing_maps = [#map1, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded : tensor<96x1xi32>) outs(%6 : tensor<96x1x32xf32>) {
    ^bb0(%in: i32 loc("jit(decoder)/broadcast_in_dim"), %out: f32 loc("jit(decoder)/gather")):
      %380 = arith.index_cast %in : i32 to index loc(#loc34)
      %381 = linalg.index 2 : index loc(#loc34)
      %extracted_44 = tensor.extract %arg21[%380, %381] : tensor<131x32xf32> loc(#loc34)
      linalg.yield %extracted_44 : f32 loc(#loc34)
    } -> tensor<96x1x32xf32> loc(#loc34)
    %collapsed = tensor.collapse_shape %7 [[0], [1, 2]] : tensor<96x1x32xf32> into tensor<96x32xf32> loc(#loc34)
    %8 = tensor.empty() : tensor<96x32xf32> loc(#loc31)
    %9 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%collapsed, %arg11 : tensor<96x32xf32>, tensor<96x32xf32>) outs(%8 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/gather"), %in_44: f32 loc("params['places']['weight']"), %out: f32 loc("jit(decoder)/add")):
      %380 = arith.addf %in, %in_44 : f32 loc(#loc31)
      linalg.yield %380 : f32 loc(#loc31)
    } -> tensor<96x32xf32> loc(#loc31)
    %10 = tensor.empty() : tensor<96xf32> loc(#loc35)
    %11 = linalg.fill ins(%cst_14 : f32) outs(%10 : tensor<96xf32>) -> tensor<96xf32> loc(#loc35)
    %12 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["parallel", "reduction"]} ins(%9 : tensor<96x32xf32>) outs(%11 : tensor<96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/reduce_sum"), %out: f32 loc("jit(decoder)/reduce_sum")):
      %380 = arith.addf %out, %in : f32 loc(#loc35)
      linalg.yield %380 : f32 loc(#loc35)
    } -> tensor<96xf32> loc(#loc35)
    %expanded_15 = tensor.expand_shape %12 [[0, 1]] output_shape [96, 1] : tensor<96xf32> into tensor<96x1xf32> loc(#loc33)
    %13 = tensor.empty() : tensor<96x1xf32> loc(#loc36)
    %14 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%expanded_15 : tensor<96x1xf32>) outs(%13 : tensor<96x1xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/broadcast_in_dim"), %out: f32 loc("jit(decoder)/div")):
      %380 = arith.divf %in, %cst_13 : f32 loc(#loc36)
      linalg.yield %380 : f32 loc(#loc36)
    } -> tensor<96x1xf32> loc(#loc36)
    %15 = tensor.empty() : tensor<96x32xf32> loc(#loc37)
    %16 = linalg.generic {indexing_maps = [#map5, #map3], iterator_types = ["parallel", "parallel"]} ins(%14 : tensor<96x1xf32>) outs(%15 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/div"), %out: f32 loc("jit(decoder)/sub")):
      linalg.yield %in : f32 loc(#loc37)
    } -> tensor<96x32xf32> loc(#loc37)
    %17 = tensor.empty() : tensor<96x32xf32> loc(#loc37)
    %18 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%9, %16 : tensor<96x32xf32>, tensor<96x32xf32>) outs(%17 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/add"), %in_44: f32 loc("jit(decoder)/sub"), %out: f32 loc("jit(decoder)/sub")):
      %380 = arith.subf %in, %in_44 : f32 loc(#loc37)
      linalg.yield %380 : f32 loc(#loc37)
    } -> tensor<96x32xf32> loc(#loc37)
    %19 = tensor.empty() : tensor<96x32xf32> loc(#loc82)
    %20 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%18 : tensor<96x32xf32>) outs(%19 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/sub"), %out: f32 loc(callsite(#loc38 at #loc30))):
      %380 = arith.mulf %in, %in : f32 loc(#loc82)
      linalg.yield %380 : f32 loc(#loc82)
    } -> tensor<96x32xf32> loc(#loc82)
    %21 = tensor.empty() : tensor<f32> loc(#loc83)
    %22 = linalg.generic {indexing_maps = [#map6], iterator_types = []} outs(%21 : tensor<f32>) {
    ^bb0(%out: f32 loc(callsite(#loc39 at #loc30))):
      linalg.yield %cst_14 : f32 loc(#loc83)
    } -> tensor<f32> loc(#loc83)
    %23 = tensor.empty() : tensor<f32> loc(#loc84)
    %24 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = []} ins(%22 : tensor<f32>) outs(%23 : tensor<f32>) {
    ^bb0(%in: f32 loc(callsite(#loc39 at #loc30)), %out: f32 loc(callsite(#loc40 at #loc30))):
      %380 = arith.subf %cst_13, %in : f32 loc(#loc84)
      linalg.yield %380 : f32 loc(#loc84)
    } -> tensor<f32> loc(#loc84)
    %25 = tensor.empty() : tensor<96xf32> loc(#loc85)
    %26 = linalg.fill ins(%cst_14 : f32) outs(%25 : tensor<96xf32>) -> tensor<96xf32> loc(#loc85)
    %27 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["parallel", "reduction"]} ins(%20 : tensor<96x32xf32>) outs(%26 : tensor<96xf32>) {
    ^bb0(%in: f32 loc(callsite(#loc41 at #loc30)), %out: f32 loc(callsite(#loc41 at #loc30))):
      %380 = arith.addf %out, %in : f32 loc(#loc85)
      linalg.yield %380 : f32 loc(#loc85)
    } -> tensor<96xf32> loc(#loc85)
    %expanded_16 = tensor.expand_shape %27 [[0, 1]] output_shape [96, 1] : tensor<96xf32> into tensor<96x1xf32> loc(#loc86)
    %28 = tensor.empty() : tensor<96x1xf32> loc(#loc87)
    %29 = linalg.generic {indexing_maps = [#map7, #map3], iterator_types = ["parallel", "parallel"]} ins(%24 : tensor<f32>) outs(%28 : tensor<96x1xf32>) {
    ^bb0(%in: f32 loc(callsite(#loc40 at #loc30)), %out: f32 loc(callsite(#loc43 at #loc30))):
      linalg.yield %in : f32 loc(#loc87)
    } -> tensor<96x1xf32> loc(#loc87)
    %30 = tensor.empty() : tensor<96x1xf32> loc(#loc87)
    %31 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%expanded_16, %29 : tensor<96x1xf32>, tensor<96x1xf32>) outs(%30 : tensor<96x1xf32>) {
    ^bb0(%in: f32 loc(callsite(#loc42 at #loc30)), %in_44: f32 loc(callsite(#loc43 at #loc30)), %out: f32 loc(callsite(#loc43 at #loc30))):
      %380 = arith.divf %in, %in_44 : f32 loc(#loc87)
      linalg.yield %380 : f32 loc(#loc87)
    } -> tensor<96x1xf32> loc(#loc87)
    %32 = tensor.empty() : tensor<i1> loc(#loc88)
    %33 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = []} ins(%24 : tensor<f32>) outs(%32 : tensor<i1>) {
    ^bb0(%in: f32 loc(callsite(#loc40 at #loc30)), %out: i1 loc(callsite(#loc44 at #loc30))):
      %380 = arith.cmpf ogt, %in, %cst_14 : f32 loc(#loc88)
      linalg.yield %380 : i1 loc(#loc88)
    } -> tensor<i1> loc(#loc88)
    %34 = tensor.empty() : tensor<96x1xf32> loc(#loc98)
    %extracted = tensor.extract %33[] : tensor<i1> loc(#loc98)
    %35 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%31 : tensor<96x1xf32>) outs(%34 : tensor<96x1xf32>) {
    ^bb0(%in: f32 loc(callsite(#loc43 at #loc30)), %out: f32 loc(callsite(#loc24 at #loc81))):
      %380 = arith.select %extracted, %in, %cst_12 : f32 loc(#loc98)
      linalg.yield %380 : f32 loc(#loc98)
    } -> tensor<96x1xf32> loc(#loc98)
    %36 = tensor.empty() : tensor<96x1xf32> loc(#loc31)
    %37 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%35 : tensor<96x1xf32>) outs(%36 : tensor<96x1xf32>) {
    ^bb0(%in: f32 loc(callsite(#loc24 at #loc81)), %out: f32 loc("jit(decoder)/add")):
      %380 = arith.addf %in, %cst_11 : f32 loc(#loc31)
      linalg.yield %380 : f32 loc(#loc31)
    } -> tensor<96x1xf32> loc(#loc31)
    %38 = tensor.empty() : tensor<96x1xf32> loc(#loc45)
    %39 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%37 : tensor<96x1xf32>) outs(%38 : tensor<96x1xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/add"), %out: f32 loc("jit(decoder)/sqrt")):
      %380 = math.sqrt %in : f32 loc(#loc45)
      linalg.yield %380 : f32 loc(#loc45)
    } -> tensor<96x1xf32> loc(#loc45)
    %40 = tensor.empty() : tensor<96x32xf32> loc(#loc36)
    %41 = linalg.generic {indexing_maps = [#map5, #map3], iterator_types = ["parallel", "parallel"]} ins(%39 : tensor<96x1xf32>) outs(%40 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/sqrt"), %out: f32 loc("jit(decoder)/div")):
      linalg.yield %in : f32 loc(#loc36)
    } -> tensor<96x32xf32> loc(#loc36)
    %42 = tensor.empty() : tensor<96x32xf32> loc(#loc36)
    %43 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%18, %41 : tensor<96x32xf32>, tensor<96x32xf32>) outs(%42 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/sub"), %in_44: f32 loc("jit(decoder)/div"), %out: f32 loc("jit(decoder)/div")):
      %380 = arith.divf %in, %in_44 : f32 loc(#loc36)
      linalg.yield %380 : f32 loc(#loc36)
    } -> tensor<96x32xf32> loc(#loc36)
    %44 = tensor.empty() : tensor<96x32xf32> loc(#loc27)
    %45 = linalg.generic {indexing_maps = [#map8, #map3], iterator_types = ["parallel", "parallel"]} ins(%arg3 : tensor<32xf32>) outs(%44 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("params['first']['norm1']['scale']"), %out: f32 loc("jit(decoder)/mul")):
      linalg.yield %in : f32 loc(#loc27)
    } -> tensor<96x32xf32> loc(#loc27)
    %46 = tensor.empty() : tensor<96x32xf32> loc(#loc27)
    %47 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%43, %45 : tensor<96x32xf32>, tensor<96x32xf32>) outs(%46 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/div"), %in_44: f32 loc("jit(decoder)/mul"), %out: f32 loc("jit(decoder)/mul")):
      %380 = arith.mulf %in, %in_44 : f32 loc(#loc27)
      linalg.yield %380 : f32 loc(#loc27)
    } -> tensor<96x32xf32> loc(#loc27)
    %48 = tensor.empty() : tensor<96x32xf32> loc(#loc31)
    %49 = linalg.generic {indexing_maps = [#map8, #map3], iterator_types = ["parallel", "parallel"]} ins(%arg2 : tensor<32xf32>) outs(%48 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("params['first']['norm1']['bias']"), %out: f32 loc("jit(decoder)/add")):
      linalg.yield %in : f32 loc(#loc31)
    } -> tensor<96x32xf32> loc(#loc31)
    %50 = tensor.empty() : tensor<96x32xf32> loc(#loc31)
    %51 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%47, %49 : tensor<96x32xf32>, tensor<96x32xf32>) outs(%50 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/mul"), %in_44: f32 loc("jit(decoder)/add"), %out: f32 loc("jit(decoder)/add")):
      %380 = arith.addf %in, %in_44 : f32 loc(#loc31)
      linalg.yield %380 : f32 loc(#loc31)
    } -> tensor<96x32xf32> loc(#loc31)
    %52 = tensor.empty() : tensor<96x96xf32> loc(#loc46)
    %53 = linalg.fill ins(%cst_14 : f32) outs(%52 : tensor<96x96xf32>) -> tensor<96x96xf32> loc(#loc46)
    %54 = linalg.matmul ins(%51, %arg7 : tensor<96x32xf32>, tensor<32x96xf32>) outs(%53 : tensor<96x96xf32>) -> tensor<96x96xf32> loc(#loc46)
    %extracted_slice = tensor.extract_slice %54[0, 0] [96, 32] [1, 1] : tensor<96x96xf32> to tensor<96x32xf32> loc(#loc47)
    %extracted_slice_17 = tensor.extract_slice %54[0, 32] [96, 32] [1, 1] : tensor<96x96xf32> to tensor<96x32xf32> loc(#loc47)
    %extracted_slice_18 = tensor.extract_slice %54[0, 64] [96, 32] [1, 1] : tensor<96x96xf32> to tensor<96x32xf32> loc(#loc47)
    %expanded_19 = tensor.expand_shape %extracted_slice [[0], [1, 2]] output_shape [96, 4, 8] : tensor<96x32xf32> into tensor<96x4x8xf32> loc(#loc48)
    %expanded_20 = tensor.expand_shape %extracted_slice_17 [[0], [1, 2]] output_shape [96, 4, 8] : tensor<96x32xf32> into tensor<96x4x8xf32> loc(#loc48)
    %expanded_21 = tensor.expand_shape %extracted_slice_18 [[0], [1, 2]] output_shape [96, 4, 8] : tensor<96x32xf32> into tensor<96x4x8xf32> loc(#loc48)
    %55 = tensor.empty() : tensor<4x96x8xf32> loc(#loc49)
    %56 = linalg.generic {indexing_maps = [#map9, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_19 : tensor<96x4x8xf32>) outs(%55 : tensor<4x96x8xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/reshape"), %out: f32 loc("jit(decoder)/thd,shd->hts/dot_general")):
      linalg.yield %in : f32 loc(#loc49)
    } -> tensor<4x96x8xf32> loc(#loc49)
    %57 = tensor.empty() : tensor<4x8x96xf32> loc(#loc49)
    %58 = linalg.generic {indexing_maps = [#map10, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_20 : tensor<96x4x8xf32>) outs(%57 : tensor<4x8x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/reshape"), %out: f32 loc("jit(decoder)/thd,shd->hts/dot_general")):
      linalg.yield %in : f32 loc(#loc49)
    } -> tensor<4x8x96xf32> loc(#loc49)
    %59 = tensor.empty() : tensor<4x96x96xf32> loc(#loc49)
    %60 = linalg.fill ins(%cst_14 : f32) outs(%59 : tensor<4x96x96xf32>) -> tensor<4x96x96xf32> loc(#loc49)
    %61 = linalg.batch_matmul ins(%56, %58 : tensor<4x96x8xf32>, tensor<4x8x96xf32>) outs(%60 : tensor<4x96x96xf32>) -> tensor<4x96x96xf32> loc(#loc49)
    %62 = tensor.empty() : tensor<f32> loc(#loc45)
    %63 = linalg.generic {indexing_maps = [#map6], iterator_types = []} outs(%62 : tensor<f32>) {
    ^bb0(%out: f32 loc("jit(decoder)/sqrt")):
      linalg.yield %cst : f32 loc(#loc45)
    } -> tensor<f32> loc(#loc45)
    %64 = tensor.empty() : tensor<4x96x96xf32> loc(#loc36)
    %65 = linalg.generic {indexing_maps = [#map11, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%63 : tensor<f32>) outs(%64 : tensor<4x96x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/sqrt"), %out: f32 loc("jit(decoder)/div")):
      linalg.yield %in : f32 loc(#loc36)
    } -> tensor<4x96x96xf32> loc(#loc36)
    %66 = tensor.empty() : tensor<4x96x96xf32> loc(#loc36)
    %67 = linalg.generic {indexing_maps = [#map2, #map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%61, %65 : tensor<4x96x96xf32>, tensor<4x96x96xf32>) outs(%66 : tensor<4x96x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/thd,shd->hts/dot_general"), %in_44: f32 loc("jit(decoder)/div"), %out: f32 loc("jit(decoder)/div")):
      %380 = arith.divf %in, %in_44 : f32 loc(#loc36)
      linalg.yield %380 : f32 loc(#loc36)
    } -> tensor<4x96x96xf32> loc(#loc36)
    %68 = tensor.empty() : tensor<96x96xi32> loc(#loc89)
    %69 = linalg.generic {indexing_maps = [#map3], iterator_types = ["parallel", "parallel"]} outs(%68 : tensor<96x96xi32>) {
    ^bb0(%out: i32 loc(callsite(#loc50 at #loc51))):
      %380 = linalg.index 0 : index loc(#loc89)
      %381 = arith.index_cast %380 : index to i32 loc(#loc89)
      linalg.yield %381 : i32 loc(#loc89)
    } -> tensor<96x96xi32> loc(#loc89)
    %70 = tensor.empty() : tensor<96x96xi32> loc(#loc89)
    %71 = linalg.generic {indexing_maps = [#map3], iterator_types = ["parallel", "parallel"]} outs(%70 : tensor<96x96xi32>) {
    ^bb0(%out: i32 loc(callsite(#loc50 at #loc51))):
      %380 = linalg.index 1 : index loc(#loc89)
      %381 = arith.index_cast %380 : index to i32 loc(#loc89)
      linalg.yield %381 : i32 loc(#loc89)
    } -> tensor<96x96xi32> loc(#loc89)
    %72 = tensor.empty() : tensor<96x96xi1> loc(#loc90)
    %73 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%69, %71 : tensor<96x96xi32>, tensor<96x96xi32>) outs(%72 : tensor<96x96xi1>) {
    ^bb0(%in: i32 loc(callsite(#loc50 at #loc51)), %in_44: i32 loc(callsite(#loc50 at #loc51)), %out: i1 loc(callsite(#loc52 at #loc51))):
      %380 = arith.cmpi sge, %in, %in_44 : i32 loc(#loc90)
      linalg.yield %380 : i1 loc(#loc90)
    } -> tensor<96x96xi1> loc(#loc90)
    %74 = tensor.empty() : tensor<4x96x96xi1> loc(#loc91)
    %75 = linalg.generic {indexing_maps = [#map12, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%73 : tensor<96x96xi1>) outs(%74 : tensor<4x96x96xi1>) {
    ^bb0(%in: i1 loc(callsite(#loc24 at #loc51)), %out: i1 loc(callsite(#loc42 at #loc25))):
      linalg.yield %in : i1 loc(#loc91)
    } -> tensor<4x96x96xi1> loc(#loc91)
    %76 = tensor.empty() : tensor<4x96x96xf32> loc(#loc80)
    %77 = linalg.generic {indexing_maps = [#map2, #map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%75, %67 : tensor<4x96x96xi1>, tensor<4x96x96xf32>) outs(%76 : tensor<4x96x96xf32>) {
    ^bb0(%in: i1 loc(callsite(#loc42 at #loc25)), %in_44: f32 loc("jit(decoder)/div"), %out: f32 loc(callsite(#loc24 at #loc25))):
      %380 = arith.select %in, %in_44, %cst_9 : f32 loc(#loc80)
      linalg.yield %380 : f32 loc(#loc80)
    } -> tensor<4x96x96xf32> loc(#loc80)
    %78 = tensor.empty() : tensor<4x96xf32> loc(#loc53)
    %79 = linalg.fill ins(%cst_9 : f32) outs(%78 : tensor<4x96xf32>) -> tensor<4x96xf32> loc(#loc53)
    %80 = linalg.generic {indexing_maps = [#map2, #map1], iterator_types = ["parallel", "parallel", "reduction"]} ins(%77 : tensor<4x96x96xf32>) outs(%79 : tensor<4x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/reduce_max"), %out: f32 loc("jit(decoder)/reduce_max")):
      %380 = arith.maximumf %out, %in : f32 loc(#loc53)
      linalg.yield %380 : f32 loc(#loc53)
    } -> tensor<4x96xf32> loc(#loc53)
    %81 = tensor.empty() : tensor<4x96x96xf32> loc(#loc37)
    %82 = linalg.generic {indexing_maps = [#map1, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%80 : tensor<4x96xf32>) outs(%81 : tensor<4x96x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/max"), %out: f32 loc("jit(decoder)/sub")):
      linalg.yield %in : f32 loc(#loc37)
    } -> tensor<4x96x96xf32> loc(#loc37)
    %83 = tensor.empty() : tensor<4x96x96xf32> loc(#loc37)
    %84 = linalg.generic {indexing_maps = [#map2, #map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%77, %82 : tensor<4x96x96xf32>, tensor<4x96x96xf32>) outs(%83 : tensor<4x96x96xf32>) {
    ^bb0(%in: f32 loc(callsite(#loc24 at #loc25)), %in_44: f32 loc("jit(decoder)/sub"), %out: f32 loc("jit(decoder)/sub")):
      %380 = arith.subf %in, %in_44 : f32 loc(#loc37)
      linalg.yield %380 : f32 loc(#loc37)
    } -> tensor<4x96x96xf32> loc(#loc37)
    %85 = tensor.empty() : tensor<4x96x96xf32> loc(#loc55)
    %86 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%84 : tensor<4x96x96xf32>) outs(%85 : tensor<4x96x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/sub"), %out: f32 loc("jit(decoder)/exp")):
      %380 = math.exp %in : f32 loc(#loc55)
      linalg.yield %380 : f32 loc(#loc55)
    } -> tensor<4x96x96xf32> loc(#loc55)
    %87 = tensor.empty() : tensor<4x96xf32> loc(#loc35)
    %88 = linalg.fill ins(%cst_14 : f32) outs(%87 : tensor<4x96xf32>) -> tensor<4x96xf32> loc(#loc35)
    %89 = linalg.generic {indexing_maps = [#map2, #map1], iterator_types = ["parallel", "parallel", "reduction"]} ins(%86 : tensor<4x96x96xf32>) outs(%88 : tensor<4x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/reduce_sum"), %out: f32 loc("jit(decoder)/reduce_sum")):
      %380 = arith.addf %out, %in : f32 loc(#loc35)
      linalg.yield %380 : f32 loc(#loc35)
    } -> tensor<4x96xf32> loc(#loc35)
    %90 = tensor.empty() : tensor<4x96x96xf32> loc(#loc36)
    %91 = linalg.generic {indexing_maps = [#map1, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%89 : tensor<4x96xf32>) outs(%90 : tensor<4x96x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/reduce_sum"), %out: f32 loc("jit(decoder)/div")):
      linalg.yield %in : f32 loc(#loc36)
    } -> tensor<4x96x96xf32> loc(#loc36)
    %92 = tensor.empty() : tensor<4x96x96xf32> loc(#loc36)
    %93 = linalg.generic {indexing_maps = [#map2, #map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%86, %91 : tensor<4x96x96xf32>, tensor<4x96x96xf32>) outs(%92 : tensor<4x96x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/exp"), %in_44: f32 loc("jit(decoder)/div"), %out: f32 loc("jit(decoder)/div")):
      %380 = arith.divf %in, %in_44 : f32 loc(#loc36)
      linalg.yield %380 : f32 loc(#loc36)
    } -> tensor<4x96x96xf32> loc(#loc36)
    %94 = tensor.empty() : tensor<4x8x96xf32> loc(#loc56)
    %95 = linalg.generic {indexing_maps = [#map10, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_21 : tensor<96x4x8xf32>) outs(%94 : tensor<4x8x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/reshape"), %out: f32 loc("jit(decoder)/hts,shd->thd/dot_general")):
      linalg.yield %in : f32 loc(#loc56)
    } -> tensor<4x8x96xf32> loc(#loc56)
    %96 = tensor.empty() : tensor<4x96x96xf32> loc(#loc56)
    %97 = linalg.generic {indexing_maps = [#map13, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%93 : tensor<4x96x96xf32>) outs(%96 : tensor<4x96x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/div"), %out: f32 loc("jit(decoder)/hts,shd->thd/dot_general")):
      linalg.yield %in : f32 loc(#loc56)
    } -> tensor<4x96x96xf32> loc(#loc56)
    %98 = tensor.empty() : tensor<4x8x96xf32> loc(#loc56)
    %99 = linalg.fill ins(%cst_14 : f32) outs(%98 : tensor<4x8x96xf32>) -> tensor<4x8x96xf32> loc(#loc56)
    %100 = linalg.batch_matmul ins(%95, %97 : tensor<4x8x96xf32>, tensor<4x96x96xf32>) outs(%99 : tensor<4x8x96xf32>) -> tensor<4x8x96xf32> loc(#loc56)
    %101 = tensor.empty() : tensor<96x4x8xf32> loc(#loc57)
    %102 = linalg.generic {indexing_maps = [#map14, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%100 : tensor<4x8x96xf32>) outs(%101 : tensor<96x4x8xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/hts,shd->thd/dot_general"), %out: f32 loc("jit(decoder)/hts,shd->thd/transpose")):
      linalg.yield %in : f32 loc(#loc57)
    } -> tensor<96x4x8xf32> loc(#loc57)
    %collapsed_22 = tensor.collapse_shape %102 [[0], [1, 2]] : tensor<96x4x8xf32> into tensor<96x32xf32> loc(#loc48)
    %103 = tensor.empty() : tensor<96x32xf32> loc(#loc46)
    %104 = linalg.fill ins(%cst_14 : f32) outs(%103 : tensor<96x32xf32>) -> tensor<96x32xf32> loc(#loc46)
    %105 = linalg.matmul ins(%collapsed_22, %arg6 : tensor<96x32xf32>, tensor<32x32xf32>) outs(%104 : tensor<96x32xf32>) -> tensor<96x32xf32> loc(#loc46)
    %106 = tensor.empty() : tensor<96x32xf32> loc(#loc31)
    %107 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%9, %105 : tensor<96x32xf32>, tensor<96x32xf32>) outs(%106 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/add"), %in_44: f32 loc("jit(decoder)/dot_general"), %out: f32 loc("jit(decoder)/add")):
      %380 = arith.addf %in, %in_44 : f32 loc(#loc31)
      linalg.yield %380 : f32 loc(#loc31)
    } -> tensor<96x32xf32> loc(#loc31)
    %108 = tensor.empty() : tensor<96xf32> loc(#loc35)
    %109 = linalg.fill ins(%cst_14 : f32) outs(%108 : tensor<96xf32>) -> tensor<96xf32> loc(#loc35)
    %110 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["parallel", "reduction"]} ins(%107 : tensor<96x32xf32>) outs(%109 : tensor<96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/reduce_sum"), %out: f32 loc("jit(decoder)/reduce_sum")):
      %380 = arith.addf %out, %in : f32 loc(#loc35)
      linalg.yield %380 : f32 loc(#loc35)
    } -> tensor<96xf32> loc(#loc35)
    %expanded_23 = tensor.expand_shape %110 [[0, 1]] output_shape [96, 1] : tensor<96xf32> into tensor<96x1xf32> loc(#loc33)
    %111 = tensor.empty() : tensor<96x1xf32> loc(#loc36)
    %112 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%expanded_23 : tensor<96x1xf32>) outs(%111 : tensor<96x1xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/broadcast_in_dim"), %out: f32 loc("jit(decoder)/div")):
      %380 = arith.divf %in, %cst_13 : f32 loc(#loc36)
      linalg.yield %380 : f32 loc(#loc36)
    } -> tensor<96x1xf32> loc(#loc36)
    %113 = tensor.empty() : tensor<96x32xf32> loc(#loc58)
    %114 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%107 : tensor<96x32xf32>) outs(%113 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/add"), %out: f32 loc("jit(decoder)/square")):
      %380 = arith.mulf %in, %in : f32 loc(#loc58)
      linalg.yield %380 : f32 loc(#loc58)
    } -> tensor<96x32xf32> loc(#loc58)
    %115 = tensor.empty() : tensor<96xf32> loc(#loc35)
    %116 = linalg.fill ins(%cst_14 : f32) outs(%115 : tensor<96xf32>) -> tensor<96xf32> loc(#loc35)
    %117 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["parallel", "reduction"]} ins(%114 : tensor<96x32xf32>) outs(%116 : tensor<96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/reduce_sum"), %out: f32 loc("jit(decoder)/reduce_sum")):
      %380 = arith.addf %out, %in : f32 loc(#loc35)
      linalg.yield %380 : f32 loc(#loc35)
    } -> tensor<96xf32> loc(#loc35)
    %expanded_24 = tensor.expand_shape %117 [[0, 1]] output_shape [96, 1] : tensor<96xf32> into tensor<96x1xf32> loc(#loc33)
    %118 = tensor.empty() : tensor<96x1xf32> loc(#loc36)
    %119 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%expanded_24 : tensor<96x1xf32>) outs(%118 : tensor<96x1xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/broadcast_in_dim"), %out: f32 loc("jit(decoder)/div")):
      %380 = arith.divf %in, %cst_13 : f32 loc(#loc36)
      linalg.yield %380 : f32 loc(#loc36)
    } -> tensor<96x1xf32> loc(#loc36)
    %120 = tensor.empty() : tensor<96x1xf32> loc(#loc58)
    %121 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%112 : tensor<96x1xf32>) outs(%120 : tensor<96x1xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/div"), %out: f32 loc("jit(decoder)/square")):
      %380 = arith.mulf %in, %in : f32 loc(#loc58)
      linalg.yield %380 : f32 loc(#loc58)
    } -> tensor<96x1xf32> loc(#loc58)
    %122 = tensor.empty() : tensor<96x1xf32> loc(#loc37)
    %123 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%119, %121 : tensor<96x1xf32>, tensor<96x1xf32>) outs(%122 : tensor<96x1xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/div"), %in_44: f32 loc("jit(decoder)/square"), %out: f32 loc("jit(decoder)/sub")):
      %380 = arith.subf %in, %in_44 : f32 loc(#loc37)
      linalg.yield %380 : f32 loc(#loc37)
    } -> tensor<96x1xf32> loc(#loc37)
    %124 = tensor.empty() : tensor<96x1xf32> loc(#loc54)
    %125 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%123 : tensor<96x1xf32>) outs(%124 : tensor<96x1xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/sub"), %out: f32 loc("jit(decoder)/max")):
      %380 = arith.maximumf %in, %cst_14 : f32 loc(#loc54)
      linalg.yield %380 : f32 loc(#loc54)
    } -> tensor<96x1xf32> loc(#loc54)
    %126 = tensor.empty() : tensor<96x32xf32> loc(#loc37)
    %127 = linalg.generic {indexing_maps = [#map5, #map3], iterator_types = ["parallel", "parallel"]} ins(%112 : tensor<96x1xf32>) outs(%126 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/div"), %out: f32 loc("jit(decoder)/sub")):
      linalg.yield %in : f32 loc(#loc37)
    } -> tensor<96x32xf32> loc(#loc37)
    %128 = tensor.empty() : tensor<96x32xf32> loc(#loc37)
    %129 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%107, %127 : tensor<96x32xf32>, tensor<96x32xf32>) outs(%128 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/add"), %in_44: f32 loc("jit(decoder)/sub"), %out: f32 loc("jit(decoder)/sub")):
      %380 = arith.subf %in, %in_44 : f32 loc(#loc37)
      linalg.yield %380 : f32 loc(#loc37)
    } -> tensor<96x32xf32> loc(#loc37)
    %130 = tensor.empty() : tensor<96x1xf32> loc(#loc31)
    %131 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%125 : tensor<96x1xf32>) outs(%130 : tensor<96x1xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/max"), %out: f32 loc("jit(decoder)/add")):
      %380 = arith.addf %in, %cst_11 : f32 loc(#loc31)
      linalg.yield %380 : f32 loc(#loc31)
    } -> tensor<96x1xf32> loc(#loc31)
    %132 = tensor.empty() : tensor<96x1xf32> loc(#loc59)
    %133 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%131 : tensor<96x1xf32>) outs(%132 : tensor<96x1xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/add"), %out: f32 loc("jit(decoder)/rsqrt")):
      %380 = math.rsqrt %in : f32 loc(#loc59)
      linalg.yield %380 : f32 loc(#loc59)
    } -> tensor<96x1xf32> loc(#loc59)
    %134 = tensor.empty() : tensor<96x32xf32> loc(#loc27)
    %135 = linalg.generic {indexing_maps = [#map5, #map3], iterator_types = ["parallel", "parallel"]} ins(%133 : tensor<96x1xf32>) outs(%134 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/rsqrt"), %out: f32 loc("jit(decoder)/mul")):
      linalg.yield %in : f32 loc(#loc27)
    } -> tensor<96x32xf32> loc(#loc27)
    %136 = tensor.empty() : tensor<96x32xf32> loc(#loc27)
    %137 = linalg.generic {indexing_maps = [#map8, #map3], iterator_types = ["parallel", "parallel"]} ins(%arg5 : tensor<32xf32>) outs(%136 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("params['first']['norm2']['scale']"), %out: f32 loc("jit(decoder)/mul")):
      linalg.yield %in : f32 loc(#loc27)
    } -> tensor<96x32xf32> loc(#loc27)
    %138 = tensor.empty() : tensor<96x32xf32> loc(#loc27)
    %139 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%135, %137 : tensor<96x32xf32>, tensor<96x32xf32>) outs(%138 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/mul"), %in_44: f32 loc("jit(decoder)/mul"), %out: f32 loc("jit(decoder)/mul")):
      %380 = arith.mulf %in, %in_44 : f32 loc(#loc27)
      linalg.yield %380 : f32 loc(#loc27)
    } -> tensor<96x32xf32> loc(#loc27)
    %140 = tensor.empty() : tensor<96x32xf32> loc(#loc27)
    %141 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%129, %139 : tensor<96x32xf32>, tensor<96x32xf32>) outs(%140 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/sub"), %in_44: f32 loc("jit(decoder)/mul"), %out: f32 loc("jit(decoder)/mul")):
      %380 = arith.mulf %in, %in_44 : f32 loc(#loc27)
      linalg.yield %380 : f32 loc(#loc27)
    } -> tensor<96x32xf32> loc(#loc27)
    %142 = tensor.empty() : tensor<96x32xf32> loc(#loc31)
    %143 = linalg.generic {indexing_maps = [#map8, #map3], iterator_types = ["parallel", "parallel"]} ins(%arg4 : tensor<32xf32>) outs(%142 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("params['first']['norm2']['bias']"), %out: f32 loc("jit(decoder)/add")):
      linalg.yield %in : f32 loc(#loc31)
    } -> tensor<96x32xf32> loc(#loc31)
    %144 = tensor.empty() : tensor<96x32xf32> loc(#loc31)
    %145 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%141, %143 : tensor<96x32xf32>, tensor<96x32xf32>) outs(%144 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/mul"), %in_44: f32 loc("jit(decoder)/add"), %out: f32 loc("jit(decoder)/add")):
      %380 = arith.addf %in, %in_44 : f32 loc(#loc31)
      linalg.yield %380 : f32 loc(#loc31)
    } -> tensor<96x32xf32> loc(#loc31)
    %146 = tensor.empty() : tensor<96x80xf32> loc(#loc46)
    %147 = linalg.fill ins(%cst_14 : f32) outs(%146 : tensor<96x80xf32>) -> tensor<96x80xf32> loc(#loc46)
    %148 = linalg.matmul ins(%145, %arg9 : tensor<96x32xf32>, tensor<32x80xf32>) outs(%147 : tensor<96x80xf32>) -> tensor<96x80xf32> loc(#loc46)
    %149 = tensor.empty() : tensor<96x80xf32> loc(#loc31)
    %150 = linalg.generic {indexing_maps = [#map8, #map3], iterator_types = ["parallel", "parallel"]} ins(%arg8 : tensor<80xf32>) outs(%149 : tensor<96x80xf32>) {
    ^bb0(%in: f32 loc("params['first']['up']['bias']"), %out: f32 loc("jit(decoder)/add")):
      linalg.yield %in : f32 loc(#loc31)
    } -> tensor<96x80xf32> loc(#loc31)
    %151 = tensor.empty() : tensor<96x80xf32> loc(#loc31)
    %152 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%148, %150 : tensor<96x80xf32>, tensor<96x80xf32>) outs(%151 : tensor<96x80xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/dot_general"), %in_44: f32 loc("jit(decoder)/add"), %out: f32 loc("jit(decoder)/add")):
      %380 = arith.addf %in, %in_44 : f32 loc(#loc31)
      linalg.yield %380 : f32 loc(#loc31)
    } -> tensor<96x80xf32> loc(#loc31)
    %153 = tensor.empty() : tensor<96x80xf32> loc(#loc60)
    %154 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%152 : tensor<96x80xf32>) outs(%153 : tensor<96x80xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/add"), %out: f32 loc("jit(decoder)/integer_pow")):
      %380 = arith.mulf %in, %in : f32 loc(#loc60)
      linalg.yield %380 : f32 loc(#loc60)
    } -> tensor<96x80xf32> loc(#loc60)
    %155 = tensor.empty() : tensor<96x80xf32> loc(#loc60)
    %156 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%154, %152 : tensor<96x80xf32>, tensor<96x80xf32>) outs(%155 : tensor<96x80xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/integer_pow"), %in_44: f32 loc("jit(decoder)/add"), %out: f32 loc("jit(decoder)/integer_pow")):
      %380 = arith.mulf %in, %in_44 : f32 loc(#loc60)
      linalg.yield %380 : f32 loc(#loc60)
    } -> tensor<96x80xf32> loc(#loc60)
    %157 = tensor.empty() : tensor<96x80xf32> loc(#loc27)
    %158 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%156 : tensor<96x80xf32>) outs(%157 : tensor<96x80xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/integer_pow"), %out: f32 loc("jit(decoder)/mul")):
      %380 = arith.mulf %in, %cst_8 : f32 loc(#loc27)
      linalg.yield %380 : f32 loc(#loc27)
    } -> tensor<96x80xf32> loc(#loc27)
    %159 = tensor.empty() : tensor<96x80xf32> loc(#loc31)
    %160 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%152, %158 : tensor<96x80xf32>, tensor<96x80xf32>) outs(%159 : tensor<96x80xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/add"), %in_44: f32 loc("jit(decoder)/mul"), %out: f32 loc("jit(decoder)/add")):
      %380 = arith.addf %in, %in_44 : f32 loc(#loc31)
      linalg.yield %380 : f32 loc(#loc31)
    } -> tensor<96x80xf32> loc(#loc31)
    %161 = tensor.empty() : tensor<96x80xf32> loc(#loc27)
    %162 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%160 : tensor<96x80xf32>) outs(%161 : tensor<96x80xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/add"), %out: f32 loc("jit(decoder)/mul")):
      %380 = arith.mulf %in, %cst_7 : f32 loc(#loc27)
      linalg.yield %380 : f32 loc(#loc27)
    } -> tensor<96x80xf32> loc(#loc27)
    %163 = tensor.empty() : tensor<96x80xf32> loc(#loc61)
    %164 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%162 : tensor<96x80xf32>) outs(%163 : tensor<96x80xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/mul"), %out: f32 loc("jit(decoder)/tanh")):
      %380 = math.tanh %in : f32 loc(#loc61)
      linalg.yield %380 : f32 loc(#loc61)
    } -> tensor<96x80xf32> loc(#loc61)
    %165 = tensor.empty() : tensor<96x80xf32> loc(#loc31)
    %166 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%164 : tensor<96x80xf32>) outs(%165 : tensor<96x80xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/tanh"), %out: f32 loc("jit(decoder)/add")):
      %380 = arith.addf %in, %cst_6 : f32 loc(#loc31)
      linalg.yield %380 : f32 loc(#loc31)
    } -> tensor<96x80xf32> loc(#loc31)
    %167 = tensor.empty() : tensor<96x80xf32> loc(#loc27)
    %168 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%166 : tensor<96x80xf32>) outs(%167 : tensor<96x80xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/add"), %out: f32 loc("jit(decoder)/mul")):
      %380 = arith.mulf %in, %cst_5 : f32 loc(#loc27)
      linalg.yield %380 : f32 loc(#loc27)
    } -> tensor<96x80xf32> loc(#loc27)
    %169 = tensor.empty() : tensor<96x80xf32> loc(#loc27)
    %170 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%152, %168 : tensor<96x80xf32>, tensor<96x80xf32>) outs(%169 : tensor<96x80xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/add"), %in_44: f32 loc("jit(decoder)/mul"), %out: f32 loc("jit(decoder)/mul")):
      %380 = arith.mulf %in, %in_44 : f32 loc(#loc27)
      linalg.yield %380 : f32 loc(#loc27)
    } -> tensor<96x80xf32> loc(#loc27)
    %171 = tensor.empty() : tensor<96x32xf32> loc(#loc46)
    %172 = linalg.fill ins(%cst_14 : f32) outs(%171 : tensor<96x32xf32>) -> tensor<96x32xf32> loc(#loc46)
    %173 = linalg.matmul ins(%170, %arg1 : tensor<96x80xf32>, tensor<80x32xf32>) outs(%172 : tensor<96x32xf32>) -> tensor<96x32xf32> loc(#loc46)
    %174 = tensor.empty() : tensor<96x32xf32> loc(#loc31)
    %175 = linalg.generic {indexing_maps = [#map8, #map3], iterator_types = ["parallel", "parallel"]} ins(%arg0 : tensor<32xf32>) outs(%174 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("params['first']['down']['bias']"), %out: f32 loc("jit(decoder)/add")):
      linalg.yield %in : f32 loc(#loc31)
    } -> tensor<96x32xf32> loc(#loc31)
    %176 = tensor.empty() : tensor<96x32xf32> loc(#loc31)
    %177 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%173, %175 : tensor<96x32xf32>, tensor<96x32xf32>) outs(%176 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/dot_general"), %in_44: f32 loc("jit(decoder)/add"), %out: f32 loc("jit(decoder)/add")):
      %380 = arith.addf %in, %in_44 : f32 loc(#loc31)
      linalg.yield %380 : f32 loc(#loc31)
    } -> tensor<96x32xf32> loc(#loc31)
    %178 = tensor.empty() : tensor<96x32xf32> loc(#loc31)
    %179 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%107, %177 : tensor<96x32xf32>, tensor<96x32xf32>) outs(%178 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/add"), %in_44: f32 loc("jit(decoder)/add"), %out: f32 loc("jit(decoder)/add")):
      %380 = arith.addf %in, %in_44 : f32 loc(#loc31)
      linalg.yield %380 : f32 loc(#loc31)
    } -> tensor<96x32xf32> loc(#loc31)
    %180 = tensor.empty() : tensor<96x32xf32> loc(#loc27)
    %181 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%179 : tensor<96x32xf32>) outs(%180 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/add"), %out: f32 loc("jit(decoder)/mul")):
      %380 = arith.mulf %in, %in : f32 loc(#loc27)
      linalg.yield %380 : f32 loc(#loc27)
    } -> tensor<96x32xf32> loc(#loc27)
    %182 = tensor.empty() : tensor<96xf32> loc(#loc35)
    %183 = linalg.fill ins(%cst_14 : f32) outs(%182 : tensor<96xf32>) -> tensor<96xf32> loc(#loc35)
    %184 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["parallel", "reduction"]} ins(%181 : tensor<96x32xf32>) outs(%183 : tensor<96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/reduce_sum"), %out: f32 loc("jit(decoder)/reduce_sum")):
      %380 = arith.addf %out, %in : f32 loc(#loc35)
      linalg.yield %380 : f32 loc(#loc35)
    } -> tensor<96xf32> loc(#loc35)
    %expanded_25 = tensor.expand_shape %184 [[0, 1]] output_shape [96, 1] : tensor<96xf32> into tensor<96x1xf32> loc(#loc33)
    %185 = tensor.empty() : tensor<96x1xf32> loc(#loc36)
    %186 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%expanded_25 : tensor<96x1xf32>) outs(%185 : tensor<96x1xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/broadcast_in_dim"), %out: f32 loc("jit(decoder)/div")):
      %380 = arith.divf %in, %cst_13 : f32 loc(#loc36)
      linalg.yield %380 : f32 loc(#loc36)
    } -> tensor<96x1xf32> loc(#loc36)
    %187 = tensor.empty() : tensor<96x1xf32> loc(#loc31)
    %188 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%186 : tensor<96x1xf32>) outs(%187 : tensor<96x1xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/div"), %out: f32 loc("jit(decoder)/add")):
      %380 = arith.addf %in, %cst_4 : f32 loc(#loc31)
      linalg.yield %380 : f32 loc(#loc31)
    } -> tensor<96x1xf32> loc(#loc31)
    %189 = tensor.empty() : tensor<96x1xf32> loc(#loc59)
    %190 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%188 : tensor<96x1xf32>) outs(%189 : tensor<96x1xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/add"), %out: f32 loc("jit(decoder)/rsqrt")):
      %380 = math.rsqrt %in : f32 loc(#loc59)
      linalg.yield %380 : f32 loc(#loc59)
    } -> tensor<96x1xf32> loc(#loc59)
    %191 = tensor.empty() : tensor<96x32xf32> loc(#loc27)
    %192 = linalg.generic {indexing_maps = [#map5, #map3], iterator_types = ["parallel", "parallel"]} ins(%190 : tensor<96x1xf32>) outs(%191 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/rsqrt"), %out: f32 loc("jit(decoder)/mul")):
      linalg.yield %in : f32 loc(#loc27)
    } -> tensor<96x32xf32> loc(#loc27)
    %193 = tensor.empty() : tensor<96x32xf32> loc(#loc27)
    %194 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%179, %192 : tensor<96x32xf32>, tensor<96x32xf32>) outs(%193 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/add"), %in_44: f32 loc("jit(decoder)/mul"), %out: f32 loc("jit(decoder)/mul")):
      %380 = arith.mulf %in, %in_44 : f32 loc(#loc27)
      linalg.yield %380 : f32 loc(#loc27)
    } -> tensor<96x32xf32> loc(#loc27)
    %195 = tensor.empty() : tensor<96x32xf32> loc(#loc27)
    %196 = linalg.generic {indexing_maps = [#map8, #map3], iterator_types = ["parallel", "parallel"]} ins(%arg15 : tensor<32xf32>) outs(%195 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("params['second']['norm1']['scale']"), %out: f32 loc("jit(decoder)/mul")):
      linalg.yield %in : f32 loc(#loc27)
    } -> tensor<96x32xf32> loc(#loc27)
    %197 = tensor.empty() : tensor<96x32xf32> loc(#loc27)
    %198 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%194, %196 : tensor<96x32xf32>, tensor<96x32xf32>) outs(%197 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/mul"), %in_44: f32 loc("jit(decoder)/mul"), %out: f32 loc("jit(decoder)/mul")):
      %380 = arith.mulf %in, %in_44 : f32 loc(#loc27)
      linalg.yield %380 : f32 loc(#loc27)
    } -> tensor<96x32xf32> loc(#loc27)
    %199 = tensor.empty() : tensor<96x32xf32> loc(#loc46)
    %200 = linalg.fill ins(%cst_14 : f32) outs(%199 : tensor<96x32xf32>) -> tensor<96x32xf32> loc(#loc46)
    %201 = linalg.matmul ins(%198, %arg18 : tensor<96x32xf32>, tensor<32x32xf32>) outs(%200 : tensor<96x32xf32>) -> tensor<96x32xf32> loc(#loc46)
    %expanded_26 = tensor.expand_shape %201 [[0], [1, 2]] output_shape [96, 4, 8] : tensor<96x32xf32> into tensor<96x4x8xf32> loc(#loc48)
    %202 = tensor.empty() : tensor<96x16xf32> loc(#loc46)
    %203 = linalg.fill ins(%cst_14 : f32) outs(%202 : tensor<96x16xf32>) -> tensor<96x16xf32> loc(#loc46)
    %204 = linalg.matmul ins(%198, %arg14 : tensor<96x32xf32>, tensor<32x16xf32>) outs(%203 : tensor<96x16xf32>) -> tensor<96x16xf32> loc(#loc46)
    %expanded_27 = tensor.expand_shape %204 [[0], [1, 2]] output_shape [96, 2, 8] : tensor<96x16xf32> into tensor<96x2x8xf32> loc(#loc48)
    %205 = tensor.empty() : tensor<96x16xf32> loc(#loc46)
    %206 = linalg.fill ins(%cst_14 : f32) outs(%205 : tensor<96x16xf32>) -> tensor<96x16xf32> loc(#loc46)
    %207 = linalg.matmul ins(%198, %arg20 : tensor<96x32xf32>, tensor<32x16xf32>) outs(%206 : tensor<96x16xf32>) -> tensor<96x16xf32> loc(#loc46)
    %expanded_28 = tensor.expand_shape %207 [[0], [1, 2]] output_shape [96, 2, 8] : tensor<96x16xf32> into tensor<96x2x8xf32> loc(#loc48)
    %208 = tensor.empty() : tensor<96xi32> loc(#loc62)
    %209 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel"]} outs(%208 : tensor<96xi32>) {
    ^bb0(%out: i32 loc("jit(decoder)/iota")):
      %380 = linalg.index 0 : index loc(#loc62)
      %381 = arith.index_cast %380 : index to i32 loc(#loc62)
      linalg.yield %381 : i32 loc(#loc62)
    } -> tensor<96xi32> loc(#loc62)
    %210 = tensor.empty() : tensor<96xf32> loc(#loc63)
    %211 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%209 : tensor<96xi32>) outs(%210 : tensor<96xf32>) {
    ^bb0(%in: i32 loc("jit(decoder)/iota"), %out: f32 loc("jit(decoder)/convert_element_type")):
      %380 = arith.sitofp %in : i32 to f32 loc(#loc63)
      linalg.yield %380 : f32 loc(#loc63)
    } -> tensor<96xf32> loc(#loc63)
    %expanded_29 = tensor.expand_shape %211 [[0, 1]] output_shape [96, 1] : tensor<96xf32> into tensor<96x1xf32> loc(#loc33)
    %212 = tensor.empty() : tensor<4xi32> loc(#loc62)
    %213 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel"]} outs(%212 : tensor<4xi32>) {
    ^bb0(%out: i32 loc("jit(decoder)/iota")):
      %380 = linalg.index 0 : index loc(#loc62)
      %381 = arith.index_cast %380 : index to i32 loc(#loc62)
      linalg.yield %381 : i32 loc(#loc62)
    } -> tensor<4xi32> loc(#loc62)
    %214 = tensor.empty() : tensor<4xi32> loc(#loc27)
    %215 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%213 : tensor<4xi32>) outs(%214 : tensor<4xi32>) {
    ^bb0(%in: i32 loc("jit(decoder)/iota"), %out: i32 loc("jit(decoder)/mul")):
      %380 = arith.muli %in, %c2_i32 : i32 loc(#loc27)
      linalg.yield %380 : i32 loc(#loc27)
    } -> tensor<4xi32> loc(#loc27)
    %216 = tensor.empty() : tensor<4xi32> loc(#loc64)
    %217 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%215 : tensor<4xi32>) outs(%216 : tensor<4xi32>) {
    ^bb0(%in: i32 loc("jit(decoder)/mul"), %out: i32 loc("jit(decoder)/neg")):
      %380 = arith.subi %c0_i32, %in : i32 loc(#loc64)
      linalg.yield %380 : i32 loc(#loc64)
    } -> tensor<4xi32> loc(#loc64)
    %218 = tensor.empty() : tensor<4xf32> loc(#loc63)
    %219 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%217 : tensor<4xi32>) outs(%218 : tensor<4xf32>) {
    ^bb0(%in: i32 loc("jit(decoder)/neg"), %out: f32 loc("jit(decoder)/convert_element_type")):
      %380 = arith.sitofp %in : i32 to f32 loc(#loc63)
      linalg.yield %380 : f32 loc(#loc63)
    } -> tensor<4xf32> loc(#loc63)
    %220 = tensor.empty() : tensor<4xf32> loc(#loc36)
    %221 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%219 : tensor<4xf32>) outs(%220 : tensor<4xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/convert_element_type"), %out: f32 loc("jit(decoder)/div")):
      %380 = arith.divf %in, %cst_10 : f32 loc(#loc36)
      linalg.yield %380 : f32 loc(#loc36)
    } -> tensor<4xf32> loc(#loc36)
    %222 = tensor.empty() : tensor<4xf32> loc(#loc28)
    %223 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%221 : tensor<4xf32>) outs(%222 : tensor<4xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/div"), %out: f32 loc("jit(decoder)/pow")):
      %380 = math.powf %cst_3, %in : f32 loc(#loc28)
      linalg.yield %380 : f32 loc(#loc28)
    } -> tensor<4xf32> loc(#loc28)
    %224 = tensor.empty() : tensor<96x4xf32> loc(#loc27)
    %225 = linalg.generic {indexing_maps = [#map5, #map3], iterator_types = ["parallel", "parallel"]} ins(%expanded_29 : tensor<96x1xf32>) outs(%224 : tensor<96x4xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/broadcast_in_dim"), %out: f32 loc("jit(decoder)/mul")):
      linalg.yield %in : f32 loc(#loc27)
    } -> tensor<96x4xf32> loc(#loc27)
    %226 = tensor.empty() : tensor<96x4xf32> loc(#loc27)
    %227 = linalg.generic {indexing_maps = [#map8, #map3], iterator_types = ["parallel", "parallel"]} ins(%223 : tensor<4xf32>) outs(%226 : tensor<96x4xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/pow"), %out: f32 loc("jit(decoder)/mul")):
      linalg.yield %in : f32 loc(#loc27)
    } -> tensor<96x4xf32> loc(#loc27)
    %228 = tensor.empty() : tensor<96x4xf32> loc(#loc27)
    %229 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%225, %227 : tensor<96x4xf32>, tensor<96x4xf32>) outs(%228 : tensor<96x4xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/mul"), %in_44: f32 loc("jit(decoder)/mul"), %out: f32 loc("jit(decoder)/mul")):
      %380 = arith.mulf %in, %in_44 : f32 loc(#loc27)
      linalg.yield %380 : f32 loc(#loc27)
    } -> tensor<96x4xf32> loc(#loc27)
    %230 = tensor.empty() : tensor<96x4xf32> loc(#loc65)
    %231 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%229 : tensor<96x4xf32>) outs(%230 : tensor<96x4xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/mul"), %out: f32 loc("jit(decoder)/cos")):
      %380 = math.cos %in : f32 loc(#loc65)
      linalg.yield %380 : f32 loc(#loc65)
    } -> tensor<96x4xf32> loc(#loc65)
    %232 = tensor.empty() : tensor<96x4xf32> loc(#loc66)
    %233 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%229 : tensor<96x4xf32>) outs(%232 : tensor<96x4xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/mul"), %out: f32 loc("jit(decoder)/sin")):
      %380 = math.sin %in : f32 loc(#loc66)
      linalg.yield %380 : f32 loc(#loc66)
    } -> tensor<96x4xf32> loc(#loc66)
    %extracted_slice_30 = tensor.extract_slice %expanded_26[0, 0, 0] [96, 4, 4] [1, 1, 1] : tensor<96x4x8xf32> to tensor<96x4x4xf32> loc(#loc47)
    %extracted_slice_31 = tensor.extract_slice %expanded_26[0, 0, 4] [96, 4, 4] [1, 1, 1] : tensor<96x4x8xf32> to tensor<96x4x4xf32> loc(#loc47)
    %234 = tensor.empty() : tensor<96x4x4xf32> loc(#loc27)
    %235 = linalg.generic {indexing_maps = [#map15, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%231 : tensor<96x4xf32>) outs(%234 : tensor<96x4x4xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/cos"), %out: f32 loc("jit(decoder)/mul")):
      linalg.yield %in : f32 loc(#loc27)
    } -> tensor<96x4x4xf32> loc(#loc27)
    %236 = tensor.empty() : tensor<96x4x4xf32> loc(#loc27)
    %237 = linalg.generic {indexing_maps = [#map2, #map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%extracted_slice_30, %235 : tensor<96x4x4xf32>, tensor<96x4x4xf32>) outs(%236 : tensor<96x4x4xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/split"), %in_44: f32 loc("jit(decoder)/mul"), %out: f32 loc("jit(decoder)/mul")):
      %380 = arith.mulf %in, %in_44 : f32 loc(#loc27)
      linalg.yield %380 : f32 loc(#loc27)
    } -> tensor<96x4x4xf32> loc(#loc27)
    %238 = tensor.empty() : tensor<96x4x4xf32> loc(#loc27)
    %239 = linalg.generic {indexing_maps = [#map15, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%233 : tensor<96x4xf32>) outs(%238 : tensor<96x4x4xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/sin"), %out: f32 loc("jit(decoder)/mul")):
      linalg.yield %in : f32 loc(#loc27)
    } -> tensor<96x4x4xf32> loc(#loc27)
    %240 = tensor.empty() : tensor<96x4x4xf32> loc(#loc27)
    %241 = linalg.generic {indexing_maps = [#map2, #map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%extracted_slice_31, %239 : tensor<96x4x4xf32>, tensor<96x4x4xf32>) outs(%240 : tensor<96x4x4xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/split"), %in_44: f32 loc("jit(decoder)/mul"), %out: f32 loc("jit(decoder)/mul")):
      %380 = arith.mulf %in, %in_44 : f32 loc(#loc27)
      linalg.yield %380 : f32 loc(#loc27)
    } -> tensor<96x4x4xf32> loc(#loc27)
    %242 = tensor.empty() : tensor<96x4x4xf32> loc(#loc37)
    %243 = linalg.generic {indexing_maps = [#map2, #map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%237, %241 : tensor<96x4x4xf32>, tensor<96x4x4xf32>) outs(%242 : tensor<96x4x4xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/mul"), %in_44: f32 loc("jit(decoder)/mul"), %out: f32 loc("jit(decoder)/sub")):
      %380 = arith.subf %in, %in_44 : f32 loc(#loc37)
      linalg.yield %380 : f32 loc(#loc37)
    } -> tensor<96x4x4xf32> loc(#loc37)
    %244 = tensor.empty() : tensor<96x4x4xf32> loc(#loc27)
    %245 = linalg.generic {indexing_maps = [#map2, #map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%extracted_slice_31, %235 : tensor<96x4x4xf32>, tensor<96x4x4xf32>) outs(%244 : tensor<96x4x4xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/split"), %in_44: f32 loc("jit(decoder)/mul"), %out: f32 loc("jit(decoder)/mul")):
      %380 = arith.mulf %in, %in_44 : f32 loc(#loc27)
      linalg.yield %380 : f32 loc(#loc27)
    } -> tensor<96x4x4xf32> loc(#loc27)
    %246 = tensor.empty() : tensor<96x4x4xf32> loc(#loc27)
    %247 = linalg.generic {indexing_maps = [#map2, #map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%extracted_slice_30, %239 : tensor<96x4x4xf32>, tensor<96x4x4xf32>) outs(%246 : tensor<96x4x4xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/split"), %in_44: f32 loc("jit(decoder)/mul"), %out: f32 loc("jit(decoder)/mul")):
      %380 = arith.mulf %in, %in_44 : f32 loc(#loc27)
      linalg.yield %380 : f32 loc(#loc27)
    } -> tensor<96x4x4xf32> loc(#loc27)
    %248 = tensor.empty() : tensor<96x4x4xf32> loc(#loc31)
    %249 = linalg.generic {indexing_maps = [#map2, #map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%245, %247 : tensor<96x4x4xf32>, tensor<96x4x4xf32>) outs(%248 : tensor<96x4x4xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/mul"), %in_44: f32 loc("jit(decoder)/mul"), %out: f32 loc("jit(decoder)/add")):
      %380 = arith.addf %in, %in_44 : f32 loc(#loc31)
      linalg.yield %380 : f32 loc(#loc31)
    } -> tensor<96x4x4xf32> loc(#loc31)
    %250 = tensor.empty() : tensor<96x4x8xf32> loc(#loc67)
    %inserted_slice = tensor.insert_slice %243 into %250[0, 0, 0] [96, 4, 4] [1, 1, 1] : tensor<96x4x4xf32> into tensor<96x4x8xf32> loc(#loc67)
    %inserted_slice_32 = tensor.insert_slice %249 into %inserted_slice[0, 0, 4] [96, 4, 4] [1, 1, 1] : tensor<96x4x4xf32> into tensor<96x4x8xf32> loc(#loc67)
    %expanded_33 = tensor.expand_shape %inserted_slice_32 [[0], [1, 2], [3]] output_shape [96, 2, 2, 8] : tensor<96x4x8xf32> into tensor<96x2x2x8xf32> loc(#loc48)
    %extracted_slice_34 = tensor.extract_slice %expanded_27[0, 0, 0] [96, 2, 4] [1, 1, 1] : tensor<96x2x8xf32> to tensor<96x2x4xf32> loc(#loc47)
    %extracted_slice_35 = tensor.extract_slice %expanded_27[0, 0, 4] [96, 2, 4] [1, 1, 1] : tensor<96x2x8xf32> to tensor<96x2x4xf32> loc(#loc47)
    %251 = tensor.empty() : tensor<96x2x4xf32> loc(#loc27)
    %252 = linalg.generic {indexing_maps = [#map15, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%231 : tensor<96x4xf32>) outs(%251 : tensor<96x2x4xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/cos"), %out: f32 loc("jit(decoder)/mul")):
      linalg.yield %in : f32 loc(#loc27)
    } -> tensor<96x2x4xf32> loc(#loc27)
    %253 = tensor.empty() : tensor<96x2x4xf32> loc(#loc27)
    %254 = linalg.generic {indexing_maps = [#map2, #map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%extracted_slice_34, %252 : tensor<96x2x4xf32>, tensor<96x2x4xf32>) outs(%253 : tensor<96x2x4xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/split"), %in_44: f32 loc("jit(decoder)/mul"), %out: f32 loc("jit(decoder)/mul")):
      %380 = arith.mulf %in, %in_44 : f32 loc(#loc27)
      linalg.yield %380 : f32 loc(#loc27)
    } -> tensor<96x2x4xf32> loc(#loc27)
    %255 = tensor.empty() : tensor<96x2x4xf32> loc(#loc27)
    %256 = linalg.generic {indexing_maps = [#map15, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%233 : tensor<96x4xf32>) outs(%255 : tensor<96x2x4xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/sin"), %out: f32 loc("jit(decoder)/mul")):
      linalg.yield %in : f32 loc(#loc27)
    } -> tensor<96x2x4xf32> loc(#loc27)
    %257 = tensor.empty() : tensor<96x2x4xf32> loc(#loc27)
    %258 = linalg.generic {indexing_maps = [#map2, #map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%extracted_slice_35, %256 : tensor<96x2x4xf32>, tensor<96x2x4xf32>) outs(%257 : tensor<96x2x4xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/split"), %in_44: f32 loc("jit(decoder)/mul"), %out: f32 loc("jit(decoder)/mul")):
      %380 = arith.mulf %in, %in_44 : f32 loc(#loc27)
      linalg.yield %380 : f32 loc(#loc27)
    } -> tensor<96x2x4xf32> loc(#loc27)
    %259 = tensor.empty() : tensor<96x2x4xf32> loc(#loc37)
    %260 = linalg.generic {indexing_maps = [#map2, #map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%254, %258 : tensor<96x2x4xf32>, tensor<96x2x4xf32>) outs(%259 : tensor<96x2x4xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/mul"), %in_44: f32 loc("jit(decoder)/mul"), %out: f32 loc("jit(decoder)/sub")):
      %380 = arith.subf %in, %in_44 : f32 loc(#loc37)
      linalg.yield %380 : f32 loc(#loc37)
    } -> tensor<96x2x4xf32> loc(#loc37)
    %261 = tensor.empty() : tensor<96x2x4xf32> loc(#loc27)
    %262 = linalg.generic {indexing_maps = [#map2, #map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%extracted_slice_35, %252 : tensor<96x2x4xf32>, tensor<96x2x4xf32>) outs(%261 : tensor<96x2x4xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/split"), %in_44: f32 loc("jit(decoder)/mul"), %out: f32 loc("jit(decoder)/mul")):
      %380 = arith.mulf %in, %in_44 : f32 loc(#loc27)
      linalg.yield %380 : f32 loc(#loc27)
    } -> tensor<96x2x4xf32> loc(#loc27)
    %263 = tensor.empty() : tensor<96x2x4xf32> loc(#loc27)
    %264 = linalg.generic {indexing_maps = [#map2, #map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%extracted_slice_34, %256 : tensor<96x2x4xf32>, tensor<96x2x4xf32>) outs(%263 : tensor<96x2x4xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/split"), %in_44: f32 loc("jit(decoder)/mul"), %out: f32 loc("jit(decoder)/mul")):
      %380 = arith.mulf %in, %in_44 : f32 loc(#loc27)
      linalg.yield %380 : f32 loc(#loc27)
    } -> tensor<96x2x4xf32> loc(#loc27)
    %265 = tensor.empty() : tensor<96x2x4xf32> loc(#loc31)
    %266 = linalg.generic {indexing_maps = [#map2, #map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%262, %264 : tensor<96x2x4xf32>, tensor<96x2x4xf32>) outs(%265 : tensor<96x2x4xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/mul"), %in_44: f32 loc("jit(decoder)/mul"), %out: f32 loc("jit(decoder)/add")):
      %380 = arith.addf %in, %in_44 : f32 loc(#loc31)
      linalg.yield %380 : f32 loc(#loc31)
    } -> tensor<96x2x4xf32> loc(#loc31)
    %267 = tensor.empty() : tensor<96x2x8xf32> loc(#loc67)
    %inserted_slice_36 = tensor.insert_slice %260 into %267[0, 0, 0] [96, 2, 4] [1, 1, 1] : tensor<96x2x4xf32> into tensor<96x2x8xf32> loc(#loc67)
    %inserted_slice_37 = tensor.insert_slice %266 into %inserted_slice_36[0, 0, 4] [96, 2, 4] [1, 1, 1] : tensor<96x2x4xf32> into tensor<96x2x8xf32> loc(#loc67)
    %268 = tensor.empty() : tensor<2x96x2x8xf32> loc(#loc68)
    %269 = linalg.generic {indexing_maps = [#map16, #map17], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_33 : tensor<96x2x2x8xf32>) outs(%268 : tensor<2x96x2x8xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/reshape"), %out: f32 loc("jit(decoder)/skd,tkgd->kgst/dot_general")):
      linalg.yield %in : f32 loc(#loc68)
    } -> tensor<2x96x2x8xf32> loc(#loc68)
    %270 = tensor.empty() : tensor<2x8x96xf32> loc(#loc68)
    %271 = linalg.generic {indexing_maps = [#map10, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%inserted_slice_37 : tensor<96x2x8xf32>) outs(%270 : tensor<2x8x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/concatenate"), %out: f32 loc("jit(decoder)/skd,tkgd->kgst/dot_general")):
      linalg.yield %in : f32 loc(#loc68)
    } -> tensor<2x8x96xf32> loc(#loc68)
    %collapsed_38 = tensor.collapse_shape %269 [[0], [1, 2], [3]] : tensor<2x96x2x8xf32> into tensor<2x192x8xf32> loc(#loc68)
    %272 = tensor.empty() : tensor<2x192x96xf32> loc(#loc68)
    %273 = linalg.fill ins(%cst_14 : f32) outs(%272 : tensor<2x192x96xf32>) -> tensor<2x192x96xf32> loc(#loc68)
    %274 = linalg.batch_matmul ins(%collapsed_38, %271 : tensor<2x192x8xf32>, tensor<2x8x96xf32>) outs(%273 : tensor<2x192x96xf32>) -> tensor<2x192x96xf32> loc(#loc68)
    %expanded_39 = tensor.expand_shape %274 [[0], [1, 2], [3]] output_shape [2, 96, 2, 96] : tensor<2x192x96xf32> into tensor<2x96x2x96xf32> loc(#loc68)
    %275 = tensor.empty() : tensor<2x2x96x96xf32> loc(#loc69)
    %276 = linalg.generic {indexing_maps = [#map18, #map17], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_39 : tensor<2x96x2x96xf32>) outs(%275 : tensor<2x2x96x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/skd,tkgd->kgst/dot_general"), %out: f32 loc("jit(decoder)/skd,tkgd->kgst/transpose")):
      linalg.yield %in : f32 loc(#loc69)
    } -> tensor<2x2x96x96xf32> loc(#loc69)
    %277 = tensor.empty() : tensor<2x2x96x96xf32> loc(#loc27)
    %278 = linalg.generic {indexing_maps = [#map17, #map17], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%276 : tensor<2x2x96x96xf32>) outs(%277 : tensor<2x2x96x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/skd,tkgd->kgst/transpose"), %out: f32 loc("jit(decoder)/mul")):
      %380 = arith.mulf %in, %cst_2 : f32 loc(#loc27)
      linalg.yield %380 : f32 loc(#loc27)
    } -> tensor<2x2x96x96xf32> loc(#loc27)
    %279 = tensor.empty() : tensor<2x2x96x96xf32> loc(#loc36)
    %280 = linalg.generic {indexing_maps = [#map17, #map17], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%278 : tensor<2x2x96x96xf32>) outs(%279 : tensor<2x2x96x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/mul"), %out: f32 loc("jit(decoder)/div")):
      %380 = arith.divf %in, %cst_1 : f32 loc(#loc36)
      linalg.yield %380 : f32 loc(#loc36)
    } -> tensor<2x2x96x96xf32> loc(#loc36)
    %281 = tensor.empty() : tensor<2x2x96x96xf32> loc(#loc61)
    %282 = linalg.generic {indexing_maps = [#map17, #map17], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%280 : tensor<2x2x96x96xf32>) outs(%281 : tensor<2x2x96x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/div"), %out: f32 loc("jit(decoder)/tanh")):
      %380 = math.tanh %in : f32 loc(#loc61)
      linalg.yield %380 : f32 loc(#loc61)
    } -> tensor<2x2x96x96xf32> loc(#loc61)
    %283 = tensor.empty() : tensor<2x2x96x96xf32> loc(#loc27)
    %284 = linalg.generic {indexing_maps = [#map17, #map17], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%282 : tensor<2x2x96x96xf32>) outs(%283 : tensor<2x2x96x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/tanh"), %out: f32 loc("jit(decoder)/mul")):
      %380 = arith.mulf %in, %cst_1 : f32 loc(#loc27)
      linalg.yield %380 : f32 loc(#loc27)
    } -> tensor<2x2x96x96xf32> loc(#loc27)
    %285 = tensor.empty() : tensor<96x96xi32> loc(#loc37)
    %286 = linalg.generic {indexing_maps = [#map8, #map3], iterator_types = ["parallel", "parallel"]} ins(%209 : tensor<96xi32>) outs(%285 : tensor<96x96xi32>) {
    ^bb0(%in: i32 loc("jit(decoder)/iota"), %out: i32 loc("jit(decoder)/sub")):
      linalg.yield %in : i32 loc(#loc37)
    } -> tensor<96x96xi32> loc(#loc37)
    %287 = tensor.empty() : tensor<96x96xi32> loc(#loc37)
    %288 = linalg.generic {indexing_maps = [#map4, #map3], iterator_types = ["parallel", "parallel"]} ins(%209 : tensor<96xi32>) outs(%287 : tensor<96x96xi32>) {
    ^bb0(%in: i32 loc("jit(decoder)/iota"), %out: i32 loc("jit(decoder)/sub")):
      linalg.yield %in : i32 loc(#loc37)
    } -> tensor<96x96xi32> loc(#loc37)
    %289 = tensor.empty() : tensor<96x96xi32> loc(#loc37)
    %290 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%286, %288 : tensor<96x96xi32>, tensor<96x96xi32>) outs(%289 : tensor<96x96xi32>) {
    ^bb0(%in: i32 loc("jit(decoder)/sub"), %in_44: i32 loc("jit(decoder)/sub"), %out: i32 loc("jit(decoder)/sub")):
      %380 = arith.subi %in, %in_44 : i32 loc(#loc37)
      linalg.yield %380 : i32 loc(#loc37)
    } -> tensor<96x96xi32> loc(#loc37)
    %291 = tensor.empty() : tensor<96x96xi1> loc(#loc70)
    %292 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%290 : tensor<96x96xi32>) outs(%291 : tensor<96x96xi1>) {
    ^bb0(%in: i32 loc("jit(decoder)/sub"), %out: i1 loc("jit(decoder)/ge")):
      %380 = arith.cmpi sge, %in, %c0_i32 : i32 loc(#loc70)
      linalg.yield %380 : i1 loc(#loc70)
    } -> tensor<96x96xi1> loc(#loc70)
    %293 = tensor.empty() : tensor<96x96xi1> loc(#loc26)
    %294 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%290 : tensor<96x96xi32>) outs(%293 : tensor<96x96xi1>) {
    ^bb0(%in: i32 loc("jit(decoder)/sub"), %out: i1 loc("jit(decoder)/lt")):
      %380 = arith.cmpi slt, %in, %c20_i32 : i32 loc(#loc26)
      linalg.yield %380 : i1 loc(#loc26)
    } -> tensor<96x96xi1> loc(#loc26)
    %295 = tensor.empty() : tensor<96x96xi1> loc(#loc71)
    %296 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%292, %294 : tensor<96x96xi1>, tensor<96x96xi1>) outs(%295 : tensor<96x96xi1>) {
    ^bb0(%in: i1 loc("jit(decoder)/ge"), %in_44: i1 loc("jit(decoder)/lt"), %out: i1 loc("jit(decoder)/and")):
      %380 = arith.andi %in, %in_44 : i1 loc(#loc71)
      linalg.yield %380 : i1 loc(#loc71)
    } -> tensor<96x96xi1> loc(#loc71)
    %297 = tensor.empty() : tensor<96x96xf32> loc(#loc91)
    %298 = linalg.generic {indexing_maps = [#map7, #map3], iterator_types = ["parallel", "parallel"]} ins(%22 : tensor<f32>) outs(%297 : tensor<96x96xf32>) {
    ^bb0(%in: f32 loc(callsite(#loc39 at #loc30)), %out: f32 loc(callsite(#loc42 at #loc25))):
      linalg.yield %in : f32 loc(#loc91)
    } -> tensor<96x96xf32> loc(#loc91)
    %299 = tensor.empty() : tensor<96x96xf32> loc(#loc80)
    %300 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%296, %298 : tensor<96x96xi1>, tensor<96x96xf32>) outs(%299 : tensor<96x96xf32>) {
    ^bb0(%in: i1 loc("jit(decoder)/and"), %in_44: f32 loc(callsite(#loc42 at #loc25)), %out: f32 loc(callsite(#loc24 at #loc25))):
      %380 = arith.select %in, %in_44, %cst_0 : f32 loc(#loc80)
      linalg.yield %380 : f32 loc(#loc80)
    } -> tensor<96x96xf32> loc(#loc80)
    %301 = tensor.empty() : tensor<2x2x96x96xf32> loc(#loc31)
    %302 = linalg.generic {indexing_maps = [#map19, #map17], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%300 : tensor<96x96xf32>) outs(%301 : tensor<2x2x96x96xf32>) {
    ^bb0(%in: f32 loc(callsite(#loc24 at #loc25)), %out: f32 loc("jit(decoder)/add")):
      linalg.yield %in : f32 loc(#loc31)
    } -> tensor<2x2x96x96xf32> loc(#loc31)
    %303 = tensor.empty() : tensor<2x2x96x96xf32> loc(#loc31)
    %304 = linalg.generic {indexing_maps = [#map17, #map17, #map17], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%284, %302 : tensor<2x2x96x96xf32>, tensor<2x2x96x96xf32>) outs(%303 : tensor<2x2x96x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/mul"), %in_44: f32 loc("jit(decoder)/add"), %out: f32 loc("jit(decoder)/add")):
      %380 = arith.addf %in, %in_44 : f32 loc(#loc31)
      linalg.yield %380 : f32 loc(#loc31)
    } -> tensor<2x2x96x96xf32> loc(#loc31)
    %305 = tensor.empty() : tensor<2x2x96xf32> loc(#loc53)
    %306 = linalg.fill ins(%cst_9 : f32) outs(%305 : tensor<2x2x96xf32>) -> tensor<2x2x96xf32> loc(#loc53)
    %307 = linalg.generic {indexing_maps = [#map20, #map21], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%304 : tensor<2x2x96x96xf32>) outs(%306 : tensor<2x2x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/reduce_max"), %out: f32 loc("jit(decoder)/reduce_max")):
      %380 = arith.maximumf %out, %in : f32 loc(#loc53)
      linalg.yield %380 : f32 loc(#loc53)
    } -> tensor<2x2x96xf32> loc(#loc53)
    %308 = tensor.empty() : tensor<2x2x96x96xf32> loc(#loc37)
    %309 = linalg.generic {indexing_maps = [#map22, #map17], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%307 : tensor<2x2x96xf32>) outs(%308 : tensor<2x2x96x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/max"), %out: f32 loc("jit(decoder)/sub")):
      linalg.yield %in : f32 loc(#loc37)
    } -> tensor<2x2x96x96xf32> loc(#loc37)
    %310 = tensor.empty() : tensor<2x2x96x96xf32> loc(#loc37)
    %311 = linalg.generic {indexing_maps = [#map17, #map17, #map17], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%304, %309 : tensor<2x2x96x96xf32>, tensor<2x2x96x96xf32>) outs(%310 : tensor<2x2x96x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/add"), %in_44: f32 loc("jit(decoder)/sub"), %out: f32 loc("jit(decoder)/sub")):
      %380 = arith.subf %in, %in_44 : f32 loc(#loc37)
      linalg.yield %380 : f32 loc(#loc37)
    } -> tensor<2x2x96x96xf32> loc(#loc37)
    %312 = tensor.empty() : tensor<2x2x96x96xf32> loc(#loc55)
    %313 = linalg.generic {indexing_maps = [#map17, #map17], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%311 : tensor<2x2x96x96xf32>) outs(%312 : tensor<2x2x96x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/sub"), %out: f32 loc("jit(decoder)/exp")):
      %380 = math.exp %in : f32 loc(#loc55)
      linalg.yield %380 : f32 loc(#loc55)
    } -> tensor<2x2x96x96xf32> loc(#loc55)
    %314 = tensor.empty() : tensor<2x2x96xf32> loc(#loc35)
    %315 = linalg.fill ins(%cst_14 : f32) outs(%314 : tensor<2x2x96xf32>) -> tensor<2x2x96xf32> loc(#loc35)
    %316 = linalg.generic {indexing_maps = [#map20, #map21], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%313 : tensor<2x2x96x96xf32>) outs(%315 : tensor<2x2x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/reduce_sum"), %out: f32 loc("jit(decoder)/reduce_sum")):
      %380 = arith.addf %out, %in : f32 loc(#loc35)
      linalg.yield %380 : f32 loc(#loc35)
    } -> tensor<2x2x96xf32> loc(#loc35)
    %317 = tensor.empty() : tensor<2x2x96x96xf32> loc(#loc36)
    %318 = linalg.generic {indexing_maps = [#map22, #map17], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%316 : tensor<2x2x96xf32>) outs(%317 : tensor<2x2x96x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/reduce_sum"), %out: f32 loc("jit(decoder)/div")):
      linalg.yield %in : f32 loc(#loc36)
    } -> tensor<2x2x96x96xf32> loc(#loc36)
    %319 = tensor.empty() : tensor<2x2x96x96xf32> loc(#loc36)
    %320 = linalg.generic {indexing_maps = [#map17, #map17, #map17], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%313, %318 : tensor<2x2x96x96xf32>, tensor<2x2x96x96xf32>) outs(%319 : tensor<2x2x96x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/exp"), %in_44: f32 loc("jit(decoder)/div"), %out: f32 loc("jit(decoder)/div")):
      %380 = arith.divf %in, %in_44 : f32 loc(#loc36)
      linalg.yield %380 : f32 loc(#loc36)
    } -> tensor<2x2x96x96xf32> loc(#loc36)
    %321 = tensor.empty() : tensor<2x8x96xf32> loc(#loc72)
    %322 = linalg.generic {indexing_maps = [#map10, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_28 : tensor<96x2x8xf32>) outs(%321 : tensor<2x8x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/reshape"), %out: f32 loc("jit(decoder)/kgst,skd->tkgd/dot_general")):
      linalg.yield %in : f32 loc(#loc72)
    } -> tensor<2x8x96xf32> loc(#loc72)
    %323 = tensor.empty() : tensor<2x96x2x96xf32> loc(#loc72)
    %324 = linalg.generic {indexing_maps = [#map23, #map17], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%320 : tensor<2x2x96x96xf32>) outs(%323 : tensor<2x96x2x96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/div"), %out: f32 loc("jit(decoder)/kgst,skd->tkgd/dot_general")):
      linalg.yield %in : f32 loc(#loc72)
    } -> tensor<2x96x2x96xf32> loc(#loc72)
    %collapsed_40 = tensor.collapse_shape %324 [[0], [1], [2, 3]] : tensor<2x96x2x96xf32> into tensor<2x96x192xf32> loc(#loc72)
    %325 = tensor.empty() : tensor<2x8x192xf32> loc(#loc72)
    %326 = linalg.fill ins(%cst_14 : f32) outs(%325 : tensor<2x8x192xf32>) -> tensor<2x8x192xf32> loc(#loc72)
    %327 = linalg.batch_matmul ins(%322, %collapsed_40 : tensor<2x8x96xf32>, tensor<2x96x192xf32>) outs(%326 : tensor<2x8x192xf32>) -> tensor<2x8x192xf32> loc(#loc72)
    %expanded_41 = tensor.expand_shape %327 [[0], [1], [2, 3]] output_shape [2, 8, 2, 96] : tensor<2x8x192xf32> into tensor<2x8x2x96xf32> loc(#loc72)
    %328 = tensor.empty() : tensor<96x2x2x8xf32> loc(#loc73)
    %329 = linalg.generic {indexing_maps = [#map24, #map17], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_41 : tensor<2x8x2x96xf32>) outs(%328 : tensor<96x2x2x8xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/kgst,skd->tkgd/dot_general"), %out: f32 loc("jit(decoder)/kgst,skd->tkgd/transpose")):
      linalg.yield %in : f32 loc(#loc73)
    } -> tensor<96x2x2x8xf32> loc(#loc73)
    %collapsed_42 = tensor.collapse_shape %329 [[0], [1, 2, 3]] : tensor<96x2x2x8xf32> into tensor<96x32xf32> loc(#loc48)
    %330 = tensor.empty() : tensor<96x32xf32> loc(#loc46)
    %331 = linalg.fill ins(%cst_14 : f32) outs(%330 : tensor<96x32xf32>) -> tensor<96x32xf32> loc(#loc46)
    %332 = linalg.matmul ins(%collapsed_42, %arg17 : tensor<96x32xf32>, tensor<32x32xf32>) outs(%331 : tensor<96x32xf32>) -> tensor<96x32xf32> loc(#loc46)
    %333 = tensor.empty() : tensor<96x32xf32> loc(#loc31)
    %334 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%179, %332 : tensor<96x32xf32>, tensor<96x32xf32>) outs(%333 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/add"), %in_44: f32 loc("jit(decoder)/dot_general"), %out: f32 loc("jit(decoder)/add")):
      %380 = arith.addf %in, %in_44 : f32 loc(#loc31)
      linalg.yield %380 : f32 loc(#loc31)
    } -> tensor<96x32xf32> loc(#loc31)
    %335 = tensor.empty() : tensor<96x32xf32> loc(#loc27)
    %336 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%334 : tensor<96x32xf32>) outs(%335 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/add"), %out: f32 loc("jit(decoder)/mul")):
      %380 = arith.mulf %in, %in : f32 loc(#loc27)
      linalg.yield %380 : f32 loc(#loc27)
    } -> tensor<96x32xf32> loc(#loc27)
    %337 = tensor.empty() : tensor<96xf32> loc(#loc35)
    %338 = linalg.fill ins(%cst_14 : f32) outs(%337 : tensor<96xf32>) -> tensor<96xf32> loc(#loc35)
    %339 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["parallel", "reduction"]} ins(%336 : tensor<96x32xf32>) outs(%338 : tensor<96xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/reduce_sum"), %out: f32 loc("jit(decoder)/reduce_sum")):
      %380 = arith.addf %out, %in : f32 loc(#loc35)
      linalg.yield %380 : f32 loc(#loc35)
    } -> tensor<96xf32> loc(#loc35)
    %expanded_43 = tensor.expand_shape %339 [[0, 1]] output_shape [96, 1] : tensor<96xf32> into tensor<96x1xf32> loc(#loc33)
    %340 = tensor.empty() : tensor<96x1xf32> loc(#loc36)
    %341 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%expanded_43 : tensor<96x1xf32>) outs(%340 : tensor<96x1xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/broadcast_in_dim"), %out: f32 loc("jit(decoder)/div")):
      %380 = arith.divf %in, %cst_13 : f32 loc(#loc36)
      linalg.yield %380 : f32 loc(#loc36)
    } -> tensor<96x1xf32> loc(#loc36)
    %342 = tensor.empty() : tensor<96x1xf32> loc(#loc31)
    %343 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%341 : tensor<96x1xf32>) outs(%342 : tensor<96x1xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/div"), %out: f32 loc("jit(decoder)/add")):
      %380 = arith.addf %in, %cst_4 : f32 loc(#loc31)
      linalg.yield %380 : f32 loc(#loc31)
    } -> tensor<96x1xf32> loc(#loc31)
    %344 = tensor.empty() : tensor<96x1xf32> loc(#loc59)
    %345 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%343 : tensor<96x1xf32>) outs(%344 : tensor<96x1xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/add"), %out: f32 loc("jit(decoder)/rsqrt")):
      %380 = math.rsqrt %in : f32 loc(#loc59)
      linalg.yield %380 : f32 loc(#loc59)
    } -> tensor<96x1xf32> loc(#loc59)
    %346 = tensor.empty() : tensor<96x32xf32> loc(#loc27)
    %347 = linalg.generic {indexing_maps = [#map5, #map3], iterator_types = ["parallel", "parallel"]} ins(%345 : tensor<96x1xf32>) outs(%346 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/rsqrt"), %out: f32 loc("jit(decoder)/mul")):
      linalg.yield %in : f32 loc(#loc27)
    } -> tensor<96x32xf32> loc(#loc27)
    %348 = tensor.empty() : tensor<96x32xf32> loc(#loc27)
    %349 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%334, %347 : tensor<96x32xf32>, tensor<96x32xf32>) outs(%348 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/add"), %in_44: f32 loc("jit(decoder)/mul"), %out: f32 loc("jit(decoder)/mul")):
      %380 = arith.mulf %in, %in_44 : f32 loc(#loc27)
      linalg.yield %380 : f32 loc(#loc27)
    } -> tensor<96x32xf32> loc(#loc27)
    %350 = tensor.empty() : tensor<96x32xf32> loc(#loc27)
    %351 = linalg.generic {indexing_maps = [#map8, #map3], iterator_types = ["parallel", "parallel"]} ins(%arg16 : tensor<32xf32>) outs(%350 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("params['second']['norm2']['scale']"), %out: f32 loc("jit(decoder)/mul")):
      linalg.yield %in : f32 loc(#loc27)
    } -> tensor<96x32xf32> loc(#loc27)
    %352 = tensor.empty() : tensor<96x32xf32> loc(#loc27)
    %353 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%349, %351 : tensor<96x32xf32>, tensor<96x32xf32>) outs(%352 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/mul"), %in_44: f32 loc("jit(decoder)/mul"), %out: f32 loc("jit(decoder)/mul")):
      %380 = arith.mulf %in, %in_44 : f32 loc(#loc27)
      linalg.yield %380 : f32 loc(#loc27)
    } -> tensor<96x32xf32> loc(#loc27)
    %354 = tensor.empty() : tensor<96x80xf32> loc(#loc46)
    %355 = linalg.fill ins(%cst_14 : f32) outs(%354 : tensor<96x80xf32>) -> tensor<96x80xf32> loc(#loc46)
    %356 = linalg.matmul ins(%353, %arg13 : tensor<96x32xf32>, tensor<32x80xf32>) outs(%355 : tensor<96x80xf32>) -> tensor<96x80xf32> loc(#loc46)
    %357 = tensor.empty() : tensor<96x80xf32> loc(#loc93)
    %358 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%356 : tensor<96x80xf32>) outs(%357 : tensor<96x80xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/dot_general"), %out: f32 loc(callsite(#loc74 at #loc75))):
      %380 = arith.negf %in : f32 loc(#loc93)
      linalg.yield %380 : f32 loc(#loc93)
    } -> tensor<96x80xf32> loc(#loc93)
    %359 = tensor.empty() : tensor<96x80xf32> loc(#loc94)
    %360 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%358 : tensor<96x80xf32>) outs(%359 : tensor<96x80xf32>) {
    ^bb0(%in: f32 loc(callsite(#loc74 at #loc75)), %out: f32 loc(callsite(#loc76 at #loc75))):
      %380 = math.exp %in : f32 loc(#loc94)
      linalg.yield %380 : f32 loc(#loc94)
    } -> tensor<96x80xf32> loc(#loc94)
    %361 = tensor.empty() : tensor<96x80xf32> loc(#loc95)
    %362 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%360 : tensor<96x80xf32>) outs(%361 : tensor<96x80xf32>) {
    ^bb0(%in: f32 loc(callsite(#loc76 at #loc75)), %out: f32 loc(callsite(#loc77 at #loc75))):
      %380 = arith.addf %in, %cst_6 : f32 loc(#loc95)
      linalg.yield %380 : f32 loc(#loc95)
    } -> tensor<96x80xf32> loc(#loc95)
    %363 = tensor.empty() : tensor<96x80xf32> loc(#loc96)
    %364 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%362 : tensor<96x80xf32>) outs(%363 : tensor<96x80xf32>) {
    ^bb0(%in: f32 loc(callsite(#loc77 at #loc75)), %out: f32 loc(callsite(#loc43 at #loc75))):
      %380 = arith.divf %cst_6, %in : f32 loc(#loc96)
      linalg.yield %380 : f32 loc(#loc96)
    } -> tensor<96x80xf32> loc(#loc96)
    %365 = tensor.empty() : tensor<96x80xf32> loc(#loc97)
    %366 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%356, %364 : tensor<96x80xf32>, tensor<96x80xf32>) outs(%365 : tensor<96x80xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/dot_general"), %in_44: f32 loc(callsite(#loc43 at #loc75)), %out: f32 loc(callsite(#loc78 at #loc75))):
      %380 = arith.mulf %in, %in_44 : f32 loc(#loc97)
      linalg.yield %380 : f32 loc(#loc97)
    } -> tensor<96x80xf32> loc(#loc97)
    %367 = tensor.empty() : tensor<96x80xf32> loc(#loc46)
    %368 = linalg.fill ins(%cst_14 : f32) outs(%367 : tensor<96x80xf32>) -> tensor<96x80xf32> loc(#loc46)
    %369 = linalg.matmul ins(%353, %arg19 : tensor<96x32xf32>, tensor<32x80xf32>) outs(%368 : tensor<96x80xf32>) -> tensor<96x80xf32> loc(#loc46)
    %370 = tensor.empty() : tensor<96x80xf32> loc(#loc27)
    %371 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%366, %369 : tensor<96x80xf32>, tensor<96x80xf32>) outs(%370 : tensor<96x80xf32>) {
    ^bb0(%in: f32 loc(callsite(#loc78 at #loc75)), %in_44: f32 loc("jit(decoder)/dot_general"), %out: f32 loc("jit(decoder)/mul")):
      %380 = arith.mulf %in, %in_44 : f32 loc(#loc27)
      linalg.yield %380 : f32 loc(#loc27)
    } -> tensor<96x80xf32> loc(#loc27)
    %372 = tensor.empty() : tensor<96x32xf32> loc(#loc46)
    %373 = linalg.fill ins(%cst_14 : f32) outs(%372 : tensor<96x32xf32>) -> tensor<96x32xf32> loc(#loc46)
    %374 = linalg.matmul ins(%371, %arg12 : tensor<96x80xf32>, tensor<80x32xf32>) outs(%373 : tensor<96x32xf32>) -> tensor<96x32xf32> loc(#loc46)
    %375 = tensor.empty() : tensor<96x32xf32> loc(#loc31)
    %376 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%334, %374 : tensor<96x32xf32>, tensor<96x32xf32>) outs(%375 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc("jit(decoder)/add"), %in_44: f32 loc("jit(decoder)/dot_general"), %out: f32 loc("jit(decoder)/add")):
      %380 = arith.addf %in, %in_44 : f32 loc(#loc31)
      linalg.yield %380 : f32 loc(#loc31)
    } -> tensor<96x32xf32> loc(#loc31)
    %377 = tensor.empty() : tensor<96x131xf32> loc(#loc46)
    %378 = linalg.fill ins(%cst_14 : f32) outs(%377 : tensor<96x131xf32>) -> tensor<96x131xf32> loc(#loc46)
    %379 = linalg.matmul ins(%376, %arg10 : tensor<96x32xf32>, tensor<32x131xf32>) outs(%378 : tensor<96x131xf32>) -> tensor<96x131xf32> loc(#loc46)
    return %379 : tensor<96x131xf32> loc(#loc79)
  } loc(#loc)
} loc(#loc)
#loc = loc(unknown)
#loc79 = loc("jit(decoder)")

