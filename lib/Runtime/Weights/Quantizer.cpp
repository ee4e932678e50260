#include "graft/Runtime/Quantizer.h"

#include "Execution/LoneKernel.h"
#include "Operands/OperandReader.h"

#include <nlohmann/json.hpp>

namespace graft::runtime {

OwnedTensor allocateTensor(Backend &backend, const TensorType &type, int64_t rows) {
  if (!isWellFormed(type) || rows < 0 || rows > kMaxTokenCapacity)
    throw InputError("cannot make a tensor of type ", type.str(), " with ", rows,
                     " rows and blocks of ", type.block);
  Backend::Memory memory = backend.allocate(type.bytes(std::max<int64_t>(rows, 1)));
  std::byte *data = memory.get();
  return {{type, data}, std::move(memory)};
}

OwnedTensor quantize(Backend &backend, const Tensor &matrix, ElementType format, int64_t block,
                     std::optional<int64_t> seed) {
  OwnedTensor packed = allocateTensor(backend, {format, matrix.type.shape, block});
  nlohmann::json attributes = nlohmann::json::object();
  if (seed)
    attributes["seed"] = *seed;
  runAlone(backend, {"quantize", {matrix}, {packed}, &attributes});
  return packed;
}

OwnedTensor dequantize(Backend &backend, const Tensor &packed, ElementType element) {
  OwnedTensor matrix = allocateTensor(backend, {element, packed.type.shape});
  runAlone(backend, {"dequantize", {packed}, {matrix}});
  return matrix;
}

OwnedTensor dequantizeRows(Backend &backend, const Tensor &packed, std::span<const int32_t> rows,
                           ElementType element) {
  if (packed.type.rank() != 2)
    throw InputError("cannot take rows of ", packed.type.str(), ", which is not a matrix");
  const int64_t count = std::ssize(rows);
  const OwnedTensor indices = allocateTensor(backend, {ElementType::I32, {kTokenDim}}, count);
  backend.copyToDevice(indices.data, std::as_bytes(rows));
  OwnedTensor result = allocateTensor(backend, {element, {kTokenDim, packed.type.shape[1]}}, count);
  runAlone(backend, {"embedding", {packed, indices}, {result}}, count);
  return result;
}

} // namespace graft::runtime
