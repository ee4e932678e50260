#include "graft/Runtime/Conversion.h"

#include "IO/Dtypes.h"
#include "IO/ErrorPlace.h"
#include "MergedMatrix.h"
#include "Narrowing.h"
#include "Shards.h"
#include "UnusedTensors.h"
#include "Weights/ParameterSource.h"
#include "Weights/TokenRows.h"

#include "graft/Runtime/Random.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <ostream>

namespace graft::runtime {
namespace {

constexpr int64_t kPieceElements = int64_t{1} << 18;

template <typename Body> void forEachPiece(int64_t count, const Body &body) {
  for (int64_t first = 0; first < count; first += kPieceElements)
    body(first, std::min(kPieceElements, count - first));
}

std::optional<ElementType> floatTypeOf(const std::string &dtype) {
  for (const ElementType type : {ElementType::F32, ElementType::F16, ElementType::BF16})
    if (dtypeOf(type) == dtype)
      return type;
  return std::nullopt;
}

/// The least magnitude that rounds to infinity.
float overflowOf(ElementType type) {
  return type == ElementType::F32 ? INFINITY : (type == ElementType::F16 ? 65520 : 0x1.ffp127F);
}

/// What the program never reads may be infinite on purpose, as the limits of a clamp are.
enum class Infinities : uint8_t { Refused, Kept };

uint64_t keyOfName(const std::string &name) {
  uint64_t key = 0;
  for (const char letter : name)
    key = deriveKey(key, static_cast<unsigned char>(letter));
  return key;
}

class Converter {
public:
  Converter(const Conversion &conversion, Backend &backend, std::ostream &events)
      : conversion(conversion), backend(backend), events(events),
        program(loadProgram(conversion.program)),
        sources(findWeights(program, conversion.model, conversion.adapter, conversion.passedOn)) {}

  void run() {
    for (const ConvertedTensor &tensor : conversion.tensors)
      planTensor(tensor);
    std::set<std::string> unchanged(sources.unusedKeys.begin(), sources.unusedKeys.end());
    for (const UnusedTensor &tensor : conversion.unused) {
      if (unchanged.erase(tensor.name) == 0)
        throw InputError(tensor.name, " is not one of the model's unused tensors");
      planUnused(tensor);
    }
    for (const std::string &key : unchanged)
      planCopy(key, sources.model.at(key), sources.model.at(key), Infinities::Kept);
    for (const std::string &key : sources.derivedKeys)
      planBytes(key, sources.model.at(key), sources.model.at(key));
    writeShards(conversion.output, groups, conversion.shardBytes);
  }

private:
  /// Fills its tensors, and returns what it has to say about them.
  using Producer = std::function<nlohmann::json(const TensorSink &sink)>;

  const Parameter &findParameter(const std::string &name) const {
    const auto found = std::ranges::find(program.parameters, name, &Parameter::name);
    if (found == program.parameters.end() || !sources.byParameter.contains(name))
      throw InputError(conversion.program, " loads no parameter ", name);
    return *found;
  }

  /// The model's tensor that a parameter is, or replaces.
  const StoredTensor &findOriginal(const Parameter &parameter) const {
    for (const std::string &key : parameter.initBound ? parameter.initKeys : parameter.keys)
      if (const auto found = sources.model.find(key); found != sources.model.end())
        return found->second;
    throw InputError(parameter.name, " is not one of the model's tensors");
  }

  void plan(std::vector<TensorToWrite> tensors, const StoredTensor &original, Producer produce) {
    groups.push_back({std::move(tensors), nullptr});
    groups.back().produce = [this, &original, index = groups.size() - 1,
                             produce = std::move(produce)](const TensorSink &sink) {
      const std::string &name = groups[index].tensors.front().name;
      nlohmann::json event = nlohmann::json::object();
      try {
        event = produce(sink);
      } catch (...) {
        rethrowAt("cannot write ", name);
      }
      event.update({{"name", name},
                    {"bytes", groups[index].countBytes()},
                    {"original_bytes", original.sizeBytes}});
      events << event << '\n' << std::flush;
    };
  }

