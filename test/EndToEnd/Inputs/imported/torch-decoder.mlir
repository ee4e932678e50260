// Written by `tools/dev export-models`, through torch-mlir.
#map = affine_map<(d0, d1, d2) -> (d0, d1)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map2 = affine_map<(d0) -> (d0)>
#map3 = affine_map<(d0, d1) -> (d0)>
#map4 = affine_map<(d0, d1) -> (d0, d1)>
#map5 = affine_map<(d0, d1, d2) -> (d1, d2)>
#map6 = affine_map<(d0, d1, d2) -> (d0, d1, 0)>
#map7 = affine_map<(d0, d1, d2) -> (d2)>
#map8 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map9 = affine_map<(d0, d1, d2, d3) -> (d0, 0, d2, d3)>
#map10 = affine_map<(d0, d1, d2, d3) -> ()>
#map11 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>
#map12 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, 0)>
#map13 = affine_map<(d0, d1) -> (d1)>
#map14 = affine_map<(d0, d1) -> (d0, 0)>
#map15 = affine_map<(d0, d1, d2, d3) -> (d2, d3)>
#map16 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d3, d4)>
#map17 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d2, d3, d4)>
#map18 = affine_map<(d0, d1) -> ()>
module {
  func.func @main(%arg0: tensor<1x?xi64>, %arg1: tensor<96x32xf32>, %arg2: tensor<32x32xf32>, %arg3: tensor<80x32xf32>, %arg4: tensor<32x80xf32>, %arg5: tensor<32x32xf32>, %arg6: tensor<16x32xf32>, %arg7: tensor<16x32xf32>, %arg8: tensor<32x32xf32>, %arg9: tensor<80x32xf32>, %arg10: tensor<80x32xf32>, %arg11: tensor<32x80xf32>, %arg12: tensor<131x32xf32>, %arg13: tensor<131x32xf32>, %arg14: tensor<96x32xf32>, %arg15: tensor<80xf32>, %arg16: tensor<32xf32>, %arg17: tensor<32xf32>, %arg18: tensor<32xf32>, %arg19: tensor<32xf32>, %arg20: tensor<32xf32>, %arg21: tensor<32xf32>, %arg22: tensor<32xf32>) -> tensor<1x?x131xf32> {
    %c4_i64 = arith.constant 4 : i64
    %c0_i64 = arith.constant 0 : i64
    %c1_i64 = arith.constant 1 : i64
    %c1 = arith.constant 1 : index
    %c0 = arith.constant 0 : index
    %c131 = arith.constant 131 : index
    %c96 = arith.constant 96 : index
    %cst = arith.constant 0.000000e+00 : f64
    %cst_0 = arith.constant 0.000000e+00 : f32
    %c-1 = arith.constant -1 : index
    %c0_i8 = arith.constant 0 : i8
    %true = arith.constant true
    %cst_1 = arith.constant 0xFF800000 : f32
    %cst_2 = arith.constant 1.000000e+00 : f32
    %cst_3 = arith.constant 5.000000e-01 : f32
    %cst_4 = arith.constant dense<0.000000e+00> : tensor<f32>
    %cst_5 = arith.constant dense<0xFF800000> : tensor<f32>
    %cst_6 = arith.constant 0.59460355750136051 : f64
    %cst_7 = arith.constant 9.9999999999999995E-7 : f64
    %cst_8 = arith.constant dense_resource<torch_tensor_4_torch.float32> : tensor<4xf32>
    %cst_9 = arith.constant 0xFFF0000000000000 : f64
    %cst_10 = arith.constant 2.8284271247461903 : f64
    %cst_11 = arith.constant 1.000000e-05 : f64
    %cst_12 = arith.constant 3.200000e+01 : f64
    %cst_13 = arith.constant 3.200000e+01 : f32
    %cst_14 = arith.constant 1.41421354 : f32
    %c20_i64 = arith.constant 20 : i64
    %cst_15 = arith.constant dense_resource<torch_tensor_1_1_96_96_torch.uint8> : tensor<1x1x96x96xi8>
    %c2 = arith.constant 2 : index
    %dim = tensor.dim %arg0, %c1 : tensor<1x?xi64>
    %0 = arith.index_cast %dim : index to i64
    %1 = tensor.empty(%dim) : tensor<1x?x32xf32>
    %2 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0 : tensor<1x?xi64>) outs(%1 : tensor<1x?x32xf32>) {
    ^bb0(%in: i64, %out: f32):
      %230 = arith.index_cast %in : i64 to index
      %231 = linalg.index 2 : index
      %232 = arith.cmpi slt, %230, %c131 : index
      cf.assert %232, "index must be smaller than dim size"
      %233 = arith.cmpi sge, %in, %c0_i64 : i64
      cf.assert %233, "index must be larger or equal to 0"
      %extracted = tensor.extract %arg13[%230, %231] : tensor<131x32xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x?x32xf32>
    %3 = tensor.empty(%dim) : tensor<?xi64>
    %4 = linalg.generic {indexing_maps = [#map2], iterator_types = ["parallel"]} outs(%3 : tensor<?xi64>) {
    ^bb0(%out: i64):
      %230 = linalg.index 0 : index
      %231 = arith.index_cast %230 : index to i64
      linalg.yield %231 : i64
    } -> tensor<?xi64>
    %5 = tensor.empty(%dim) : tensor<?x32xf32>
    %6 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["parallel", "parallel"]} ins(%4 : tensor<?xi64>) outs(%5 : tensor<?x32xf32>) {
    ^bb0(%in: i64, %out: f32):
      %230 = arith.index_cast %in : i64 to index
      %231 = linalg.index 1 : index
      %232 = arith.cmpi slt, %230, %c96 : index
      cf.assert %232, "index must be smaller than dim size"
      %233 = arith.cmpi sge, %in, %c0_i64 : i64
      cf.assert %233, "index must be larger or equal to 0"
      %extracted = tensor.extract %arg14[%230, %231] : tensor<96x32xf32>
      linalg.yield %extracted : f32
    } -> tensor<?x32xf32>
    %7 = linalg.generic {indexing_maps = [#map1, #map5, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%2, %6 : tensor<1x?x32xf32>, tensor<?x32xf32>) outs(%1 : tensor<1x?x32xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.addf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x32xf32>
    %8 = tensor.empty(%dim) : tensor<1x?x32xf64>
    %9 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%7 : tensor<1x?x32xf32>) outs(%8 : tensor<1x?x32xf64>) {
    ^bb0(%in: f32, %out: f64):
      %230 = arith.extf %in : f32 to f64
      linalg.yield %230 : f64
    } -> tensor<1x?x32xf64>
    %10 = tensor.empty(%dim) : tensor<1x?x1xf64>
    %11 = linalg.fill ins(%cst : f64) outs(%10 : tensor<1x?x1xf64>) -> tensor<1x?x1xf64>
    %12 = linalg.generic {indexing_maps = [#map1, #map6], iterator_types = ["parallel", "parallel", "reduction"]} ins(%9 : tensor<1x?x32xf64>) outs(%11 : tensor<1x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %230 = arith.addf %in, %out : f64
      linalg.yield %230 : f64
    } -> tensor<1x?x1xf64>
    %13 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%12 : tensor<1x?x1xf64>) outs(%10 : tensor<1x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %230 = arith.divf %in, %cst_12 : f64
      linalg.yield %230 : f64
    } -> tensor<1x?x1xf64>
    %14 = linalg.generic {indexing_maps = [#map1, #map6, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%9, %13 : tensor<1x?x32xf64>, tensor<1x?x1xf64>) outs(%8 : tensor<1x?x32xf64>) {
    ^bb0(%in: f64, %in_88: f64, %out: f64):
      %230 = arith.subf %in, %in_88 : f64
      linalg.yield %230 : f64
    } -> tensor<1x?x32xf64>
    %15 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%14, %14 : tensor<1x?x32xf64>, tensor<1x?x32xf64>) outs(%8 : tensor<1x?x32xf64>) {
    ^bb0(%in: f64, %in_88: f64, %out: f64):
      %230 = arith.mulf %in, %in_88 : f64
      linalg.yield %230 : f64
    } -> tensor<1x?x32xf64>
    %16 = linalg.generic {indexing_maps = [#map1, #map6], iterator_types = ["parallel", "parallel", "reduction"]} ins(%15 : tensor<1x?x32xf64>) outs(%11 : tensor<1x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %230 = arith.addf %in, %out : f64
      linalg.yield %230 : f64
    } -> tensor<1x?x1xf64>
    %17 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%16 : tensor<1x?x1xf64>) outs(%10 : tensor<1x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %230 = arith.divf %in, %cst_12 : f64
      linalg.yield %230 : f64
    } -> tensor<1x?x1xf64>
    %18 = tensor.empty(%dim) : tensor<1x?x1xf32>
    %19 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%17 : tensor<1x?x1xf64>) outs(%18 : tensor<1x?x1xf32>) {
    ^bb0(%in: f64, %out: f32):
      %230 = arith.truncf %in : f64 to f32
      linalg.yield %230 : f32
    } -> tensor<1x?x1xf32>
    %20 = linalg.fill ins(%cst_0 : f32) outs(%18 : tensor<1x?x1xf32>) -> tensor<1x?x1xf32>
    %21 = linalg.generic {indexing_maps = [#map1, #map6], iterator_types = ["parallel", "parallel", "reduction"]} ins(%7 : tensor<1x?x32xf32>) outs(%20 : tensor<1x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = arith.addf %in, %out : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x1xf32>
    %22 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%21 : tensor<1x?x1xf32>) outs(%18 : tensor<1x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = arith.divf %in, %cst_13 : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x1xf32>
    %23 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%19 : tensor<1x?x1xf32>) outs(%18 : tensor<1x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = arith.truncf %cst_11 : f64 to f32
      %231 = arith.addf %in, %230 : f32
      linalg.yield %231 : f32
    } -> tensor<1x?x1xf32>
    %24 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%23 : tensor<1x?x1xf32>) outs(%18 : tensor<1x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = math.rsqrt %in : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x1xf32>
    %25 = linalg.generic {indexing_maps = [#map1, #map6, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%7, %22 : tensor<1x?x32xf32>, tensor<1x?x1xf32>) outs(%1 : tensor<1x?x32xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.subf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x32xf32>
    %26 = linalg.generic {indexing_maps = [#map1, #map6, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%25, %24 : tensor<1x?x32xf32>, tensor<1x?x1xf32>) outs(%1 : tensor<1x?x32xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.mulf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x32xf32>
    %27 = linalg.generic {indexing_maps = [#map1, #map7, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%26, %arg17 : tensor<1x?x32xf32>, tensor<32xf32>) outs(%1 : tensor<1x?x32xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.mulf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x32xf32>
    %28 = linalg.generic {indexing_maps = [#map1, #map7, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%27, %arg21 : tensor<1x?x32xf32>, tensor<32xf32>) outs(%1 : tensor<1x?x32xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.addf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x32xf32>
    %29 = tensor.empty() : tensor<32x96xf32>
    %transposed = linalg.transpose ins(%arg1 : tensor<96x32xf32>) outs(%29 : tensor<32x96xf32>) permutation = [1, 0] 
    %collapsed = tensor.collapse_shape %28 [[0, 1], [2]] : tensor<1x?x32xf32> into tensor<?x32xf32>
    %30 = tensor.empty(%dim) : tensor<?x96xf32>
    %31 = linalg.fill ins(%cst_0 : f32) outs(%30 : tensor<?x96xf32>) -> tensor<?x96xf32>
    %32 = linalg.matmul ins(%collapsed, %transposed : tensor<?x32xf32>, tensor<32x96xf32>) outs(%31 : tensor<?x96xf32>) -> tensor<?x96xf32>
    %expanded = tensor.expand_shape %32 [[0, 1], [2]] output_shape [1, %dim, 96] : tensor<?x96xf32> into tensor<1x?x96xf32>
    %extracted_slice = tensor.extract_slice %expanded[0, 0, 0] [1, %dim, 32] [1, 1, 1] : tensor<1x?x96xf32> to tensor<1x?x32xf32>
    %extracted_slice_16 = tensor.extract_slice %expanded[0, 0, 32] [1, %dim, 32] [1, 1, 1] : tensor<1x?x96xf32> to tensor<1x?x32xf32>
    %extracted_slice_17 = tensor.extract_slice %expanded[0, 0, 64] [1, %dim, 32] [1, 1, 1] : tensor<1x?x96xf32> to tensor<1x?x32xf32>
    %expanded_18 = tensor.expand_shape %extracted_slice [[0], [1], [2, 3]] output_shape [1, %dim, 4, 8] : tensor<1x?x32xf32> into tensor<1x?x4x8xf32>
    %33 = tensor.empty(%dim) : tensor<1x4x?x8xf32>
    %transposed_19 = linalg.transpose ins(%expanded_18 : tensor<1x?x4x8xf32>) outs(%33 : tensor<1x4x?x8xf32>) permutation = [0, 2, 1, 3] 
    %expanded_20 = tensor.expand_shape %extracted_slice_16 [[0], [1], [2, 3]] output_shape [1, %dim, 4, 8] : tensor<1x?x32xf32> into tensor<1x?x4x8xf32>
    %expanded_21 = tensor.expand_shape %extracted_slice_17 [[0], [1], [2, 3]] output_shape [1, %dim, 4, 8] : tensor<1x?x32xf32> into tensor<1x?x4x8xf32>
    %transposed_22 = linalg.transpose ins(%expanded_21 : tensor<1x?x4x8xf32>) outs(%33 : tensor<1x4x?x8xf32>) permutation = [0, 2, 1, 3] 
    %34 = tensor.empty(%dim) : tensor<1x4x8x?xf32>
    %transposed_23 = linalg.transpose ins(%expanded_20 : tensor<1x?x4x8xf32>) outs(%34 : tensor<1x4x8x?xf32>) permutation = [0, 2, 3, 1] 
    %35 = arith.cmpi sge, %0, %c0_i64 : i64
    cf.assert %35, "unimplemented: dynamic negative broadcast sizes"
    %36 = tensor.empty(%dim) : tensor<1x4x?x8xf32>
    %37 = linalg.generic {indexing_maps = [#map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%36 : tensor<1x4x?x8xf32>) {
    ^bb0(%out: f32):
      %230 = linalg.index 1 : index
      %231 = linalg.index 2 : index
      %232 = linalg.index 3 : index
      %233 = arith.cmpi eq, %dim, %c1 : index
      %234 = arith.select %233, %c0, %231 : index
      %extracted = tensor.extract %transposed_19[%c0, %230, %234, %232] : tensor<1x4x?x8xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x4x?x8xf32>
    %collapsed_24 = tensor.collapse_shape %37 [[0, 1], [2], [3]] : tensor<1x4x?x8xf32> into tensor<4x?x8xf32>
    cf.assert %35, "unimplemented: dynamic negative broadcast sizes"
    %38 = tensor.empty(%dim) : tensor<1x4x8x?xf32>
    %39 = linalg.generic {indexing_maps = [#map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%38 : tensor<1x4x8x?xf32>) {
    ^bb0(%out: f32):
      %230 = linalg.index 1 : index
      %231 = linalg.index 2 : index
      %232 = linalg.index 3 : index
      %233 = arith.cmpi eq, %dim, %c1 : index
      %234 = arith.select %233, %c0, %232 : index
      %extracted = tensor.extract %transposed_23[%c0, %230, %231, %234] : tensor<1x4x8x?xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x4x8x?xf32>
    %collapsed_25 = tensor.collapse_shape %39 [[0, 1], [2], [3]] : tensor<1x4x8x?xf32> into tensor<4x8x?xf32>
    %40 = tensor.empty(%dim, %dim) : tensor<4x?x?xf32>
    %41 = linalg.fill ins(%cst_0 : f32) outs(%40 : tensor<4x?x?xf32>) -> tensor<4x?x?xf32>
    %42 = linalg.batch_matmul ins(%collapsed_24, %collapsed_25 : tensor<4x?x8xf32>, tensor<4x8x?xf32>) outs(%41 : tensor<4x?x?xf32>) -> tensor<4x?x?xf32>
    %43 = arith.muli %0, %c4_i64 : i64
    %44 = arith.cmpi slt, %0, %c0_i64 : i64
    %45 = arith.select %44, %c4_i64, %43 : i64
    %46 = arith.extui %44 : i1 to i64
    %47 = arith.muli %45, %0 : i64
    %48 = arith.addi %46, %c1_i64 : i64
    %49 = arith.select %44, %c4_i64, %47 : i64
    %50 = arith.select %44, %48, %46 : i64
    %51 = arith.cmpi sle, %50, %c1_i64 : i64
    cf.assert %51, "must have at most one inferred (negative) dimension"
    %52 = arith.muli %43, %0 : i64
    %53 = arith.divsi %52, %49 : i64
    %54 = arith.select %44, %53, %0 : i64
    %from_elements = tensor.from_elements %c1_i64, %c4_i64, %54, %54 : tensor<4xi64>
    %reshape = tensor.reshape %42(%from_elements) : (tensor<4x?x?xf32>, tensor<4xi64>) -> tensor<1x4x?x?xf32>
    %55 = arith.index_cast %54 : i64 to index
    %56 = tensor.empty(%55, %55) : tensor<1x4x?x?xf32>
    %57 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%reshape : tensor<1x4x?x?xf32>) outs(%56 : tensor<1x4x?x?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = arith.truncf %cst_10 : f64 to f32
      %231 = arith.divf %in, %230 : f32
      linalg.yield %231 : f32
    } -> tensor<1x4x?x?xf32>
    %58 = tensor.empty() : tensor<1x1x96x96xi1>
    %59 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%cst_15 : tensor<1x1x96x96xi8>) outs(%58 : tensor<1x1x96x96xi1>) {
    ^bb0(%in: i8, %out: i1):
      %230 = arith.cmpi ne, %in, %c0_i8 : i8
      linalg.yield %230 : i1
    } -> tensor<1x1x96x96xi1>
    %60 = arith.cmpi slt, %dim, %c0 : index
    %61 = arith.addi %dim, %c96 : index
    %62 = arith.select %60, %61, %dim : index
    %63 = arith.cmpi slt, %62, %c0 : index
    %64 = arith.select %63, %c-1, %62 : index
    %65 = arith.minsi %64, %c96 : index
    %66 = arith.maxsi %65, %c0 : index
    %extracted_slice_26 = tensor.extract_slice %59[0, 0, 0, 0] [1, 1, %66, 96] [1, 1, 1, 1] : tensor<1x1x96x96xi1> to tensor<1x1x?x96xi1>
    %extracted_slice_27 = tensor.extract_slice %extracted_slice_26[0, 0, 0, 0] [1, 1, %66, %66] [1, 1, 1, 1] : tensor<1x1x?x96xi1> to tensor<1x1x?x?xi1>
    %67 = tensor.empty(%66, %66) : tensor<1x1x?x?xi1>
    %68 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice_27 : tensor<1x1x?x?xi1>) outs(%67 : tensor<1x1x?x?xi1>) {
    ^bb0(%in: i1, %out: i1):
      %230 = arith.xori %in, %true : i1
      linalg.yield %230 : i1
    } -> tensor<1x1x?x?xi1>
    %69 = arith.cmpi eq, %66, %55 : index
    cf.assert %69, "mismatched size for broadcast"
    cf.assert %69, "mismatched size for broadcast"
    %70 = tensor.empty(%66, %66) : tensor<1x4x?x?xf32>
    %71 = linalg.generic {indexing_maps = [#map9, #map10, #map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%68, %cst_5, %57 : tensor<1x1x?x?xi1>, tensor<f32>, tensor<1x4x?x?xf32>) outs(%70 : tensor<1x4x?x?xf32>) {
    ^bb0(%in: i1, %in_88: f32, %in_89: f32, %out: f32):
      %230 = arith.select %in, %in_88, %in_89 : f32
      linalg.yield %230 : f32
    } -> tensor<1x4x?x?xf32>
    %72 = tensor.empty(%66) : tensor<1x4x?xi64>
    %73 = linalg.fill ins(%c0_i64 : i64) outs(%72 : tensor<1x4x?xi64>) -> tensor<1x4x?xi64>
    %74 = tensor.empty(%66) : tensor<1x4x?xf32>
    %75 = linalg.fill ins(%cst_1 : f32) outs(%74 : tensor<1x4x?xf32>) -> tensor<1x4x?xf32>
    %76:2 = linalg.generic {indexing_maps = [#map8, #map11, #map11], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%71 : tensor<1x4x?x?xf32>) outs(%75, %73 : tensor<1x4x?xf32>, tensor<1x4x?xi64>) {
    ^bb0(%in: f32, %out: f32, %out_88: i64):
      %230 = linalg.index 3 : index
      %231 = arith.index_cast %230 : index to i64
      %232 = arith.maximumf %in, %out : f32
      %233 = arith.cmpf ogt, %in, %out : f32
      %234 = arith.select %233, %231, %out_88 : i64
      linalg.yield %232, %234 : f32, i64
    } -> (tensor<1x4x?xf32>, tensor<1x4x?xi64>)
    %expanded_28 = tensor.expand_shape %76#0 [[0], [1], [2, 3]] output_shape [1, 4, %66, 1] : tensor<1x4x?xf32> into tensor<1x4x?x1xf32>
    %77 = linalg.generic {indexing_maps = [#map8, #map12, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%71, %expanded_28 : tensor<1x4x?x?xf32>, tensor<1x4x?x1xf32>) outs(%70 : tensor<1x4x?x?xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.subf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x4x?x?xf32>
    %78 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%77 : tensor<1x4x?x?xf32>) outs(%70 : tensor<1x4x?x?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = math.exp %in : f32
      linalg.yield %230 : f32
    } -> tensor<1x4x?x?xf32>
    %79 = tensor.empty(%66) : tensor<1x4x?x1xf32>
    %80 = linalg.fill ins(%cst_0 : f32) outs(%79 : tensor<1x4x?x1xf32>) -> tensor<1x4x?x1xf32>
    %81 = linalg.generic {indexing_maps = [#map8, #map12], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%78 : tensor<1x4x?x?xf32>) outs(%80 : tensor<1x4x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = arith.addf %in, %out : f32
      linalg.yield %230 : f32
    } -> tensor<1x4x?x1xf32>
    %82 = linalg.generic {indexing_maps = [#map8, #map12, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%78, %81 : tensor<1x4x?x?xf32>, tensor<1x4x?x1xf32>) outs(%70 : tensor<1x4x?x?xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.divf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x4x?x?xf32>
    cf.assert %35, "unimplemented: dynamic negative broadcast sizes"
    cf.assert %35, "unimplemented: dynamic negative broadcast sizes"
    %83 = tensor.empty(%dim, %dim) : tensor<1x4x?x?xf32>
    %84 = linalg.generic {indexing_maps = [#map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%83 : tensor<1x4x?x?xf32>) {
    ^bb0(%out: f32):
      %230 = linalg.index 1 : index
      %231 = linalg.index 2 : index
      %232 = linalg.index 3 : index
      %233 = arith.cmpi eq, %66, %c1 : index
      %234 = arith.select %233, %c0, %231 : index
      %235 = arith.select %233, %c0, %232 : index
      %extracted = tensor.extract %82[%c0, %230, %234, %235] : tensor<1x4x?x?xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x4x?x?xf32>
    cf.assert %51, "must have at most one inferred (negative) dimension"
    %from_elements_29 = tensor.from_elements %c4_i64, %54, %54 : tensor<3xi64>
    %reshape_30 = tensor.reshape %84(%from_elements_29) : (tensor<1x4x?x?xf32>, tensor<3xi64>) -> tensor<4x?x?xf32>
    cf.assert %35, "unimplemented: dynamic negative broadcast sizes"
    %85 = linalg.generic {indexing_maps = [#map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%36 : tensor<1x4x?x8xf32>) {
    ^bb0(%out: f32):
      %230 = linalg.index 1 : index
      %231 = linalg.index 2 : index
      %232 = linalg.index 3 : index
      %233 = arith.cmpi eq, %dim, %c1 : index
      %234 = arith.select %233, %c0, %231 : index
      %extracted = tensor.extract %transposed_22[%c0, %230, %234, %232] : tensor<1x4x?x8xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x4x?x8xf32>
    %collapsed_31 = tensor.collapse_shape %85 [[0, 1], [2], [3]] : tensor<1x4x?x8xf32> into tensor<4x?x8xf32>
    %86 = arith.cmpi eq, %54, %0 : i64
    cf.assert %86, "mismatching contracting dimension"
    %87 = tensor.empty(%55) : tensor<4x?x8xf32>
    %88 = linalg.fill ins(%cst_0 : f32) outs(%87 : tensor<4x?x8xf32>) -> tensor<4x?x8xf32>
    %89 = linalg.batch_matmul ins(%reshape_30, %collapsed_31 : tensor<4x?x?xf32>, tensor<4x?x8xf32>) outs(%88 : tensor<4x?x8xf32>) -> tensor<4x?x8xf32>
    %expanded_32 = tensor.expand_shape %89 [[0, 1], [2], [3]] output_shape [1, 4, %55, 8] : tensor<4x?x8xf32> into tensor<1x4x?x8xf32>
    %90 = tensor.empty(%55) : tensor<1x?x4x8xf32>
    %transposed_33 = linalg.transpose ins(%expanded_32 : tensor<1x4x?x8xf32>) outs(%90 : tensor<1x?x4x8xf32>) permutation = [0, 2, 1, 3] 
    %91 = tensor.empty() : tensor<32x32xf32>
    %transposed_34 = linalg.transpose ins(%arg2 : tensor<32x32xf32>) outs(%91 : tensor<32x32xf32>) permutation = [1, 0] 
    %collapsed_35 = tensor.collapse_shape %transposed_33 [[0, 1], [2, 3]] : tensor<1x?x4x8xf32> into tensor<?x32xf32>
    %92 = tensor.empty(%55) : tensor<?x32xf32>
    %93 = linalg.fill ins(%cst_0 : f32) outs(%92 : tensor<?x32xf32>) -> tensor<?x32xf32>
    %94 = linalg.matmul ins(%collapsed_35, %transposed_34 : tensor<?x32xf32>, tensor<32x32xf32>) outs(%93 : tensor<?x32xf32>) -> tensor<?x32xf32>
    %expanded_36 = tensor.expand_shape %94 [[0, 1], [2]] output_shape [1, %55, 32] : tensor<?x32xf32> into tensor<1x?x32xf32>
    %95 = arith.cmpi eq, %dim, %55 : index
    cf.assert %95, "mismatched size for broadcast"
    %96 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%7, %expanded_36 : tensor<1x?x32xf32>, tensor<1x?x32xf32>) outs(%1 : tensor<1x?x32xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.addf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x32xf32>
    %97 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%96 : tensor<1x?x32xf32>) outs(%8 : tensor<1x?x32xf64>) {
    ^bb0(%in: f32, %out: f64):
      %230 = arith.extf %in : f32 to f64
      linalg.yield %230 : f64
    } -> tensor<1x?x32xf64>
    %98 = linalg.generic {indexing_maps = [#map1, #map6], iterator_types = ["parallel", "parallel", "reduction"]} ins(%97 : tensor<1x?x32xf64>) outs(%11 : tensor<1x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %230 = arith.addf %in, %out : f64
      linalg.yield %230 : f64
    } -> tensor<1x?x1xf64>
    %99 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%98 : tensor<1x?x1xf64>) outs(%10 : tensor<1x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %230 = arith.divf %in, %cst_12 : f64
      linalg.yield %230 : f64
    } -> tensor<1x?x1xf64>
    %100 = linalg.generic {indexing_maps = [#map1, #map6, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%97, %99 : tensor<1x?x32xf64>, tensor<1x?x1xf64>) outs(%8 : tensor<1x?x32xf64>) {
    ^bb0(%in: f64, %in_88: f64, %out: f64):
      %230 = arith.subf %in, %in_88 : f64
      linalg.yield %230 : f64
    } -> tensor<1x?x32xf64>
    %101 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%100, %100 : tensor<1x?x32xf64>, tensor<1x?x32xf64>) outs(%8 : tensor<1x?x32xf64>) {
    ^bb0(%in: f64, %in_88: f64, %out: f64):
      %230 = arith.mulf %in, %in_88 : f64
      linalg.yield %230 : f64
    } -> tensor<1x?x32xf64>
    %102 = linalg.generic {indexing_maps = [#map1, #map6], iterator_types = ["parallel", "parallel", "reduction"]} ins(%101 : tensor<1x?x32xf64>) outs(%11 : tensor<1x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %230 = arith.addf %in, %out : f64
      linalg.yield %230 : f64
    } -> tensor<1x?x1xf64>
    %103 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%102 : tensor<1x?x1xf64>) outs(%10 : tensor<1x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %230 = arith.divf %in, %cst_12 : f64
      linalg.yield %230 : f64
    } -> tensor<1x?x1xf64>
    %104 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%103 : tensor<1x?x1xf64>) outs(%18 : tensor<1x?x1xf32>) {
    ^bb0(%in: f64, %out: f32):
      %230 = arith.truncf %in : f64 to f32
      linalg.yield %230 : f32
    } -> tensor<1x?x1xf32>
    %105 = linalg.generic {indexing_maps = [#map1, #map6], iterator_types = ["parallel", "parallel", "reduction"]} ins(%96 : tensor<1x?x32xf32>) outs(%20 : tensor<1x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = arith.addf %in, %out : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x1xf32>
    %106 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%105 : tensor<1x?x1xf32>) outs(%18 : tensor<1x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = arith.divf %in, %cst_13 : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x1xf32>
    %107 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%104 : tensor<1x?x1xf32>) outs(%18 : tensor<1x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = arith.truncf %cst_11 : f64 to f32
      %231 = arith.addf %in, %230 : f32
      linalg.yield %231 : f32
    } -> tensor<1x?x1xf32>
    %108 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%107 : tensor<1x?x1xf32>) outs(%18 : tensor<1x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = math.rsqrt %in : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x1xf32>
    %109 = linalg.generic {indexing_maps = [#map1, #map6, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%96, %106 : tensor<1x?x32xf32>, tensor<1x?x1xf32>) outs(%1 : tensor<1x?x32xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.subf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x32xf32>
    %110 = linalg.generic {indexing_maps = [#map1, #map6, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%109, %108 : tensor<1x?x32xf32>, tensor<1x?x1xf32>) outs(%1 : tensor<1x?x32xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.mulf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x32xf32>
    %111 = linalg.generic {indexing_maps = [#map1, #map7, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%110, %arg18 : tensor<1x?x32xf32>, tensor<32xf32>) outs(%1 : tensor<1x?x32xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.mulf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x32xf32>
    %112 = linalg.generic {indexing_maps = [#map1, #map7, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%111, %arg22 : tensor<1x?x32xf32>, tensor<32xf32>) outs(%1 : tensor<1x?x32xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.addf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x32xf32>
    %collapsed_37 = tensor.collapse_shape %112 [[0, 1], [2]] : tensor<1x?x32xf32> into tensor<?x32xf32>
    %113 = tensor.empty() : tensor<32x80xf32>
    %transposed_38 = linalg.transpose ins(%arg3 : tensor<80x32xf32>) outs(%113 : tensor<32x80xf32>) permutation = [1, 0] 
    %114 = tensor.empty(%dim) : tensor<?x80xf32>
    %115 = linalg.fill ins(%cst_0 : f32) outs(%114 : tensor<?x80xf32>) -> tensor<?x80xf32>
    %116 = linalg.matmul ins(%collapsed_37, %transposed_38 : tensor<?x32xf32>, tensor<32x80xf32>) outs(%115 : tensor<?x80xf32>) -> tensor<?x80xf32>
    cf.assert %35, "negative values not allowed in new dimensions"
    %117 = tensor.empty(%dim) : tensor<?x80xf32>
    %118 = linalg.generic {indexing_maps = [#map13, #map4], iterator_types = ["parallel", "parallel"]} ins(%arg15 : tensor<80xf32>) outs(%117 : tensor<?x80xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<?x80xf32>
    cf.assert %true, "mismatched size for broadcast"
    %119 = linalg.generic {indexing_maps = [#map4, #map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%116, %118 : tensor<?x80xf32>, tensor<?x80xf32>) outs(%114 : tensor<?x80xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.addf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<?x80xf32>
    %expanded_39 = tensor.expand_shape %119 [[0, 1], [2]] output_shape [1, %dim, 80] : tensor<?x80xf32> into tensor<1x?x80xf32>
    %120 = tensor.empty(%dim) : tensor<1x?x80xf32>
    %121 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_39 : tensor<1x?x80xf32>) outs(%120 : tensor<1x?x80xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = arith.divf %in, %cst_14 : f32
      %231 = math.erf %230 : f32
      %232 = arith.addf %231, %cst_2 : f32
      %233 = arith.mulf %232, %cst_3 : f32
      %234 = arith.mulf %in, %233 : f32
      linalg.yield %234 : f32
    } -> tensor<1x?x80xf32>
    %collapsed_40 = tensor.collapse_shape %121 [[0, 1], [2]] : tensor<1x?x80xf32> into tensor<?x80xf32>
    %122 = tensor.empty() : tensor<80x32xf32>
    %transposed_41 = linalg.transpose ins(%arg4 : tensor<32x80xf32>) outs(%122 : tensor<80x32xf32>) permutation = [1, 0] 
    %123 = linalg.fill ins(%cst_0 : f32) outs(%5 : tensor<?x32xf32>) -> tensor<?x32xf32>
    %124 = linalg.matmul ins(%collapsed_40, %transposed_41 : tensor<?x80xf32>, tensor<80x32xf32>) outs(%123 : tensor<?x32xf32>) -> tensor<?x32xf32>
    cf.assert %35, "negative values not allowed in new dimensions"
    %125 = tensor.empty(%dim) : tensor<?x32xf32>
    %126 = linalg.generic {indexing_maps = [#map13, #map4], iterator_types = ["parallel", "parallel"]} ins(%arg16 : tensor<32xf32>) outs(%125 : tensor<?x32xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<?x32xf32>
    cf.assert %true, "mismatched size for broadcast"
    %127 = linalg.generic {indexing_maps = [#map4, #map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%124, %126 : tensor<?x32xf32>, tensor<?x32xf32>) outs(%5 : tensor<?x32xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.addf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<?x32xf32>
    %expanded_42 = tensor.expand_shape %127 [[0, 1], [2]] output_shape [1, %dim, 32] : tensor<?x32xf32> into tensor<1x?x32xf32>
    %128 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%96, %expanded_42 : tensor<1x?x32xf32>, tensor<1x?x32xf32>) outs(%1 : tensor<1x?x32xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.addf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x32xf32>
    %expanded_43 = tensor.expand_shape %4 [[0, 1]] output_shape [%dim, 1] : tensor<?xi64> into tensor<?x1xi64>
    %129 = tensor.empty(%dim) : tensor<?x4xf32>
    %130 = linalg.generic {indexing_maps = [#map14, #map13, #map4], iterator_types = ["parallel", "parallel"]} ins(%expanded_43, %cst_8 : tensor<?x1xi64>, tensor<4xf32>) outs(%129 : tensor<?x4xf32>) {
    ^bb0(%in: i64, %in_88: f32, %out: f32):
      %230 = arith.sitofp %in : i64 to f32
      %231 = arith.mulf %230, %in_88 : f32
      linalg.yield %231 : f32
    } -> tensor<?x4xf32>
    %concat = tensor.concat dim(1) %130, %130 : (tensor<?x4xf32>, tensor<?x4xf32>) -> tensor<?x8xf32>
    %131 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%128, %128 : tensor<1x?x32xf32>, tensor<1x?x32xf32>) outs(%1 : tensor<1x?x32xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.mulf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x32xf32>
    %132 = linalg.generic {indexing_maps = [#map1, #map6], iterator_types = ["parallel", "parallel", "reduction"]} ins(%131 : tensor<1x?x32xf32>) outs(%20 : tensor<1x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = arith.addf %in, %out : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x1xf32>
    %133 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%132 : tensor<1x?x1xf32>) outs(%18 : tensor<1x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = arith.divf %in, %cst_13 : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x1xf32>
    %134 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%133 : tensor<1x?x1xf32>) outs(%18 : tensor<1x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = arith.truncf %cst_7 : f64 to f32
      %231 = arith.addf %in, %230 : f32
      linalg.yield %231 : f32
    } -> tensor<1x?x1xf32>
    %135 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%134 : tensor<1x?x1xf32>) outs(%18 : tensor<1x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = math.rsqrt %in : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x1xf32>
    %136 = linalg.generic {indexing_maps = [#map1, #map6, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%128, %135 : tensor<1x?x32xf32>, tensor<1x?x1xf32>) outs(%1 : tensor<1x?x32xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.mulf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x32xf32>
    %137 = linalg.generic {indexing_maps = [#map1, #map7, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%136, %arg19 : tensor<1x?x32xf32>, tensor<32xf32>) outs(%1 : tensor<1x?x32xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.mulf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x32xf32>
    %transposed_44 = linalg.transpose ins(%arg5 : tensor<32x32xf32>) outs(%91 : tensor<32x32xf32>) permutation = [1, 0] 
    %collapsed_45 = tensor.collapse_shape %137 [[0, 1], [2]] : tensor<1x?x32xf32> into tensor<?x32xf32>
    %138 = linalg.matmul ins(%collapsed_45, %transposed_44 : tensor<?x32xf32>, tensor<32x32xf32>) outs(%123 : tensor<?x32xf32>) -> tensor<?x32xf32>
    %expanded_46 = tensor.expand_shape %138 [[0, 1], [2, 3]] output_shape [1, %dim, 4, 8] : tensor<?x32xf32> into tensor<1x?x4x8xf32>
    %transposed_47 = linalg.transpose ins(%expanded_46 : tensor<1x?x4x8xf32>) outs(%33 : tensor<1x4x?x8xf32>) permutation = [0, 2, 1, 3] 
    %139 = tensor.empty() : tensor<32x16xf32>
    %transposed_48 = linalg.transpose ins(%arg6 : tensor<16x32xf32>) outs(%139 : tensor<32x16xf32>) permutation = [1, 0] 
    %140 = tensor.empty(%dim) : tensor<?x16xf32>
    %141 = linalg.fill ins(%cst_0 : f32) outs(%140 : tensor<?x16xf32>) -> tensor<?x16xf32>
    %142 = linalg.matmul ins(%collapsed_45, %transposed_48 : tensor<?x32xf32>, tensor<32x16xf32>) outs(%141 : tensor<?x16xf32>) -> tensor<?x16xf32>
    %expanded_49 = tensor.expand_shape %142 [[0, 1], [2, 3]] output_shape [1, %dim, 2, 8] : tensor<?x16xf32> into tensor<1x?x2x8xf32>
    %143 = tensor.empty(%dim) : tensor<1x2x?x8xf32>
    %transposed_50 = linalg.transpose ins(%expanded_49 : tensor<1x?x2x8xf32>) outs(%143 : tensor<1x2x?x8xf32>) permutation = [0, 2, 1, 3] 
    %transposed_51 = linalg.transpose ins(%arg7 : tensor<16x32xf32>) outs(%139 : tensor<32x16xf32>) permutation = [1, 0] 
    %144 = linalg.matmul ins(%collapsed_45, %transposed_51 : tensor<?x32xf32>, tensor<32x16xf32>) outs(%141 : tensor<?x16xf32>) -> tensor<?x16xf32>
    %expanded_52 = tensor.expand_shape %144 [[0, 1], [2, 3]] output_shape [1, %dim, 2, 8] : tensor<?x16xf32> into tensor<1x?x2x8xf32>
    %transposed_53 = linalg.transpose ins(%expanded_52 : tensor<1x?x2x8xf32>) outs(%143 : tensor<1x2x?x8xf32>) permutation = [0, 2, 1, 3] 
    %145 = tensor.empty(%dim, %dim) : tensor<?x?xi64>
    %146 = linalg.generic {indexing_maps = [#map14, #map13, #map4], iterator_types = ["parallel", "parallel"]} ins(%expanded_43, %4 : tensor<?x1xi64>, tensor<?xi64>) outs(%145 : tensor<?x?xi64>) {
    ^bb0(%in: i64, %in_88: i64, %out: i64):
      %230 = arith.subi %in, %in_88 : i64
      linalg.yield %230 : i64
    } -> tensor<?x?xi64>
    %extracted_slice_54 = tensor.extract_slice %transposed_47[0, 0, 0, 0] [1, 4, %dim, 4] [1, 1, 1, 1] : tensor<1x4x?x8xf32> to tensor<1x4x?x4xf32>
    %extracted_slice_55 = tensor.extract_slice %transposed_47[0, 0, 0, 4] [1, 4, %dim, 4] [1, 1, 1, 1] : tensor<1x4x?x8xf32> to tensor<1x4x?x4xf32>
    %dim_56 = tensor.dim %130, %c0 : tensor<?x4xf32>
    %147 = tensor.empty(%dim_56) : tensor<?x8xf32>
    %148 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%concat : tensor<?x8xf32>) outs(%147 : tensor<?x8xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = math.cos %in : f32
      linalg.yield %230 : f32
    } -> tensor<?x8xf32>
    %149 = arith.cmpi eq, %dim, %dim_56 : index
    cf.assert %149, "mismatched size for broadcast"
    %150 = linalg.generic {indexing_maps = [#map8, #map15, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_47, %148 : tensor<1x4x?x8xf32>, tensor<?x8xf32>) outs(%33 : tensor<1x4x?x8xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.mulf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x4x?x8xf32>
    %151 = tensor.empty(%dim) : tensor<1x4x?x4xf32>
    %152 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice_55 : tensor<1x4x?x4xf32>) outs(%151 : tensor<1x4x?x4xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = arith.negf %in : f32
      linalg.yield %230 : f32
    } -> tensor<1x4x?x4xf32>
    %concat_57 = tensor.concat dim(3) %152, %extracted_slice_54 : (tensor<1x4x?x4xf32>, tensor<1x4x?x4xf32>) -> tensor<1x4x?x8xf32>
    %153 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%concat : tensor<?x8xf32>) outs(%147 : tensor<?x8xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = math.sin %in : f32
      linalg.yield %230 : f32
    } -> tensor<?x8xf32>
    %dim_58 = tensor.dim %152, %c2 : tensor<1x4x?x4xf32>
    %154 = arith.cmpi eq, %dim_58, %dim_56 : index
    cf.assert %154, "mismatched size for broadcast"
    %155 = tensor.empty(%dim_58) : tensor<1x4x?x8xf32>
    %156 = linalg.generic {indexing_maps = [#map8, #map15, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%concat_57, %153 : tensor<1x4x?x8xf32>, tensor<?x8xf32>) outs(%155 : tensor<1x4x?x8xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.mulf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x4x?x8xf32>
    %157 = arith.cmpi eq, %dim, %dim_58 : index
    cf.assert %157, "mismatched size for broadcast"
    %158 = linalg.generic {indexing_maps = [#map8, #map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%150, %156 : tensor<1x4x?x8xf32>, tensor<1x4x?x8xf32>) outs(%33 : tensor<1x4x?x8xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.addf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x4x?x8xf32>
    %extracted_slice_59 = tensor.extract_slice %transposed_50[0, 0, 0, 0] [1, 2, %dim, 4] [1, 1, 1, 1] : tensor<1x2x?x8xf32> to tensor<1x2x?x4xf32>
    %extracted_slice_60 = tensor.extract_slice %transposed_50[0, 0, 0, 4] [1, 2, %dim, 4] [1, 1, 1, 1] : tensor<1x2x?x8xf32> to tensor<1x2x?x4xf32>
    cf.assert %149, "mismatched size for broadcast"
    %159 = linalg.generic {indexing_maps = [#map8, #map15, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_50, %148 : tensor<1x2x?x8xf32>, tensor<?x8xf32>) outs(%143 : tensor<1x2x?x8xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.mulf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x2x?x8xf32>
    %160 = tensor.empty(%dim) : tensor<1x2x?x4xf32>
    %161 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice_60 : tensor<1x2x?x4xf32>) outs(%160 : tensor<1x2x?x4xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = arith.negf %in : f32
      linalg.yield %230 : f32
    } -> tensor<1x2x?x4xf32>
    %concat_61 = tensor.concat dim(3) %161, %extracted_slice_59 : (tensor<1x2x?x4xf32>, tensor<1x2x?x4xf32>) -> tensor<1x2x?x8xf32>
    %dim_62 = tensor.dim %161, %c2 : tensor<1x2x?x4xf32>
    %162 = arith.cmpi eq, %dim_62, %dim_56 : index
    cf.assert %162, "mismatched size for broadcast"
    %163 = tensor.empty(%dim_62) : tensor<1x2x?x8xf32>
    %164 = linalg.generic {indexing_maps = [#map8, #map15, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%concat_61, %153 : tensor<1x2x?x8xf32>, tensor<?x8xf32>) outs(%163 : tensor<1x2x?x8xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.mulf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x2x?x8xf32>
    %165 = arith.cmpi eq, %dim, %dim_62 : index
    cf.assert %165, "mismatched size for broadcast"
    %166 = linalg.generic {indexing_maps = [#map8, #map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%159, %164 : tensor<1x2x?x8xf32>, tensor<1x2x?x8xf32>) outs(%143 : tensor<1x2x?x8xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.addf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x2x?x8xf32>
    %167 = tensor.empty(%dim) : tensor<1x2x2x?x8xf32>
    %168 = linalg.generic {indexing_maps = [#map16, #map17], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]} ins(%166 : tensor<1x2x?x8xf32>) outs(%167 : tensor<1x2x2x?x8xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<1x2x2x?x8xf32>
    %collapsed_63 = tensor.collapse_shape %168 [[0], [1, 2], [3], [4]] : tensor<1x2x2x?x8xf32> into tensor<1x4x?x8xf32>
    %169 = linalg.generic {indexing_maps = [#map16, #map17], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]} ins(%transposed_53 : tensor<1x2x?x8xf32>) outs(%167 : tensor<1x2x2x?x8xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<1x2x2x?x8xf32>
    %collapsed_64 = tensor.collapse_shape %169 [[0], [1, 2], [3], [4]] : tensor<1x2x2x?x8xf32> into tensor<1x4x?x8xf32>
    %170 = tensor.empty(%dim, %dim) : tensor<?x?xi1>
    %171 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%146 : tensor<?x?xi64>) outs(%170 : tensor<?x?xi1>) {
    ^bb0(%in: i64, %out: i1):
      %230 = arith.cmpi sge, %in, %c0_i64 : i64
      linalg.yield %230 : i1
    } -> tensor<?x?xi1>
    %172 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%146 : tensor<?x?xi64>) outs(%170 : tensor<?x?xi1>) {
    ^bb0(%in: i64, %out: i1):
      %230 = arith.cmpi slt, %in, %c20_i64 : i64
      linalg.yield %230 : i1
    } -> tensor<?x?xi1>
    %173 = linalg.generic {indexing_maps = [#map4, #map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%171, %172 : tensor<?x?xi1>, tensor<?x?xi1>) outs(%170 : tensor<?x?xi1>) {
    ^bb0(%in: i1, %in_88: i1, %out: i1):
      %230 = arith.andi %in, %in_88 : i1
      linalg.yield %230 : i1
    } -> tensor<?x?xi1>
    %174 = tensor.empty(%dim, %dim) : tensor<?x?xf32>
    %175 = linalg.generic {indexing_maps = [#map4, #map18, #map18, #map4], iterator_types = ["parallel", "parallel"]} ins(%173, %cst_4, %cst_5 : tensor<?x?xi1>, tensor<f32>, tensor<f32>) outs(%174 : tensor<?x?xf32>) {
    ^bb0(%in: i1, %in_88: f32, %in_89: f32, %out: f32):
      %230 = arith.select %in, %in_88, %in_89 : f32
      linalg.yield %230 : f32
    } -> tensor<?x?xf32>
    %176 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%158 : tensor<1x4x?x8xf32>) outs(%33 : tensor<1x4x?x8xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = arith.truncf %cst_6 : f64 to f32
      %231 = arith.mulf %in, %230 : f32
      linalg.yield %231 : f32
    } -> tensor<1x4x?x8xf32>
    %transposed_65 = linalg.transpose ins(%collapsed_63 : tensor<1x4x?x8xf32>) outs(%34 : tensor<1x4x8x?xf32>) permutation = [0, 1, 3, 2] 
    %177 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_65 : tensor<1x4x8x?xf32>) outs(%34 : tensor<1x4x8x?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = arith.truncf %cst_6 : f64 to f32
      %231 = arith.mulf %in, %230 : f32
      linalg.yield %231 : f32
    } -> tensor<1x4x8x?xf32>
    cf.assert %35, "unimplemented: dynamic negative broadcast sizes"
    %178 = linalg.generic {indexing_maps = [#map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%36 : tensor<1x4x?x8xf32>) {
    ^bb0(%out: f32):
      %230 = linalg.index 1 : index
      %231 = linalg.index 2 : index
      %232 = linalg.index 3 : index
      %233 = arith.cmpi eq, %dim, %c1 : index
      %234 = arith.select %233, %c0, %231 : index
      %extracted = tensor.extract %176[%c0, %230, %234, %232] : tensor<1x4x?x8xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x4x?x8xf32>
    %collapsed_66 = tensor.collapse_shape %178 [[0, 1], [2], [3]] : tensor<1x4x?x8xf32> into tensor<4x?x8xf32>
    cf.assert %35, "unimplemented: dynamic negative broadcast sizes"
    %179 = linalg.generic {indexing_maps = [#map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%38 : tensor<1x4x8x?xf32>) {
    ^bb0(%out: f32):
      %230 = linalg.index 1 : index
      %231 = linalg.index 2 : index
      %232 = linalg.index 3 : index
      %233 = arith.cmpi eq, %dim, %c1 : index
      %234 = arith.select %233, %c0, %232 : index
      %extracted = tensor.extract %177[%c0, %230, %231, %234] : tensor<1x4x8x?xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x4x8x?xf32>
    %collapsed_67 = tensor.collapse_shape %179 [[0, 1], [2], [3]] : tensor<1x4x8x?xf32> into tensor<4x8x?xf32>
    %180 = linalg.batch_matmul ins(%collapsed_66, %collapsed_67 : tensor<4x?x8xf32>, tensor<4x8x?xf32>) outs(%41 : tensor<4x?x?xf32>) -> tensor<4x?x?xf32>
    cf.assert %51, "must have at most one inferred (negative) dimension"
    %reshape_68 = tensor.reshape %180(%from_elements) : (tensor<4x?x?xf32>, tensor<4xi64>) -> tensor<1x4x?x?xf32>
    %181 = arith.cmpi eq, %55, %dim : index
    cf.assert %181, "mismatched size for broadcast"
    cf.assert %181, "mismatched size for broadcast"
    %182 = linalg.generic {indexing_maps = [#map8, #map15, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%reshape_68, %175 : tensor<1x4x?x?xf32>, tensor<?x?xf32>) outs(%56 : tensor<1x4x?x?xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.addf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x4x?x?xf32>
    %183 = tensor.empty(%55) : tensor<1x4x?xi64>
    %184 = linalg.fill ins(%c0_i64 : i64) outs(%183 : tensor<1x4x?xi64>) -> tensor<1x4x?xi64>
    %185 = tensor.empty(%55) : tensor<1x4x?xf32>
    %186 = linalg.fill ins(%cst_1 : f32) outs(%185 : tensor<1x4x?xf32>) -> tensor<1x4x?xf32>
    %187:2 = linalg.generic {indexing_maps = [#map8, #map11, #map11], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%182 : tensor<1x4x?x?xf32>) outs(%186, %184 : tensor<1x4x?xf32>, tensor<1x4x?xi64>) {
    ^bb0(%in: f32, %out: f32, %out_88: i64):
      %230 = linalg.index 3 : index
      %231 = arith.index_cast %230 : index to i64
      %232 = arith.maximumf %in, %out : f32
      %233 = arith.cmpf ogt, %in, %out : f32
      %234 = arith.select %233, %231, %out_88 : i64
      linalg.yield %232, %234 : f32, i64
    } -> (tensor<1x4x?xf32>, tensor<1x4x?xi64>)
    %expanded_69 = tensor.expand_shape %187#0 [[0], [1], [2, 3]] output_shape [1, 4, %55, 1] : tensor<1x4x?xf32> into tensor<1x4x?x1xf32>
    %188 = linalg.generic {indexing_maps = [#map8, #map12, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%182, %expanded_69 : tensor<1x4x?x?xf32>, tensor<1x4x?x1xf32>) outs(%56 : tensor<1x4x?x?xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.subf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x4x?x?xf32>
    %189 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%188 : tensor<1x4x?x?xf32>) outs(%56 : tensor<1x4x?x?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = math.exp %in : f32
      linalg.yield %230 : f32
    } -> tensor<1x4x?x?xf32>
    %190 = tensor.empty(%55) : tensor<1x4x?x1xf32>
    %191 = linalg.fill ins(%cst_0 : f32) outs(%190 : tensor<1x4x?x1xf32>) -> tensor<1x4x?x1xf32>
    %192 = linalg.generic {indexing_maps = [#map8, #map12], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%189 : tensor<1x4x?x?xf32>) outs(%191 : tensor<1x4x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = arith.addf %in, %out : f32
      linalg.yield %230 : f32
    } -> tensor<1x4x?x1xf32>
    %193 = linalg.generic {indexing_maps = [#map8, #map12, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%189, %192 : tensor<1x4x?x?xf32>, tensor<1x4x?x1xf32>) outs(%56 : tensor<1x4x?x?xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.divf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x4x?x?xf32>
    %194 = tensor.empty(%55, %55) : tensor<1x4x?x?xi1>
    %195 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%182 : tensor<1x4x?x?xf32>) outs(%194 : tensor<1x4x?x?xi1>) {
    ^bb0(%in: f32, %out: i1):
      %230 = arith.extf %in : f32 to f64
      %231 = arith.cmpf oeq, %230, %cst_9 : f64
      linalg.yield %231 : i1
    } -> tensor<1x4x?x?xi1>
    %196 = tensor.empty(%55) : tensor<1x4x?x1xi1>
    %197 = linalg.fill ins(%true : i1) outs(%196 : tensor<1x4x?x1xi1>) -> tensor<1x4x?x1xi1>
    %198 = linalg.generic {indexing_maps = [#map8, #map12], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%195 : tensor<1x4x?x?xi1>) outs(%197 : tensor<1x4x?x1xi1>) {
    ^bb0(%in: i1, %out: i1):
      %230 = arith.andi %in, %out : i1
      linalg.yield %230 : i1
    } -> tensor<1x4x?x1xi1>
    %199 = arith.cmpi sge, %54, %c0_i64 : i64
    cf.assert %199, "negative values not allowed in new dimensions"
    %200 = arith.index_cast %54 : i64 to index
    cf.assert %199, "negative values not allowed in new dimensions"
    %201 = tensor.empty(%200, %200) : tensor<1x4x?x?xf32>
    %202 = linalg.generic {indexing_maps = [#map10, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%cst_4 : tensor<f32>) outs(%201 : tensor<1x4x?x?xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<1x4x?x?xf32>
    %203 = arith.cmpi eq, %55, %200 : index
    cf.assert %203, "mismatched size for broadcast"
    %204 = arith.cmpi eq, %200, %55 : index
    cf.assert %204, "mismatched size for broadcast"
    %205 = tensor.empty(%55, %200) : tensor<1x4x?x?xf32>
    %206 = linalg.generic {indexing_maps = [#map12, #map8, #map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%198, %202, %193 : tensor<1x4x?x1xi1>, tensor<1x4x?x?xf32>, tensor<1x4x?x?xf32>) outs(%205 : tensor<1x4x?x?xf32>) {
    ^bb0(%in: i1, %in_88: f32, %in_89: f32, %out: f32):
      %230 = arith.select %in, %in_88, %in_89 : f32
      linalg.yield %230 : f32
    } -> tensor<1x4x?x?xf32>
    cf.assert %35, "unimplemented: dynamic negative broadcast sizes"
    cf.assert %35, "unimplemented: dynamic negative broadcast sizes"
    %207 = linalg.generic {indexing_maps = [#map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%83 : tensor<1x4x?x?xf32>) {
    ^bb0(%out: f32):
      %230 = linalg.index 1 : index
      %231 = linalg.index 2 : index
      %232 = linalg.index 3 : index
      %233 = arith.cmpi eq, %55, %c1 : index
      %234 = arith.select %233, %c0, %231 : index
      %235 = arith.cmpi eq, %200, %c1 : index
      %236 = arith.select %235, %c0, %232 : index
      %extracted = tensor.extract %206[%c0, %230, %234, %236] : tensor<1x4x?x?xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x4x?x?xf32>
    cf.assert %51, "must have at most one inferred (negative) dimension"
    %reshape_70 = tensor.reshape %207(%from_elements_29) : (tensor<1x4x?x?xf32>, tensor<3xi64>) -> tensor<4x?x?xf32>
    cf.assert %35, "unimplemented: dynamic negative broadcast sizes"
    %208 = linalg.generic {indexing_maps = [#map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%36 : tensor<1x4x?x8xf32>) {
    ^bb0(%out: f32):
      %230 = linalg.index 1 : index
      %231 = linalg.index 2 : index
      %232 = linalg.index 3 : index
      %233 = arith.cmpi eq, %dim, %c1 : index
      %234 = arith.select %233, %c0, %231 : index
      %extracted = tensor.extract %collapsed_64[%c0, %230, %234, %232] : tensor<1x4x?x8xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x4x?x8xf32>
    %collapsed_71 = tensor.collapse_shape %208 [[0, 1], [2], [3]] : tensor<1x4x?x8xf32> into tensor<4x?x8xf32>
    cf.assert %86, "mismatching contracting dimension"
    %209 = linalg.batch_matmul ins(%reshape_70, %collapsed_71 : tensor<4x?x?xf32>, tensor<4x?x8xf32>) outs(%88 : tensor<4x?x8xf32>) -> tensor<4x?x8xf32>
    %expanded_72 = tensor.expand_shape %209 [[0, 1], [2], [3]] output_shape [1, 4, %55, 8] : tensor<4x?x8xf32> into tensor<1x4x?x8xf32>
    %transposed_73 = linalg.transpose ins(%expanded_72 : tensor<1x4x?x8xf32>) outs(%90 : tensor<1x?x4x8xf32>) permutation = [0, 2, 1, 3] 
    %transposed_74 = linalg.transpose ins(%arg8 : tensor<32x32xf32>) outs(%91 : tensor<32x32xf32>) permutation = [1, 0] 
    %collapsed_75 = tensor.collapse_shape %transposed_73 [[0, 1], [2, 3]] : tensor<1x?x4x8xf32> into tensor<?x32xf32>
    %210 = linalg.matmul ins(%collapsed_75, %transposed_74 : tensor<?x32xf32>, tensor<32x32xf32>) outs(%93 : tensor<?x32xf32>) -> tensor<?x32xf32>
    %expanded_76 = tensor.expand_shape %210 [[0, 1], [2]] output_shape [1, %55, 32] : tensor<?x32xf32> into tensor<1x?x32xf32>
    cf.assert %95, "mismatched size for broadcast"
    %211 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%128, %expanded_76 : tensor<1x?x32xf32>, tensor<1x?x32xf32>) outs(%1 : tensor<1x?x32xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.addf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x32xf32>
    %212 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%211, %211 : tensor<1x?x32xf32>, tensor<1x?x32xf32>) outs(%1 : tensor<1x?x32xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.mulf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x32xf32>
    %213 = linalg.generic {indexing_maps = [#map1, #map6], iterator_types = ["parallel", "parallel", "reduction"]} ins(%212 : tensor<1x?x32xf32>) outs(%20 : tensor<1x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = arith.addf %in, %out : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x1xf32>
    %214 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%213 : tensor<1x?x1xf32>) outs(%18 : tensor<1x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = arith.divf %in, %cst_13 : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x1xf32>
    %215 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%214 : tensor<1x?x1xf32>) outs(%18 : tensor<1x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = arith.truncf %cst_7 : f64 to f32
      %231 = arith.addf %in, %230 : f32
      linalg.yield %231 : f32
    } -> tensor<1x?x1xf32>
    %216 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%215 : tensor<1x?x1xf32>) outs(%18 : tensor<1x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = math.rsqrt %in : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x1xf32>
    %217 = linalg.generic {indexing_maps = [#map1, #map6, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%211, %216 : tensor<1x?x32xf32>, tensor<1x?x1xf32>) outs(%1 : tensor<1x?x32xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.mulf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x32xf32>
    %218 = linalg.generic {indexing_maps = [#map1, #map7, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%217, %arg20 : tensor<1x?x32xf32>, tensor<32xf32>) outs(%1 : tensor<1x?x32xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.mulf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x32xf32>
    %transposed_77 = linalg.transpose ins(%arg9 : tensor<80x32xf32>) outs(%113 : tensor<32x80xf32>) permutation = [1, 0] 
    %collapsed_78 = tensor.collapse_shape %218 [[0, 1], [2]] : tensor<1x?x32xf32> into tensor<?x32xf32>
    %219 = linalg.matmul ins(%collapsed_78, %transposed_77 : tensor<?x32xf32>, tensor<32x80xf32>) outs(%115 : tensor<?x80xf32>) -> tensor<?x80xf32>
    %expanded_79 = tensor.expand_shape %219 [[0, 1], [2]] output_shape [1, %dim, 80] : tensor<?x80xf32> into tensor<1x?x80xf32>
    %220 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_79 : tensor<1x?x80xf32>) outs(%120 : tensor<1x?x80xf32>) {
    ^bb0(%in: f32, %out: f32):
      %230 = arith.negf %in : f32
      %231 = math.exp %230 : f32
      %232 = arith.addf %231, %cst_2 : f32
      %233 = arith.divf %cst_2, %232 : f32
      linalg.yield %233 : f32
    } -> tensor<1x?x80xf32>
    %221 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_79, %220 : tensor<1x?x80xf32>, tensor<1x?x80xf32>) outs(%120 : tensor<1x?x80xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.mulf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x80xf32>
    %transposed_80 = linalg.transpose ins(%arg10 : tensor<80x32xf32>) outs(%113 : tensor<32x80xf32>) permutation = [1, 0] 
    %222 = linalg.matmul ins(%collapsed_78, %transposed_80 : tensor<?x32xf32>, tensor<32x80xf32>) outs(%115 : tensor<?x80xf32>) -> tensor<?x80xf32>
    %expanded_81 = tensor.expand_shape %222 [[0, 1], [2]] output_shape [1, %dim, 80] : tensor<?x80xf32> into tensor<1x?x80xf32>
    %223 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%221, %expanded_81 : tensor<1x?x80xf32>, tensor<1x?x80xf32>) outs(%120 : tensor<1x?x80xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.mulf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x80xf32>
    %transposed_82 = linalg.transpose ins(%arg11 : tensor<32x80xf32>) outs(%122 : tensor<80x32xf32>) permutation = [1, 0] 
    %collapsed_83 = tensor.collapse_shape %223 [[0, 1], [2]] : tensor<1x?x80xf32> into tensor<?x80xf32>
    %224 = linalg.matmul ins(%collapsed_83, %transposed_82 : tensor<?x80xf32>, tensor<80x32xf32>) outs(%123 : tensor<?x32xf32>) -> tensor<?x32xf32>
    %expanded_84 = tensor.expand_shape %224 [[0, 1], [2]] output_shape [1, %dim, 32] : tensor<?x32xf32> into tensor<1x?x32xf32>
    %225 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%211, %expanded_84 : tensor<1x?x32xf32>, tensor<1x?x32xf32>) outs(%1 : tensor<1x?x32xf32>) {
    ^bb0(%in: f32, %in_88: f32, %out: f32):
      %230 = arith.addf %in, %in_88 : f32
      linalg.yield %230 : f32
    } -> tensor<1x?x32xf32>
    %226 = tensor.empty() : tensor<32x131xf32>
    %transposed_85 = linalg.transpose ins(%arg12 : tensor<131x32xf32>) outs(%226 : tensor<32x131xf32>) permutation = [1, 0] 
    %collapsed_86 = tensor.collapse_shape %225 [[0, 1], [2]] : tensor<1x?x32xf32> into tensor<?x32xf32>
    %227 = tensor.empty(%dim) : tensor<?x131xf32>
    %228 = linalg.fill ins(%cst_0 : f32) outs(%227 : tensor<?x131xf32>) -> tensor<?x131xf32>
    %229 = linalg.matmul ins(%collapsed_86, %transposed_85 : tensor<?x32xf32>, tensor<32x131xf32>) outs(%228 : tensor<?x131xf32>) -> tensor<?x131xf32>
    %expanded_87 = tensor.expand_shape %229 [[0, 1], [2]] output_shape [1, %dim, 131] : tensor<?x131xf32> into tensor<1x?x131xf32>
    return %expanded_87 : tensor<1x?x131xf32>
  }
}

{-#
  dialect_resources: {
    builtin: {
      torch_tensor_4_torch.float32: "0x040000000000803F9BE8A13ECDCCCC3DE286013D",
      torch_tensor_1_1_96_96_torch.uint8: "0x01000000010000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010100000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010100000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010100000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010100000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010100000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010100000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010100000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010100000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010100000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010100000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010100000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010100000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010100000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010100000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010100000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010100000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010100000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010100000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101000000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010000000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010100000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101000000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010000000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010100000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101000000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010000000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010100000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101000000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010000000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010100000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101000000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010000000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010100000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101000000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010000000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010100000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101000000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010000000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010100000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101000000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010000000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010100000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101000000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010000000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010100000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101000000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010000000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010100000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101000000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010000000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010100000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101000000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010000000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010100000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101000000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010000000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010100000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101000000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010000010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010100010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101"
    }
  }
#-}
