#include "Tally.h"

#include <algorithm>
#include <iomanip>
#include <ostream>
#include <sstream>

namespace graft::runtime::selftest {
namespace {

std::string inTwoDigits(double value) {
  if (value == 0)
    return "0";
  std::ostringstream text;
  text << std::scientific << std::setprecision(1) << value;
  return text.str();
}

} // namespace

void Tally::Line::noteError(double newError, double newBound) {
  // The ratios, multiplied out, since a bound may be zero.
  if (error == 0 ? newError > 0 || newBound > bound : newError * bound > error * newBound) {
    error = newError;
    bound = newBound;
  }
}

Tally::Line &Tally::count(const std::string &op, const std::string &precision) {
  suspect = &lines[{op, precision}];
  ++suspect->cases;
  return *suspect;
}

bool Tally::hasRun(std::string_view op) const {
  return std::ranges::any_of(lines, [&](const auto &line) { return line.first.first == op; });
}

void Tally::print(std::ostream &stream) const {
  auto printRow = [&](std::string_view op, std::string_view precision, const auto &cases,
                      std::string_view error, std::string_view bound, std::string_view result) {
    stream << std::left << std::setw(24) << op << std::setw(14) << precision << std::right
           << std::setw(6) << cases << std::setw(10) << error << std::setw(10) << bound << "  "
           << result << '\n';
  };
  printRow("op", "precision", "cases", "error", "bound", "result");
  for (const auto &[key, line] : lines)
    printRow(key.first, key.second, line.cases, inTwoDigits(line.error), inTwoDigits(line.bound),
             line.failed ? "FAIL" : "pass");
}

Tally &tally() {
  static Tally instance;
  return instance;
}

} // namespace graft::runtime::selftest
