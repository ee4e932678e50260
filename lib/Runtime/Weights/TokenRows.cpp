#include "TokenRows.h"

#include "IO/Dtypes.h"
#include "ParameterSource.h"

#include "graft/Runtime/Error.h"
#include "graft/Runtime/Quantizer.h"

#include <algorithm>
#include <map>

namespace graft::runtime {
namespace {

std::vector<float> meanRowOf(const ElementReader &read, int64_t rows, int64_t width) {
  std::vector<double> sums(width);
  std::vector<float> row(width);
  for (int64_t index = 0; index < rows; ++index) {
    read(index * width, row);
    std::ranges::transform(sums, row, sums.begin(), std::plus());
  }
  std::ranges::transform(sums, row.begin(), [&](double sum) {
    return static_cast<float>(sum / static_cast<double>(rows));
  });
  return row;
}

/// Through the back end, so that the values round exactly as a parameter's do.
void roundTo(ElementType type, Backend &backend, std::vector<float> &values) {
  if (type != ElementType::BF16 && type != ElementType::F16)
    return;
  const OwnedTensor narrow = allocateTensor(backend, {type, {std::ssize(values)}});
  backend.store(narrow, readerOf(values));
  std::vector<uint16_t> bits(values.size());
  backend.copyToHost(std::as_writable_bytes(std::span(bits)), narrow.data);
  std::ranges::transform(bits, values.begin(),
                         type == ElementType::BF16 ? widenBFloat16 : widenFloat16);
}

const WholeParameter &findTable(const Program &program, const Parameter &parameter) {
  const int64_t width = program.wholeType(parameter).shape[1];
  for (const WholeParameter &table : program.wholeParameters)
    if (table.common().name == parameter.rowsOf && table.type.rank() == 2 &&
        table.type.shape[1] == width && std::ranges::max(parameter.rows) < table.type.shape[0])
      return table;
  throw InputError("the program has no parameter ", parameter.rowsOf, " with those rows");
}

/// The table as one device would hold it. Its own buffers may be another rank's.
Parameter withoutParts(const WholeParameter &table) {
  Parameter whole = table.common();
  whole.whole = table.type;
  return whole;
}

} // namespace

ElementReader withMeanRows(ElementReader read, const std::vector<int64_t> &shape) {
  const int64_t rows = shape.front();
  const int64_t elements = TensorType{ElementType::F32, shape}.staticElements();
  return [rows, elements, read = std::move(read),
          mean = std::vector<float>()](int64_t first, std::span<float> values) mutable {
    const int64_t stored = std::clamp<int64_t>(elements - first, 0, std::ssize(values));
    if (stored > 0)
      read(first, values.first(stored));
    if (stored < std::ssize(values) && mean.empty())
      mean = meanRowOf(read, rows, elements / rows);
    for (int64_t index = stored; index < std::ssize(values); ++index)
      values[index] = mean[(first + index) % std::ssize(mean)];
  };
}

ElementReader withRowsReplaced(ElementReader read, const std::vector<int64_t> &rows,
                               std::vector<float> values) {
  const int64_t width = std::ssize(values) / std::ssize(rows);
  std::map<int64_t, int64_t> placeOfRow;
  for (int64_t place = 0; place < std::ssize(rows); ++place)
    placeOfRow[rows[place]] = place;
  return [width, placeOfRow, read = std::move(read),
          replacements = std::move(values)](int64_t first, std::span<float> piece) {
    read(first, piece);
    const int64_t end = first + std::ssize(piece);
    for (auto entry = placeOfRow.lower_bound(first / width);
         entry != placeOfRow.end() && entry->first * width < end; ++entry) {
      const auto [row, place] = *entry;
      for (int64_t at = std::max(first, row * width); at < std::min(end, (row + 1) * width); ++at)
        piece[at - first] = replacements[place * width + at % width];
    }
  };
}

ElementReader oneHotReader(std::vector<int64_t> rows) {
  return [rows = std::move(rows)](int64_t first, std::span<float> values) {
    for (float &value : values) {
      value = rows[first % std::ssize(rows)] == first / std::ssize(rows) ? 1 : 0;
      ++first;
    }
  };
}

ElementReader readHeldRows(Backend &backend, const Program &program, const Parameter &parameter,
                           const WeightSources &sources) {
  const WholeParameter &table = findTable(program, parameter);
  const Parameter whole = withoutParts(table);
  std::unique_ptr<PackedSource> packed;
  ElementReader read;
  if (isQuantized(table.type.element)) {
    packed = openQuantized(backend, program, whole, sources);
    read = [&](int64_t first, std::span<float> values) { packed->readValues(first, values); };
  } else {
    read = ParameterSource(program, whole, sources).reader();
  }

  const int64_t width = table.type.shape[1];
  std::vector<float> values(parameter.rows.size() * width);
  for (int64_t place = 0; place < std::ssize(parameter.rows); ++place)
    read(parameter.rows[place] * width, std::span(values).subspan(place * width, width));
  roundTo(table.type.element, backend, values);
  return readerOf(std::move(values));
}

} // namespace graft::runtime
