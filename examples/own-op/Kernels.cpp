// The ops' CPU kernels, and the entry point of `--load-kernels`. Nothing here knows of MLIR.

#include "graft/Runtime/Error.h"
#include "graft/Runtime/KernelRegistry.h"

#include <nlohmann/json.hpp>

#include <array>
#include <bit>
#include <cmath>

using namespace graft::runtime;

namespace {

// Graft's precision pass may make any of the tensors bf16, which is the upper half of an f32.

float load(const Tensor &tensor, int64_t index) {
  if (tensor.type.element == ElementType::F32)
    return tensor.as<float>()[index];
  return std::bit_cast<float>(uint32_t{tensor.as<uint16_t>()[index]} << 16);
}

void store(const Tensor &tensor, int64_t index, float value) {
  if (tensor.type.element == ElementType::F32) {
    tensor.as<float>()[index] = value;
    return;
  }
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t nearestEven = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  tensor.as<uint16_t>()[index] = std::isnan(value) ? 0x7FC0 : nearestEven;
}

/// The inputs and then the outputs. A program is a file, so nothing in it is taken on trust.
std::vector<Tensor> readTensors(const KernelRequest &request, size_t inputs, size_t outputs) {
  std::vector<Tensor> tensors;
  for (const std::optional<Tensor> &input : request.inputs)
    if (input)
      tensors.push_back(*input);
  if (tensors.size() != inputs || request.outputs.size() != outputs)
    throw InputError("expected ", inputs, " inputs and ", outputs, " outputs");
  tensors.insert(tensors.end(), request.outputs.begin(), request.outputs.end());
  for (const Tensor &tensor : tensors) {
    const TensorType &type = tensor.type;
    if (type.shape != tensors.front().type.shape ||
        (type.element != ElementType::F32 && type.element != ElementType::BF16))
      throw InputError("expected f32 or bf16 tensors of one shape, but one is ", type.str());
  }
  return tensors;
}

/// An output may be an input too, so `Compute` reads an element before it writes it.
template <size_t Inputs, size_t Outputs, void Compute(const Tensor *, int64_t, float)>
class Elementwise final : public Kernel {
public:
  explicit Elementwise(const KernelRequest &request)
      : tensors(readTensors(request, Inputs, Outputs)),
        beta(request.attributes->at("beta").get<float>()) {}

  void run(const Rows &rows, std::byte * /*workspace*/) override {
    const int64_t elements = tensors.front().type.elements(rows.tokens());
    for (int64_t index = 0; index < elements; ++index)
      Compute(tensors.data(), index, beta);
  }

private:
  std::vector<Tensor> tensors;
  float beta;
};

float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

void swiglu(const Tensor *tensors, int64_t index, float beta) {
  const float gate = load(tensors[0], index), up = load(tensors[1], index);
  store(tensors[2], index, gate * sigmoid(beta * gate) * up);
}

void swigluGrad(const Tensor *tensors, int64_t index, float beta) {
  const float gradient = load(tensors[0], index);
  const float gate = load(tensors[1], index), up = load(tensors[2], index);
  const float share = sigmoid(beta * gate);
  store(tensors[3], index, gradient * up * share * (1 + beta * gate * (1 - share)));
  store(tensors[4], index, gradient * gate * share);
}

template <typename T> std::unique_ptr<Kernel> create(const KernelRequest &request) {
  return std::make_unique<T>(request);
}

constexpr std::array<CpuKernelDefinition, 2> kKernels{{
    {"own.swiglu", create<Elementwise<2, 1, swiglu>>},
    {"own.swiglu_grad", create<Elementwise<3, 2, swigluGrad>>},
}};

} // namespace

const KernelLibrary *graftKernelLibrary() {
  static constexpr KernelLibrary kLibrary{.cpuKernels = kKernels};
  return &kLibrary;
}
