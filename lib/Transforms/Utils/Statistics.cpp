#include "graft/Transforms/Statistics.h"

#include "llvm/Support/Format.h"

#include <algorithm>
#include <atomic>
#include <mutex>

using namespace graft;
using llvm::StringRef;

static std::atomic<StatisticsReport *> collectingReport = nullptr;

StatisticsScope::StatisticsScope(StatisticsReport &report)
    : outer(collectingReport.exchange(&report)) {}

StatisticsScope::~StatisticsScope() { collectingReport = outer; }

bool graft::areStatisticsWanted() { return collectingReport != nullptr; }

void graft::addToStatistic(StringRef pass, const Statistic &statistic, int64_t amount) {
  static std::mutex mutex;
  if (StatisticsReport *report = collectingReport) {
    const std::scoped_lock lock(mutex);
    report->add(pass, statistic, amount);
  }
}

void StatisticsReport::add(StringRef pass, const Statistic &statistic, int64_t amount) {
  auto known = std::ranges::find(passes, pass, &PassFigures::pass);
  std::vector<Figure> &figures =
      known != passes.end() ? known->figures : passes.emplace_back(PassFigures{pass, {}}).figures;
  auto figure = std::ranges::find(figures, statistic.name,
                                  [](const Figure &it) { return it.statistic.name; });
  if (figure != figures.end())
    figure->value += amount;
  else
    figures.push_back({statistic, amount});
}

void StatisticsReport::replay() const {
  for (const auto &[pass, figures] : passes)
    for (const auto &[statistic, value] : figures)
      addToStatistic(pass, statistic, value);
}

void StatisticsReport::print(llvm::raw_ostream &output) const {
  for (const auto &[pass, figures] : passes) {
    size_t valueWidth = 0, nameWidth = 0;
    for (const auto &[statistic, value] : figures) {
      valueWidth = std::max(valueWidth, std::to_string(value).size());
      nameWidth = std::max(nameWidth, statistic.name.size());
    }
    output << pass << "\n";
    for (const auto &[statistic, value] : figures)
      output << "  (S) " << llvm::format_decimal(value, valueWidth) << " "
             << llvm::left_justify(statistic.name, nameWidth) << " - " << statistic.description
             << "\n";
  }
}
