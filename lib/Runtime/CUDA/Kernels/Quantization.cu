// `quantize` and `dequantize`.

#include "CUDA/Kernels.h"
#include "CUDA/Matmul/Gemm.h"
#include "CUDA/UsualArrays.h"
#include "Operands/Quantization.h"
#include "Packed.h"
#include "Weights.h"

namespace graft::runtime::cuda {
namespace {

/// A thread takes a block, and reads it twice.
__global__ void quantizeBlocks(Array values, int64_t elements, Format format, int64_t block,
                               Rounding rounding, uint8_t *codes, std::byte *scales) {
  awaitEarlierKernels();
  const int64_t first = myItem() * block;
  if (first >= elements)
    return;
  const int64_t end = first + block < elements ? first + block : elements;
  // As integers, magnitudes keep their order, and NaN comes last.
  uint32_t largest = 0;
  for (int64_t at = first; at < end; at += kPackElements)
    for (const float value : values.loadPack(at, packCount(at, end)).values) {
      const uint32_t magnitude = __float_as_uint(value) & ~codec::kSignBit;
      largest = magnitude > largest ? magnitude : largest;
    }
  const codec::BlockScale scale =
      codec::scaleBlock(format, __uint_as_float(largest), end - first == block);
  codec::writeScale(format, scales, myItem(), scale.scale);

  const uint32_t padding = codec::paddingCode(format);
  for (int64_t at = first; at < end; at += kPackElements) {
    const int count = packCount(at, end);
    // One at a time from the cache: a pack that a loop indexes would lie in local memory.
    codec::writeWord(format, codes + at / kPackElements * format.bits, count, [&](int index) {
      const uint32_t noise = rounding.isStochastic ? rounding.noiseAt(at + index) : 0;
      return index < count ? codec::encode(format, scale, values.load(at + index),
                                           rounding.isStochastic, noise)
                           : padding;
    });
  }
}

constexpr int kPacksAtOnce = 4;

template <typename A, typename Weight>
__global__ void dequantizePacks(Weight weight, typename A::Activations result, int64_t elements) {
  awaitEarlierKernels();
  const int64_t stride = int64_t{blockDim.x} * kPackElements;
  const auto load = [&](int64_t first, int count) { return weight.loadPack(first, count); };
  LoadedPacks<A, kPacksAtOnce, decltype(load)>(stride * kPacksAtOnce * blockIdx.x +
                                                   int64_t{threadIdx.x} * kPackElements,
                                               stride, elements, load)
      .forEach([&](const Pack &pack, int64_t first, int count) {
        result.storePack(first, count, pack);
      });
}

} // namespace

void dequantizeInto(Context &context, const float *levels, const Tensor &packed, Array result) {
  const int64_t elements = packed.type.staticElements();
  const Packed weight(packed, levels);
  chooseArrays(elements, {result}, {}, [&]<typename A>(A) {
    const auto expand = [&]<typename Weight>(const Weight &source) {
      launch(dequantizePacks<A, Weight>, overPacks(1, ceilDiv(elements, kPacksAtOnce)),
             context.getStream(), source, result, elements);
    };
    if constexpr (std::is_same_v<A, UsualArrays>) {
      if (NestedNibbles::takes(weight))
        return expand(NestedNibbles(weight));
      if (PlainNibbles::takes(weight))
        return expand(PlainNibbles(weight));
      if (MicroscaledNibbles::takes(weight))
        return expand(MicroscaledNibbles(weight));
    }
    expand(weight);
  });
}

Launch buildQuantize(KernelBuilder &builder) {
  const QuantizeOperands op = readQuantize(builder);
  return [=, &context = builder.context()](const Rows &, std::byte *) {
    const TensorType &type = op.result.type;
    const PackedLayout layout = type.layout();
    launch(quantizeBlocks, overItems(layout.blocks), context.getStream(), Array(op.input),
           type.staticElements(), formatOf(type.element), type.block, op.rounding,
           op.result.as<uint8_t>(), op.result.data + layout.scalesOffset);
  };
}

Launch buildDequantize(KernelBuilder &builder) {
  const ops::Dequantize op(builder);
  const float *levels = builder.products().getLevels();
  return [=, &context = builder.context()](const Rows &, std::byte *) {
    dequantizeInto(context, levels, op.input, Array(op.result));
  };
}

} // namespace graft::runtime::cuda
