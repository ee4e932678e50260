// Written by `tools/dev export-models`, through JAX and --stablehlo-legalize-to-linalg.
#loc = loc(unknown)
#loc1 = loc("params['bias']")
#loc2 = loc("params['down']")
#loc3 = loc("params['table']")
#loc4 = loc("params['up']")
#loc5 = loc("ids")
#loc6 = loc("reduce_and")
#loc7 = loc("jit(mlp)/jit(_take)")
#loc8 = loc("jit(mlp)/jit(elu)")
#loc9 = loc("gather")
#loc10 = loc("lt")
#loc11 = loc("add")
#loc12 = loc("select_n")
#loc13 = loc("jit(_where)")
#loc14 = loc("broadcast_in_dim")
#loc15 = loc("ge")
#loc16 = loc("le")
#loc17 = loc("and")
#loc18 = loc("jit(mlp)/dot_general")
#loc19 = loc("jit(mlp)/broadcast_in_dim")
#loc20 = loc("jit(mlp)/add")
#loc21 = loc("max")
#loc22 = loc("jit(mlp)/jit(relu)")
#loc23 = loc("jit(mlp)/slice")
#loc24 = loc("gt")
#loc25 = loc("convert_element_type")
#loc26 = loc("expm1")
#loc27 = loc("mul")
#loc28 = loc("jit(mlp)/concatenate")
#loc29 = loc("jit(mlp)/transpose")
#map = affine_map<(d0) -> ()>
#map1 = affine_map<(d0) -> (d0)>
#map2 = affine_map<(d0, d1) -> (d0)>
#map3 = affine_map<(d0, d1) -> (d0, d1)>
#map4 = affine_map<(d0, d1) -> ()>
#map5 = affine_map<(d0, d1) -> (d1)>
#map6 = affine_map<(d0, d1) -> (0, d1)>
#map7 = affine_map<() -> ()>
#map8 = affine_map<(d0, d1) -> (d1, d0)>
#loc31 = loc(callsite(#loc6 at #loc7))
#loc32 = loc(callsite(#loc at #loc8))
#loc33 = loc(callsite(#loc9 at #loc7))
#loc34 = loc(callsite(#loc at #loc7))
#loc35 = loc(callsite(#loc10 at #loc7))
#loc36 = loc(callsite(#loc11 at #loc7))
#loc37 = loc(callsite(#loc13 at #loc7))
#loc38 = loc(callsite(#loc14 at #loc7))
#loc39 = loc(callsite(#loc15 at #loc7))
#loc40 = loc(callsite(#loc16 at #loc7))
#loc41 = loc(callsite(#loc17 at #loc7))
#loc42 = loc(callsite(#loc12 at #loc7))
#loc43 = loc(callsite(#loc21 at #loc22))
#loc44 = loc(callsite(#loc24 at #loc8))
#loc45 = loc(callsite(#loc13 at #loc8))
#loc46 = loc(callsite(#loc26 at #loc8))
#loc47 = loc(callsite(#loc27 at #loc8))
#loc48 = loc(callsite(#loc12 at #loc37))
#loc49 = loc(callsite(#loc25 at #loc45))
#loc50 = loc(callsite(#loc14 at #loc45))
#loc51 = loc(callsite(#loc12 at #loc45))
module @jit_mlp attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<80xf32> loc("params['bias']"), %arg1: tensor<80x32xf32> loc("params['down']"), %arg2: tensor<131x32xf32> loc("params['table']"), %arg3: tensor<32x80xf32> loc("params['up']"), %arg4: tensor<96xi32> loc("ids")) -> (tensor<96x131xf32> {jax.result_info = "result"}) {
    %c16 = arith.constant 16 : index loc(#loc)
    %cst = arith.constant 0.000000e+00 : f32 loc(#loc)
    %c130 = arith.constant 130 : index loc(#loc)
    %c0 = arith.constant 0 : index loc(#loc)
    %true = arith.constant true loc(#loc31)
    %cst_0 = arith.constant dense<1.000000e+00> : tensor<f32> loc(#loc32)
    %cst_1 = arith.constant dense<0.000000e+00> : tensor<f32> loc(#loc)
    %cst_2 = arith.constant dense<0x7FC00000> : tensor<f32> loc(#loc33)
    %cst_3 = arith.constant dense<130> : tensor<1xi32> loc(#loc33)
    %cst_4 = arith.constant dense<131> : tensor<i32> loc(#loc34)
    %cst_5 = arith.constant dense<0> : tensor<i32> loc(#loc34)
    %0 = tensor.empty() : tensor<96xi32> loc(#loc35)
    %1 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel"]} ins(%cst_5 : tensor<i32>) outs(%0 : tensor<96xi32>) {
    ^bb0(%in: i32 loc(callsite(#loc at #loc7)), %out: i32 loc(callsite(#loc10 at #loc7))):
      linalg.yield %in : i32 loc(#loc35)
    } -> tensor<96xi32> loc(#loc35)
    %2 = tensor.empty() : tensor<96xi1> loc(#loc35)
    %3 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel"]} ins(%arg4, %1 : tensor<96xi32>, tensor<96xi32>) outs(%2 : tensor<96xi1>) {
    ^bb0(%in: i32 loc("ids"), %in_7: i32 loc(callsite(#loc10 at #loc7)), %out: i1 loc(callsite(#loc10 at #loc7))):
      %82 = arith.cmpi slt, %in, %in_7 : i32 loc(#loc35)
      linalg.yield %82 : i1 loc(#loc35)
    } -> tensor<96xi1> loc(#loc35)
    %4 = tensor.empty() : tensor<96xi32> loc(#loc36)
    %5 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel"]} ins(%cst_4 : tensor<i32>) outs(%4 : tensor<96xi32>) {
    ^bb0(%in: i32 loc(callsite(#loc at #loc7)), %out: i32 loc(callsite(#loc11 at #loc7))):
      linalg.yield %in : i32 loc(#loc36)
    } -> tensor<96xi32> loc(#loc36)
    %6 = tensor.empty() : tensor<96xi32> loc(#loc36)
    %7 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel"]} ins(%arg4, %5 : tensor<96xi32>, tensor<96xi32>) outs(%6 : tensor<96xi32>) {
    ^bb0(%in: i32 loc("ids"), %in_7: i32 loc(callsite(#loc11 at #loc7)), %out: i32 loc(callsite(#loc11 at #loc7))):
      %82 = arith.addi %in, %in_7 : i32 loc(#loc36)
      linalg.yield %82 : i32 loc(#loc36)
    } -> tensor<96xi32> loc(#loc36)
    %8 = tensor.empty() : tensor<96xi32> loc(#loc48)
    %9 = linalg.generic {indexing_maps = [#map1, #map1, #map1, #map1], iterator_types = ["parallel"]} ins(%3, %7, %arg4 : tensor<96xi1>, tensor<96xi32>, tensor<96xi32>) outs(%8 : tensor<96xi32>) {
    ^bb0(%in: i1 loc(callsite(#loc10 at #loc7)), %in_7: i32 loc(callsite(#loc11 at #loc7)), %in_8: i32 loc("ids"), %out: i32 loc(callsite(#loc12 at #loc37))):
      %82 = arith.select %in, %in_7, %in_8 : i32 loc(#loc48)
      linalg.yield %82 : i32 loc(#loc48)
    } -> tensor<96xi32> loc(#loc48)
    %10 = tensor.empty() : tensor<96x1xi32> loc(#loc38)
    %11 = linalg.generic {indexing_maps = [#map2, #map3], iterator_types = ["parallel", "parallel"]} ins(%9 : tensor<96xi32>) outs(%10 : tensor<96x1xi32>) {
    ^bb0(%in: i32 loc(callsite(#loc12 at #loc37)), %out: i32 loc(callsite(#loc14 at #loc7))):
      linalg.yield %in : i32 loc(#loc38)
    } -> tensor<96x1xi32> loc(#loc38)
    %12 = tensor.empty() : tensor<96x1xi32> loc(#loc39)
    %13 = linalg.generic {indexing_maps = [#map4, #map3], iterator_types = ["parallel", "parallel"]} ins(%cst_5 : tensor<i32>) outs(%12 : tensor<96x1xi32>) {
    ^bb0(%in: i32 loc(callsite(#loc at #loc7)), %out: i32 loc(callsite(#loc15 at #loc7))):
      linalg.yield %in : i32 loc(#loc39)
    } -> tensor<96x1xi32> loc(#loc39)
    %14 = tensor.empty() : tensor<96x1xi1> loc(#loc39)
    %15 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%11, %13 : tensor<96x1xi32>, tensor<96x1xi32>) outs(%14 : tensor<96x1xi1>) {
    ^bb0(%in: i32 loc(callsite(#loc14 at #loc7)), %in_7: i32 loc(callsite(#loc15 at #loc7)), %out: i1 loc(callsite(#loc15 at #loc7))):
      %82 = arith.cmpi sge, %in, %in_7 : i32 loc(#loc39)
      linalg.yield %82 : i1 loc(#loc39)
    } -> tensor<96x1xi1> loc(#loc39)
    %16 = tensor.empty() : tensor<1x1xi32> loc(#loc38)
    %17 = linalg.generic {indexing_maps = [#map5, #map3], iterator_types = ["parallel", "parallel"]} ins(%cst_3 : tensor<1xi32>) outs(%16 : tensor<1x1xi32>) {
    ^bb0(%in: i32 loc(callsite(#loc9 at #loc7)), %out: i32 loc(callsite(#loc14 at #loc7))):
      linalg.yield %in : i32 loc(#loc38)
    } -> tensor<1x1xi32> loc(#loc38)
    %18 = tensor.empty() : tensor<96x1xi32> loc(#loc40)
    %19 = linalg.generic {indexing_maps = [#map6, #map3], iterator_types = ["parallel", "parallel"]} ins(%17 : tensor<1x1xi32>) outs(%18 : tensor<96x1xi32>) {
    ^bb0(%in: i32 loc(callsite(#loc14 at #loc7)), %out: i32 loc(callsite(#loc16 at #loc7))):
      linalg.yield %in : i32 loc(#loc40)
    } -> tensor<96x1xi32> loc(#loc40)
    %20 = tensor.empty() : tensor<96x1xi1> loc(#loc40)
    %21 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%11, %19 : tensor<96x1xi32>, tensor<96x1xi32>) outs(%20 : tensor<96x1xi1>) {
    ^bb0(%in: i32 loc(callsite(#loc14 at #loc7)), %in_7: i32 loc(callsite(#loc16 at #loc7)), %out: i1 loc(callsite(#loc16 at #loc7))):
      %82 = arith.cmpi sle, %in, %in_7 : i32 loc(#loc40)
      linalg.yield %82 : i1 loc(#loc40)
    } -> tensor<96x1xi1> loc(#loc40)
    %22 = tensor.empty() : tensor<96x1xi1> loc(#loc41)
    %23 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%15, %21 : tensor<96x1xi1>, tensor<96x1xi1>) outs(%22 : tensor<96x1xi1>) {
    ^bb0(%in: i1 loc(callsite(#loc15 at #loc7)), %in_7: i1 loc(callsite(#loc16 at #loc7)), %out: i1 loc(callsite(#loc17 at #loc7))):
      %82 = arith.andi %in, %in_7 : i1 loc(#loc41)
      linalg.yield %82 : i1 loc(#loc41)
    } -> tensor<96x1xi1> loc(#loc41)
    %24 = tensor.empty() : tensor<96xi1> loc(#loc31)
    %25 = linalg.fill ins(%true : i1) outs(%24 : tensor<96xi1>) -> tensor<96xi1> loc(#loc31)
    %26 = linalg.generic {indexing_maps = [#map3, #map2], iterator_types = ["parallel", "reduction"]} ins(%23 : tensor<96x1xi1>) outs(%25 : tensor<96xi1>) {
    ^bb0(%in: i1 loc(callsite(#loc6 at #loc7)), %out: i1 loc(callsite(#loc6 at #loc7))):
      %82 = arith.andi %out, %in : i1 loc(#loc31)
      linalg.yield %82 : i1 loc(#loc31)
    } -> tensor<96xi1> loc(#loc31)
    %27 = tensor.empty() : tensor<96x32xf32> loc(#loc33)
    %28 = linalg.generic {indexing_maps = [#map3], iterator_types = ["parallel", "parallel"]} outs(%27 : tensor<96x32xf32>) {
    ^bb0(%out: f32 loc(callsite(#loc9 at #loc7))):
      %82 = linalg.index 0 : index loc(#loc33)
      %83 = linalg.index 1 : index loc(#loc33)
      %extracted = tensor.extract %11[%82, %c0] : tensor<96x1xi32> loc(#loc33)
      %84 = arith.index_cast %extracted : i32 to index loc(#loc33)
      %85 = arith.maxsi %84, %c0 : index loc(#loc33)
      %86 = arith.minsi %85, %c130 : index loc(#loc33)
      %extracted_7 = tensor.extract %arg2[%86, %83] : tensor<131x32xf32> loc(#loc33)
      linalg.yield %extracted_7 : f32 loc(#loc33)
    } -> tensor<96x32xf32> loc(#loc33)
    %29 = tensor.empty() : tensor<96x32xi1> loc(#loc38)
    %30 = linalg.generic {indexing_maps = [#map2, #map3], iterator_types = ["parallel", "parallel"]} ins(%26 : tensor<96xi1>) outs(%29 : tensor<96x32xi1>) {
    ^bb0(%in: i1 loc(callsite(#loc6 at #loc7)), %out: i1 loc(callsite(#loc14 at #loc7))):
      linalg.yield %in : i1 loc(#loc38)
    } -> tensor<96x32xi1> loc(#loc38)
    %31 = tensor.empty() : tensor<96x32xf32> loc(#loc38)
    %32 = linalg.generic {indexing_maps = [#map4, #map3], iterator_types = ["parallel", "parallel"]} ins(%cst_2 : tensor<f32>) outs(%31 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc(callsite(#loc9 at #loc7)), %out: f32 loc(callsite(#loc14 at #loc7))):
      linalg.yield %in : f32 loc(#loc38)
    } -> tensor<96x32xf32> loc(#loc38)
    %33 = tensor.empty() : tensor<96x32xf32> loc(#loc42)
    %34 = linalg.generic {indexing_maps = [#map3, #map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%30, %28, %32 : tensor<96x32xi1>, tensor<96x32xf32>, tensor<96x32xf32>) outs(%33 : tensor<96x32xf32>) {
    ^bb0(%in: i1 loc(callsite(#loc14 at #loc7)), %in_7: f32 loc(callsite(#loc9 at #loc7)), %in_8: f32 loc(callsite(#loc14 at #loc7)), %out: f32 loc(callsite(#loc12 at #loc7))):
      %82 = arith.select %in, %in_7, %in_8 : f32 loc(#loc42)
      linalg.yield %82 : f32 loc(#loc42)
    } -> tensor<96x32xf32> loc(#loc42)
    %35 = tensor.empty() : tensor<96x80xf32> loc(#loc18)
    %36 = linalg.fill ins(%cst : f32) outs(%35 : tensor<96x80xf32>) -> tensor<96x80xf32> loc(#loc18)
    %37 = linalg.matmul ins(%34, %arg3 : tensor<96x32xf32>, tensor<32x80xf32>) outs(%36 : tensor<96x80xf32>) -> tensor<96x80xf32> loc(#loc18)
    %38 = tensor.empty() : tensor<1x80xf32> loc(#loc19)
    %39 = linalg.generic {indexing_maps = [#map5, #map3], iterator_types = ["parallel", "parallel"]} ins(%arg0 : tensor<80xf32>) outs(%38 : tensor<1x80xf32>) {
    ^bb0(%in: f32 loc("params['bias']"), %out: f32 loc("jit(mlp)/broadcast_in_dim")):
      linalg.yield %in : f32 loc(#loc19)
    } -> tensor<1x80xf32> loc(#loc19)
    %40 = tensor.empty() : tensor<96x80xf32> loc(#loc20)
    %41 = linalg.generic {indexing_maps = [#map6, #map3], iterator_types = ["parallel", "parallel"]} ins(%39 : tensor<1x80xf32>) outs(%40 : tensor<96x80xf32>) {
    ^bb0(%in: f32 loc("jit(mlp)/broadcast_in_dim"), %out: f32 loc("jit(mlp)/add")):
      linalg.yield %in : f32 loc(#loc20)
    } -> tensor<96x80xf32> loc(#loc20)
    %42 = tensor.empty() : tensor<96x80xf32> loc(#loc20)
    %43 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%37, %41 : tensor<96x80xf32>, tensor<96x80xf32>) outs(%42 : tensor<96x80xf32>) {
    ^bb0(%in: f32 loc("jit(mlp)/dot_general"), %in_7: f32 loc("jit(mlp)/add"), %out: f32 loc("jit(mlp)/add")):
      %82 = arith.addf %in, %in_7 : f32 loc(#loc20)
      linalg.yield %82 : f32 loc(#loc20)
    } -> tensor<96x80xf32> loc(#loc20)
    %44 = tensor.empty() : tensor<96x80xf32> loc(#loc43)
    %45 = linalg.generic {indexing_maps = [#map4, #map3], iterator_types = ["parallel", "parallel"]} ins(%cst_1 : tensor<f32>) outs(%44 : tensor<96x80xf32>) {
    ^bb0(%in: f32 loc(unknown), %out: f32 loc(callsite(#loc21 at #loc22))):
      linalg.yield %in : f32 loc(#loc43)
    } -> tensor<96x80xf32> loc(#loc43)
    %46 = tensor.empty() : tensor<96x80xf32> loc(#loc43)
    %47 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%43, %45 : tensor<96x80xf32>, tensor<96x80xf32>) outs(%46 : tensor<96x80xf32>) {
    ^bb0(%in: f32 loc("jit(mlp)/add"), %in_7: f32 loc(callsite(#loc21 at #loc22)), %out: f32 loc(callsite(#loc21 at #loc22))):
      %82 = arith.maximumf %in, %in_7 : f32 loc(#loc43)
      linalg.yield %82 : f32 loc(#loc43)
    } -> tensor<96x80xf32> loc(#loc43)
    %48 = tensor.empty() : tensor<96x32xf32> loc(#loc18)
    %49 = linalg.fill ins(%cst : f32) outs(%48 : tensor<96x32xf32>) -> tensor<96x32xf32> loc(#loc18)
    %50 = linalg.matmul ins(%47, %arg1 : tensor<96x80xf32>, tensor<80x32xf32>) outs(%49 : tensor<96x32xf32>) -> tensor<96x32xf32> loc(#loc18)
    %extracted_slice = tensor.extract_slice %50[0, 1] [96, 16] [1, 2] : tensor<96x32xf32> to tensor<96x16xf32> loc(#loc23)
    %extracted_slice_6 = tensor.extract_slice %50[0, 0] [96, 16] [1, 2] : tensor<96x32xf32> to tensor<96x16xf32> loc(#loc23)
    %51 = tensor.empty() : tensor<96x16xf32> loc(#loc44)
    %52 = linalg.generic {indexing_maps = [#map4, #map3], iterator_types = ["parallel", "parallel"]} ins(%cst_1 : tensor<f32>) outs(%51 : tensor<96x16xf32>) {
    ^bb0(%in: f32 loc(unknown), %out: f32 loc(callsite(#loc24 at #loc8))):
      linalg.yield %in : f32 loc(#loc44)
    } -> tensor<96x16xf32> loc(#loc44)
    %53 = tensor.empty() : tensor<96x16xi1> loc(#loc44)
    %54 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%extracted_slice_6, %52 : tensor<96x16xf32>, tensor<96x16xf32>) outs(%53 : tensor<96x16xi1>) {
    ^bb0(%in: f32 loc("jit(mlp)/slice"), %in_7: f32 loc(callsite(#loc24 at #loc8)), %out: i1 loc(callsite(#loc24 at #loc8))):
      %82 = arith.cmpf ogt, %in, %in_7 : f32 loc(#loc44)
      linalg.yield %82 : i1 loc(#loc44)
    } -> tensor<96x16xi1> loc(#loc44)
    %55 = tensor.empty() : tensor<96x16xf32> loc(#loc44)
    %56 = linalg.generic {indexing_maps = [#map4, #map3], iterator_types = ["parallel", "parallel"]} ins(%cst_1 : tensor<f32>) outs(%55 : tensor<96x16xf32>) {
    ^bb0(%in: f32 loc(unknown), %out: f32 loc(callsite(#loc24 at #loc8))):
      linalg.yield %in : f32 loc(#loc44)
    } -> tensor<96x16xf32> loc(#loc44)
    %57 = tensor.empty() : tensor<96x16xi1> loc(#loc44)
    %58 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%extracted_slice_6, %56 : tensor<96x16xf32>, tensor<96x16xf32>) outs(%57 : tensor<96x16xi1>) {
    ^bb0(%in: f32 loc("jit(mlp)/slice"), %in_7: f32 loc(callsite(#loc24 at #loc8)), %out: i1 loc(callsite(#loc24 at #loc8))):
      %82 = arith.cmpf ogt, %in, %in_7 : f32 loc(#loc44)
      linalg.yield %82 : i1 loc(#loc44)
    } -> tensor<96x16xi1> loc(#loc44)
    %59 = tensor.empty() : tensor<f32> loc(#loc49)
    %60 = linalg.generic {indexing_maps = [#map7], iterator_types = []} outs(%59 : tensor<f32>) {
    ^bb0(%out: f32 loc(callsite(#loc25 at #loc45))):
      linalg.yield %cst : f32 loc(#loc49)
    } -> tensor<f32> loc(#loc49)
    %61 = tensor.empty() : tensor<96x16xf32> loc(#loc50)
    %62 = linalg.generic {indexing_maps = [#map4, #map3], iterator_types = ["parallel", "parallel"]} ins(%60 : tensor<f32>) outs(%61 : tensor<96x16xf32>) {
    ^bb0(%in: f32 loc(callsite(#loc25 at #loc45)), %out: f32 loc(callsite(#loc14 at #loc45))):
      linalg.yield %in : f32 loc(#loc50)
    } -> tensor<96x16xf32> loc(#loc50)
    %63 = tensor.empty() : tensor<96x16xf32> loc(#loc51)
    %64 = linalg.generic {indexing_maps = [#map3, #map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%58, %62, %extracted_slice_6 : tensor<96x16xi1>, tensor<96x16xf32>, tensor<96x16xf32>) outs(%63 : tensor<96x16xf32>) {
    ^bb0(%in: i1 loc(callsite(#loc24 at #loc8)), %in_7: f32 loc(callsite(#loc14 at #loc45)), %in_8: f32 loc("jit(mlp)/slice"), %out: f32 loc(callsite(#loc12 at #loc45))):
      %82 = arith.select %in, %in_7, %in_8 : f32 loc(#loc51)
      linalg.yield %82 : f32 loc(#loc51)
    } -> tensor<96x16xf32> loc(#loc51)
    %65 = tensor.empty() : tensor<96x16xf32> loc(#loc46)
    %66 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%64 : tensor<96x16xf32>) outs(%65 : tensor<96x16xf32>) {
    ^bb0(%in: f32 loc(callsite(#loc12 at #loc45)), %out: f32 loc(callsite(#loc26 at #loc8))):
      %82 = math.expm1 %in : f32 loc(#loc46)
      linalg.yield %82 : f32 loc(#loc46)
    } -> tensor<96x16xf32> loc(#loc46)
    %67 = tensor.empty() : tensor<96x16xf32> loc(#loc47)
    %68 = linalg.generic {indexing_maps = [#map4, #map3], iterator_types = ["parallel", "parallel"]} ins(%cst_0 : tensor<f32>) outs(%67 : tensor<96x16xf32>) {
    ^bb0(%in: f32 loc(callsite(#loc at #loc8)), %out: f32 loc(callsite(#loc27 at #loc8))):
      linalg.yield %in : f32 loc(#loc47)
    } -> tensor<96x16xf32> loc(#loc47)
    %69 = tensor.empty() : tensor<96x16xf32> loc(#loc47)
    %70 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%68, %66 : tensor<96x16xf32>, tensor<96x16xf32>) outs(%69 : tensor<96x16xf32>) {
    ^bb0(%in: f32 loc(callsite(#loc27 at #loc8)), %in_7: f32 loc(callsite(#loc26 at #loc8)), %out: f32 loc(callsite(#loc27 at #loc8))):
      %82 = arith.mulf %in, %in_7 : f32 loc(#loc47)
      linalg.yield %82 : f32 loc(#loc47)
    } -> tensor<96x16xf32> loc(#loc47)
    %71 = tensor.empty() : tensor<96x16xf32> loc(#loc51)
    %72 = linalg.generic {indexing_maps = [#map3, #map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%54, %extracted_slice_6, %70 : tensor<96x16xi1>, tensor<96x16xf32>, tensor<96x16xf32>) outs(%71 : tensor<96x16xf32>) {
    ^bb0(%in: i1 loc(callsite(#loc24 at #loc8)), %in_7: f32 loc("jit(mlp)/slice"), %in_8: f32 loc(callsite(#loc27 at #loc8)), %out: f32 loc(callsite(#loc12 at #loc45))):
      %82 = arith.select %in, %in_7, %in_8 : f32 loc(#loc51)
      linalg.yield %82 : f32 loc(#loc51)
    } -> tensor<96x16xf32> loc(#loc51)
    %73 = tensor.empty() : tensor<96x32xf32> loc(#loc28)
    %74 = linalg.generic {indexing_maps = [#map3], iterator_types = ["parallel", "parallel"]} outs(%73 : tensor<96x32xf32>) {
    ^bb0(%out: f32 loc("jit(mlp)/concatenate")):
      %82 = linalg.index 0 : index loc(#loc28)
      %83 = linalg.index 1 : index loc(#loc28)
      %84 = arith.cmpi ult, %83, %c16 : index loc(#loc28)
      %85 = scf.if %84 -> (f32) {
        %extracted = tensor.extract %extracted_slice[%82, %83] : tensor<96x16xf32> loc(#loc28)
        scf.yield %extracted : f32 loc(#loc28)
      } else {
        %86 = arith.subi %83, %c16 : index loc(#loc28)
        %extracted = tensor.extract %72[%82, %86] : tensor<96x16xf32> loc(#loc28)
        scf.yield %extracted : f32 loc(#loc28)
      } loc(#loc28)
      linalg.yield %85 : f32 loc(#loc28)
    } -> tensor<96x32xf32> loc(#loc28)
    %75 = tensor.empty() : tensor<96x32xf32> loc(#loc20)
    %76 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%34, %74 : tensor<96x32xf32>, tensor<96x32xf32>) outs(%75 : tensor<96x32xf32>) {
    ^bb0(%in: f32 loc(callsite(#loc12 at #loc7)), %in_7: f32 loc("jit(mlp)/concatenate"), %out: f32 loc("jit(mlp)/add")):
      %82 = arith.addf %in, %in_7 : f32 loc(#loc20)
      linalg.yield %82 : f32 loc(#loc20)
    } -> tensor<96x32xf32> loc(#loc20)
    %77 = tensor.empty() : tensor<32x131xf32> loc(#loc29)
    %78 = linalg.generic {indexing_maps = [#map8, #map3], iterator_types = ["parallel", "parallel"]} ins(%arg2 : tensor<131x32xf32>) outs(%77 : tensor<32x131xf32>) {
    ^bb0(%in: f32 loc("params['table']"), %out: f32 loc("jit(mlp)/transpose")):
      linalg.yield %in : f32 loc(#loc29)
    } -> tensor<32x131xf32> loc(#loc29)
    %79 = tensor.empty() : tensor<96x131xf32> loc(#loc18)
    %80 = linalg.fill ins(%cst : f32) outs(%79 : tensor<96x131xf32>) -> tensor<96x131xf32> loc(#loc18)
    %81 = linalg.matmul ins(%76, %78 : tensor<96x32xf32>, tensor<32x131xf32>) outs(%80 : tensor<96x131xf32>) -> tensor<96x131xf32> loc(#loc18)
    return %81 : tensor<96x131xf32> loc(#loc30)
  } loc(#loc)
} loc(#loc)
#loc30 = loc("jit(mlp)")

