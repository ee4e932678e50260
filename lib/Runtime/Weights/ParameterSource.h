// Where a parameter's values come from: a file, or the seed.

#ifndef GRAFT_LIB_RUNTIME_WEIGHTS_PARAMETERSOURCE_H
#define GRAFT_LIB_RUNTIME_WEIGHTS_PARAMETERSOURCE_H

#include "PackedSource.h"
#include "Readers.h"

#include "graft/Runtime/Weights.h"

namespace graft::runtime {

/// A parameter's elements, or a part of them. Cuts apply to the order that the file has, so that
/// only the part is read. It refers to `sources`.
class ParameterSource {
public:
  ParameterSource(const Program &program, const Parameter &parameter, const WeightSources &sources,
                  uint64_t seed = 0);
  ParameterSource(ElementReader read, std::vector<int64_t> shape)
      : read(std::move(read)), shape(std::move(shape)) {}

  void keepOnly(Split split);
  /// Keeps those of `rows` along dim 0 that there are.
  void keepRows(Interval rows);
  /// Gives zeros past the last element.
  ElementReader reader() const;

private:
  int64_t findStoredDim(int64_t dim) const;

  /// Both are in the file's order.
  ElementReader read;
  std::vector<int64_t> shape;
  bool isTransposed = false;
};

/// The whole of a quantized parameter: as the file has it, or else as `backend` quantizes it.
std::unique_ptr<PackedSource> openQuantized(Backend &backend, const Program &program,
                                            const Parameter &parameter,
                                            const WeightSources &sources, uint64_t seed = 0);

/// Whether `stored` has the transpose of a parameter of `type`, or of each of its experts.
bool isStoredTransposed(const Parameter &parameter, const TensorType &type,
                        const StoredTensor &stored);

/// A tensor's values, in the file's order. It refers to `stored`.
ElementReader readerOf(const StoredTensor &stored);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_WEIGHTS_PARAMETERSOURCE_H
