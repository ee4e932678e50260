#include "graft/Dialect/Objective.h"

#include "Keywords.h"

using namespace mlir;
using namespace graft;

Objective graft::getObjective(Operation *op) {
  for (; op; op = op->getParentOp())
    if (auto objective = dyn_cast_or_null<ObjectiveAttr>(op->getDiscardableAttr(kObjectiveAttr)))
      return {.columns = objective.getColumns().vec(), .normalizer = objective.getNormalizer()};
  return {};
}

Attribute ObjectiveAttr::parse(AsmParser &parser, Type) {
  SmallVector<Column> columns;
  auto parseColumn = [&]() -> ParseResult {
    SMLoc loc = parser.getCurrentLocation();
    Column column{};
    if (parseOneOf(parser, kColumns, column))
      return failure();
    if (llvm::is_contained(columns, column))
      return parser.emitError(loc) << "this column is listed twice";
    columns.push_back(column);
    return success();
  };
  Normalizer normalizer{};
  if (parser.parseLess() ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseColumn) ||
      parser.parseKeyword("per") || parseOneOf(parser, kNormalizers, normalizer) ||
      parser.parseGreater())
    return nullptr;
  return get(parser.getContext(), columns, normalizer);
}

void ObjectiveAttr::print(AsmPrinter &printer) const {
  printer << "<[";
  llvm::interleaveComma(getColumns(), printer, [&](Column column) { printer << nameOf(column); });
  printer << "] per " << nameOf(getNormalizer()) << ">";
}
