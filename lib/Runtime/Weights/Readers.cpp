#include "Readers.h"

#include <algorithm>

namespace graft::runtime {
namespace {

/// Reads the transpose of a stored matrix, through a panel of a few of its rows.
class TransposingReader {
public:
  TransposingReader(ElementReader readStored, int64_t storedRows, int64_t storedColumns)
      : readStored(std::move(readStored)), rows(storedColumns), columns(storedRows) {}

  void operator()(int64_t first, std::span<float> values) {
    while (!values.empty()) {
      if (first < panelStart || first >= panelStart + std::ssize(panel))
        readPanel(first / columns);
      const std::span available = std::span(panel).subspan(first - panelStart);
      const size_t count = std::min(values.size(), available.size());
      std::ranges::copy(available.first(count), values.begin());
      first += static_cast<int64_t>(count);
      values = values.subspan(count);
    }
  }

private:
  static constexpr int64_t kPanelElements = int64_t{1} << 20;
  /// Reading all of such a stored row costs less than a call for a part of it.
  static constexpr int64_t kShortRow = 512;
  static constexpr int64_t kShortRowsAtOnce = 128;

  void readPanel(int64_t firstRow) {
    const int64_t panelRows = std::clamp(kPanelElements / columns, int64_t{1}, rows - firstRow);
    panelStart = firstRow * columns;
    panel.resize(panelRows * columns);
    const int64_t step = rows <= kShortRow ? kShortRowsAtOnce : 1;
    std::vector<float> stored;
    for (int64_t column = 0; column < columns; column += step) {
      const int64_t count = std::min(step, columns - column);
      stored.resize((count - 1) * rows + panelRows);
      readStored(column * rows + firstRow, stored);
      for (int64_t row = 0; row < panelRows; ++row)
        for (int64_t next = 0; next < count; ++next)
          panel[row * columns + column + next] = stored[next * rows + row];
    }
  }

  ElementReader readStored;
  /// Of the transpose.
  int64_t rows;
  int64_t columns;
  std::vector<float> panel;
  int64_t panelStart = 0;
};

} // namespace

ElementReader readerOf(std::vector<float> all) {
  return [all = std::move(all)](int64_t first, std::span<float> values) {
    std::copy_n(all.begin() + first, values.size(), values.begin());
  };
}

ElementReader concatenate(int64_t elements, std::function<ElementReader(int64_t index)> open) {
  return [elements, open = std::move(open), index = int64_t{0},
          part = ElementReader()](int64_t first, std::span<float> values) mutable {
    while (!values.empty()) {
      if (!part || index != first / elements) {
        part = nullptr; // Frees its memory before the next takes any.
        index = first / elements;
        part = open(index);
      }
      const int64_t count = std::min(std::ssize(values), elements - first % elements);
      part(first % elements, values.first(count));
      first += count;
      values = values.subspan(count);
    }
  };
}

ElementReader
mapMatrices(ElementReader read, const std::vector<int64_t> &shape,
            std::function<ElementReader(int64_t index, ElementReader matrix)> change) {
  const int64_t elements = shape[shape.size() - 2] * shape.back();
  return concatenate(elements, [elements, all = std::make_shared<ElementReader>(std::move(read)),
                                change = std::move(change)](int64_t index) {
    return change(index, [all, start = index * elements](int64_t first, std::span<float> values) {
      (*all)(start + first, values);
    });
  });
}

ElementReader transposeOf(ElementReader read, const std::vector<int64_t> &shape) {
  return mapMatrices(
      std::move(read), shape,
      [rows = shape[shape.size() - 2], columns = shape.back()](int64_t, ElementReader matrix) {
        return TransposingReader(std::move(matrix), rows, columns);
      });
}

} // namespace graft::runtime