  void planTensor(const ConvertedTensor &tensor) {
    const Parameter &parameter = findParameter(tensor.parameter);
    const StoredTensor &original = findOriginal(parameter);
    const TensorType &type = program.wholeType(parameter);
    const StoredTensor &source = sources.byParameter.at(parameter.name);
    if (isQuantized(type.element) && conversion.keepsPacked && !tensor.update)
      plan(describePacked(tensor.name, type), original,
           [&](const TensorSink &sink) { return writeQuantized(parameter, original.dtype, sink); });
    else if (tensor.update || tensor.tokenRows || parameter.initBound)
      planFloats(tensor.name, program.storedShape(parameter), original, [&] {
        return roundStochastically(readAsStored(parameter, tensor), outputTypeOf(original),
                                   roundingKeyOf(tensor));
      });
    else if (isQuantized(type.element) || source.packing || parameter.resized)
      planFloats(tensor.name, program.storedShape(parameter), original,
                 [&] { return readAsStored(parameter, tensor); });
    else
      planCopy(tensor.name, source, original);
  }

  /// The same for all keys of a tied weight. It depends on the update, so that adapters that are
  /// merged one after the other do not all round the same elements up.
  uint64_t roundingKeyOf(const ConvertedTensor &tensor) {
    if (!tensor.update)
      return keyOfName(tensor.parameter);
    const Parameter &factor = findParameter(tensor.update->left);
    return keyWith(keyOfName(tensor.parameter),
                   readFactor(factor.name, program.wholeType(factor).shape));
  }

  static uint64_t keyWith(uint64_t key, std::span<const float> values) {
    for (const float value : values)
      key = deriveKey(key, std::bit_cast<uint32_t>(value));
    return key;
  }

  void planUnused(const UnusedTensor &tensor) {
    const StoredTensor &original = sources.model.at(tensor.name);
    const StoredTensor &source = findValuesOf(tensor, sources);
    if (!tensor.update && !floatTypeOf(source.dtype)) {
      planBytes(tensor.name, source, original);
      return;
    }
    const auto open = [&] {
      ElementReader read = readerOf(source);
      uint64_t key = keyOfName(tensor.name);
      if (tensor.update) {
        LowRankUpdate update = readUpdateOf(tensor, sources);
        key = keyWith(key, update.left);
        read = withUpdate(std::move(read), asMatrix(source), std::move(update));
      }
      return roundStochastically(std::move(read), outputTypeOf(original), key);
    };
    planFloats(tensor.name, source.shape, original, open,
               tensor.update ? Infinities::Refused : Infinities::Kept);
  }

  ElementReader withUpdate(ElementReader read, const std::vector<int64_t> &shape,
                           LowRankUpdate update) {
    const auto merged =
        std::make_shared<MergedMatrix>(backend, std::move(read), shape, std::move(update));
    return [merged](int64_t first, std::span<float> values) { merged->read(first, values); };
  }

  ElementType outputTypeOf(const StoredTensor &original) const {
    return conversion.dtype.value_or(floatTypeOf(original.dtype).value_or(ElementType::F32));
  }

  void planCopy(const std::string &name, const StoredTensor &source, const StoredTensor &original,
                Infinities infinities = Infinities::Refused) {
    const std::optional<ElementType> type = floatTypeOf(source.dtype);
    if (source.packing || (type && type != outputTypeOf(original)))
      planFloats(name, source.shape, original, [&] { return readerOf(source); }, infinities);
    else
      planBytes(name, source, original);
  }

  void planBytes(const std::string &name, const StoredTensor &source,
                 const StoredTensor &original) {
    plan({{name, source.dtype, source.shape, nullptr, source.sizeBytes}}, original,
         [&](const TensorSink &sink) {
           std::vector<std::byte> bytes;
           forEachPiece(source.sizeBytes, [&](int64_t first, int64_t count) {
             bytes.resize(count);
             source.readBytes(first, bytes);
             sink(0, first, bytes);
           });
           return nlohmann::json::object();
         });
  }

  /// `open` is called only when the tensor's turn has come.
  void planFloats(const std::string &name, const std::vector<int64_t> &shape,
                  const StoredTensor &original, std::function<ElementReader()> open,
                  Infinities infinities = Infinities::Refused) {
    const TensorType type{outputTypeOf(original), shape};
    plan({{name, dtypeOf(type.element), shape, nullptr, type.bytes(0)}}, original,
         [this, type, infinities, open = std::move(open)](const TensorSink &sink) {
           writeFloats(open(), type, infinities, sink);
           return nlohmann::json::object();
         });
  }

