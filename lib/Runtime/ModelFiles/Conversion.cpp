#include "graft/Runtime/Conversion.h"

#include "IO/Dtypes.h"
#include "IO/ErrorPlace.h"
#include "MergedMatrix.h"
#include "Narrowing.h"
#include "Program/FileLayout.h"
#include "Shards.h"
#include "UnusedTensors.h"
#include "Weights/ParameterSource.h"
#include "Weights/RegroupedSource.h"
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
        sources(findWeights(program, conversion.model, conversion.adapter, conversion.passedOn)) {
    putStoredKeysFirst(program, sources);
  }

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
  /// Fills the tensors of one piece of a weight, and adds what it has to say to the weight's event.
  using Producer =
      std::function<void(int64_t piece, const TensorSink &sink, nlohmann::json &event)>;
  /// The tensors that hold a piece, given its key.
  using Describer = std::function<std::vector<TensorToWrite>(const std::string &key)>;

  /// A weight that the model's files do not hold apart is a single piece.
  static int64_t countPieces(const StoredTensor &original) {
    return original.pieces ? std::ssize(*original.pieces) : 1;
  }

  static std::vector<int64_t> shapeOfPiece(const StoredTensor &original,
                                           const std::vector<int64_t> &shape) {
    return original.pieces ? getPieceShape(shape, countPieces(original)) : shape;
  }

  const Parameter &findParameter(const std::string &name) const {
    const auto found = std::ranges::find(program.parameters, name, &Parameter::name);
    if (found == program.parameters.end() || !sources.byParameter.contains(name))
      throw InputError(conversion.program, " loads no parameter ", name);
    return *found;
  }

  /// The model's tensor that a parameter is, or replaces.
  const StoredTensor &findOriginal(const Parameter &parameter) const {
    if (const auto found = sources.joined.find(parameter.name); found != sources.joined.end())
      return found->second;
    for (const std::string &key : parameter.initBound ? parameter.initKeys : parameter.keys)
      if (const auto found = sources.model.find(key); found != sources.model.end())
        return found->second;
    throw InputError(parameter.name, " is not one of the model's tensors");
  }

  /// `open` is called only when the weight's turn has come.
  void plan(const std::string &name, const StoredTensor &original, const Describer &describe,
            const std::function<Producer()> &open) {
    const int64_t count = countPieces(original);
    const auto shared = std::make_shared<std::function<Producer()>>(open);
    for (int64_t piece = 0; piece < count; ++piece) {
      const std::string key = original.pieces ? (*original.pieces)[piece].name : name;
      TensorGroup &group = groups.emplace_back(TensorGroup{describe(key), nullptr});
      const int64_t bytes = group.countBytes() * count;
      group.produce = [=, this, &original](const TensorSink &sink) {
        try {
          if (piece == 0) {
            producer = (*shared)();
            pendingEvent = {
                {"name", name}, {"bytes", bytes}, {"original_bytes", original.sizeBytes}};
          }
          producer(piece, sink, pendingEvent);
        } catch (...) {
          rethrowAt("cannot write ", key);
        }
        if (piece + 1 < count)
          return;
        producer = nullptr;
        events << pendingEvent << '\n' << std::flush;
      };
    }
  }

  void planTensor(const ConvertedTensor &tensor) {
    const Parameter &parameter = findParameter(tensor.parameter);
    const StoredTensor &original = findOriginal(parameter);
    const TensorType &type = program.wholeType(parameter);
    const StoredTensor &source = sources.byParameter.at(parameter.name);
    if (isQuantized(type.element) && conversion.keepsPacked && !tensor.update)
      planQuantized(tensor.name, parameter, original);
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
    const int64_t size = source.sizeBytes / countPieces(original);
    const auto describe = [&](const std::string &key) {
      return std::vector<TensorToWrite>{
          {key, source.dtype, shapeOfPiece(original, source.shape), nullptr, size}};
    };
    const Producer copy = [&source, size](int64_t piece, const TensorSink &sink, nlohmann::json &) {
      std::vector<std::byte> bytes;
      forEachPiece(size, [&](int64_t first, int64_t count) {
        bytes.resize(count);
        source.readBytes(piece * size + first, bytes);
        sink(0, first, bytes);
      });
    };
    plan(name, original, describe, [copy] { return Producer(copy); });
  }

  /// `open` is called only when the tensor's turn has come.
  void planFloats(const std::string &name, const std::vector<int64_t> &shape,
                  const StoredTensor &original, std::function<ElementReader()> open,
                  Infinities infinities = Infinities::Refused) {
    const TensorType type{outputTypeOf(original), shapeOfPiece(original, shape)};
    const auto describe = [&](const std::string &key) {
      return std::vector<TensorToWrite>{
          {key, dtypeOf(type.element), type.shape, nullptr, type.bytes(0)}};
    };
    plan(name, original, describe, [this, type, infinities, open = std::move(open)] {
      return [this, type, infinities, read = open()](int64_t piece, const TensorSink &sink,
                                                     nlohmann::json &) {
        writeFloats(read, piece * type.staticElements(), type, infinities, sink);
      };
    });
  }

  void writeFloats(const ElementReader &read, int64_t start, const TensorType &type,
                   Infinities infinities, const TensorSink &sink) {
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
            read(start + first + at, values);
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

  ElementReader openFactor(const std::string &name, const std::vector<int64_t> &shape) {
    const Parameter &parameter = findParameter(name);
    const TensorType &type = program.wholeType(parameter);
    if (type.shape != shape)
      throw InputError(name, " must be ", formatShape(shape), ", but is ", formatShape(type.shape));
    return readValues(parameter);
  }

  std::vector<float> readFactor(const std::string &name, const std::vector<int64_t> &shape) {
    return readAll(openFactor(name, shape), TensorType{ElementType::F32, shape}.staticElements());
  }

  /// Reads a matrix of `shape`, or experts one at a time, with their update.
  ElementReader withUpdates(ElementReader read, const std::vector<int64_t> &shape,
                            const AdapterUpdate &update) {
    const TensorType &left = program.wholeType(findParameter(update.left));
    if ((shape.size() != 2 && shape.size() != 3) || left.shape.size() != shape.size())
      throw InputError("only matrices can be merged");
    const std::vector<int64_t> experts(shape.begin(), shape.end() - 2);
    const std::vector<int64_t> matrixShape(shape.end() - 2, shape.end());
    const auto factors = std::make_shared<std::map<std::string, ElementReader>>();
    const int64_t rank = left.shape.back();
    return mapMatrices(std::move(read), shape, [=, this](int64_t index, ElementReader matrix) {
      const auto readOwn = [&](const std::string &name, std::vector<int64_t> factorShape) {
        std::vector<float> values(TensorType{ElementType::F32, factorShape}.staticElements());
        factorShape.insert(factorShape.begin(), experts.begin(), experts.end());
        ElementReader &factor = (*factors)[name];
        if (!factor)
          factor = openFactor(name, factorShape);
        factor(index * std::ssize(values), values);
        return values;
      };
      return withUpdate(std::move(matrix), matrixShape,
                        readLowRankUpdate(update, matrixShape, rank, readOwn));
    });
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
      read = withUpdates(std::move(read), type.shape, *update);
    if (!parameter.transposed)
      return read;
    // Reading by columns would compute each row many times.
    const std::vector<int64_t> shape(type.shape.end() - 2, type.shape.end());
    return mapMatrices(std::move(read), type.shape, [shape](int64_t, const ElementReader &matrix) {
      return transposeOf(readerOf(readAll(matrix, shape[0] * shape[1])), shape);
    });
  }

  void planQuantized(const std::string &name, const Parameter &parameter,
                     const StoredTensor &original) {
    const TensorType &type = program.wholeType(parameter);
    const int64_t count = countPieces(original);
    const auto describe = [&](const std::string &key) {
      return describePacked(key, original.pieces ? getPieceType(type, count) : type);
    };
    plan(name, original, describe, [&, count] {
      const std::shared_ptr<PackedSource> weight =
          openQuantized(backend, program, parameter, sources);
      return [&, count, weight, exact = ParameterSource(program, parameter, sources).reader()](
                 int64_t piece, const TensorSink &sink, nlohmann::json &event) {
        writePacked(original.pieces ? *openPiece(*weight, piece, count) : *weight, original.dtype,
                    sink);
        const int64_t elements = type.staticElements() / count;
        addErrors(*weight, exact, {piece * elements, (piece + 1) * elements}, event);
      };
    });
  }

  /// Adds to `event` how far quantization has moved these `elements`.
  static void addErrors(PackedSource &weight, const ElementReader &readExact, Interval elements,
                        nlohmann::json &event) {
    std::vector<float> exact;
    std::vector<float> decoded;
    double squaredNorm = event.value("squared_norm", 0.0);
    double squaredError = event.value("squared_error", 0.0);
    forEachPiece(elements.size(), [&](int64_t first, int64_t count) {
      exact.resize(count);
      decoded.resize(count);
      readExact(elements.begin + first, exact);
      weight.readValues(elements.begin + first, decoded);
      for (int64_t index = 0; index < count; ++index) {
        const double value = exact[index];
        squaredNorm += value * value;
        squaredError += (decoded[index] - value) * (decoded[index] - value);
      }
    });
    event.update({{"format", nameOf(weight.getType().element)},
                  {"elements", weight.getType().staticElements()},
                  {"squared_norm", squaredNorm},
                  {"squared_error", squaredError}});
  }

  const Conversion &conversion;
  Backend &backend;
  std::ostream &events;
  Program program;
  WeightSources sources;
  std::vector<TensorGroup> groups;
  /// Those of the weight that is being written.
  Producer producer;
  nlohmann::json pendingEvent;
};

} // namespace

void runConversion(const Conversion &conversion, Backend &backend, std::ostream &events) {
  Converter(conversion, backend, events).run();
}

} // namespace graft::runtime