  void writeFloats(const ElementReader &read, const TensorType &type, Infinities infinities,
                   const TensorSink &sink) {
    const int64_t elements = type.staticElements();
    const int64_t width = elementBytes(type.element);
    const float overflow = overflowOf(type.element);
    const auto fits = [&](float value) {
      return std::abs(value) < overflow || (infinities == Infinities::Kept && std::isinf(value));
    };
    const OwnedTensor piece =
        allocateTensor(backend, {type.element, {std::min(elements, kPieceElements)}});
    std::vector<std::byte> bytes;
    forEachPiece(elements, [&](int64_t first, int64_t count) {
      backend.store(
          {{type.element, {count}}, piece.data}, [&](int64_t at, std::span<float> values) {
            read(first + at, values);
            if (!std::ranges::all_of(values, fits))
              throw InputError("it has a value that is not finite in ", nameOf(type.element));
          });
      bytes.resize(count * width);
      backend.copyToHost(bytes, piece.data);
      sink(0, first * width, bytes);
    });
  }

  /// What the program computes with.
  ElementReader readValues(const Parameter &parameter) {
    if (!isQuantized(program.wholeType(parameter).element))
      return ParameterSource(program, parameter, sources).reader();
    const std::shared_ptr<PackedSource> weight =
        openQuantized(backend, program, parameter, sources);
    return [weight](int64_t first, std::span<float> values) { weight->readValues(first, values); };
  }

  std::vector<float> readFactor(const std::string &name, const std::vector<int64_t> &shape) {
    const Parameter &parameter = findParameter(name);
    const TensorType &type = program.wholeType(parameter);
    if (type.shape != shape)
      throw InputError(name, " must be ", formatShape(shape), ", but is ", formatShape(type.shape));
    return readAll(readValues(parameter), type.staticElements());
  }

  LowRankUpdate readUpdate(const AdapterUpdate &update, const std::vector<int64_t> &shape) {
    const TensorType &left = program.wholeType(findParameter(update.left));
    if (shape.size() != 2 || left.rank() != 2)
      throw InputError("only matrices can be merged");
    return readLowRankUpdate(update, shape, left.shape[1],
                             std::bind_front(&Converter::readFactor, this));
  }

  /// In the order that files hold the parameter in.
  ElementReader readAsStored(const Parameter &parameter, const ConvertedTensor &tensor) {
    const TensorType &type = program.wholeType(parameter);
    ElementReader read = readValues(parameter);
    if (tensor.tokenRows) {
      const Parameter &trained = findParameter(*tensor.tokenRows);
      if (type.rank() != 2 || trained.rowsOf != parameter.name)
        throw InputError(trained.name, " has no rows of ", parameter.name);
      read = withRowsReplaced(std::move(read), trained.rows,
                              readFactor(trained.name, {std::ssize(trained.rows), type.shape[1]}));
    }
    if (const std::optional<AdapterUpdate> &update = tensor.update)
      read = withUpdate(std::move(read), type.shape, readUpdate(*update, type.shape));
    if (!parameter.transposed)
      return read;
    // Reading by columns would compute each row many times.
    return transposeOf(
        [all = readAll(read, type.staticElements())](int64_t first, std::span<float> values) {
          std::copy_n(all.begin() + first, values.size(), values.begin());
        },
        type.shape);
  }

  nlohmann::json writeQuantized(const Parameter &parameter, const std::string &dtype,
                                const TensorSink &sink) {
    const std::unique_ptr<PackedSource> weight =
        openQuantized(backend, program, parameter, sources);
    writePacked(*weight, dtype, sink);

    const TensorType &type = weight->getType();
    const ElementReader readExact = ParameterSource(program, parameter, sources).reader();
    std::vector<float> exact;
    std::vector<float> decoded;
    double squaredNorm = 0;
    double squaredError = 0;
    forEachPiece(type.staticElements(), [&](int64_t first, int64_t count) {
      exact.resize(count);
      decoded.resize(count);
      readExact(first, exact);
      weight->readValues(first, decoded);
      for (int64_t index = 0; index < count; ++index) {
        const double value = exact[index];
        squaredNorm += value * value;
        squaredError += (decoded[index] - value) * (decoded[index] - value);
      }
    });
    return {{"format", nameOf(type.element)},
            {"elements", type.staticElements()},
            {"squared_norm", squaredNorm},
            {"squared_error", squaredError}};
  }

  const Conversion &conversion;
  Backend &backend;
  std::ostream &events;
  Program program;
  WeightSources sources;
  std::vector<TensorGroup> groups;
};

} // namespace

void runConversion(const Conversion &conversion, Backend &backend, std::ostream &events) {
  Converter(conversion, backend, events).run();
}

} // namespace graft::runtime
