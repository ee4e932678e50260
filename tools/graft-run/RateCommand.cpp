#include "RateCommand.h"

#include "graft/Runtime/Cores.h"
#include "graft/Runtime/Device.h"
#include "graft/Runtime/Error.h"
#include "graft/Runtime/ProductRate.h"

#include <nlohmann/json.hpp>

#include <charconv>
#include <iostream>
#include <map>

namespace graft::runtime {
namespace {

ElementType parseDtype(const std::string &name) {
  if (name != "float32" && name != "bfloat16")
    throw InputError("--dtype must be float32 or bfloat16, not ", name);
  return name == "float32" ? ElementType::F32 : ElementType::BF16;
}

int parseThreads(const std::string &text) {
  constexpr int kMaxThreads = 4096;
  int threads = 0;
  const char *end = text.data() + text.size();
  if (std::from_chars(text.data(), end, threads).ptr != end || threads < 1 || threads > kMaxThreads)
    throw InputError("--threads must be from 1 to ", kMaxThreads, ", not ", text);
  return threads;
}

} // namespace

void printProductRate(std::span<const std::string> arguments) {
  std::map<std::string, std::string> options = {
      {"--dtype", "float32"}, {"--threads", "auto"}, {"--device", "auto"}};
  for (; !arguments.empty(); arguments = arguments.subspan(2)) {
    if (!options.contains(arguments[0]))
      throw InputError("--product-rate has no option ", arguments[0], "; see graft-run --help");
    if (arguments.size() == 1)
      throw InputError(arguments[0], " needs a value");
    options[arguments[0]] = arguments[1];
  }

  const ElementType type = parseDtype(options["--dtype"]);
  const Platform &platform = findPlatform(options["--device"]);
  const DeviceDescription description = platform.describe();
  const int threads = options["--threads"] == "auto" ? getDefaultThreads(description.threads)
                                                     : parseThreads(options["--threads"]);
  const std::unique_ptr<Device> device = platform.open({threads});
  Backend &backend = device->getBackend();
  // The other half is for the library's workspace.
  const int64_t maxBytes = backend.getFreeBytes().value_or(std::numeric_limits<int64_t>::max()) / 2;
  const ProductRate rate = measureProductRate(backend, type, maxBytes);
  std::cout << nlohmann::ordered_json{{"flops_per_second", rate.flopsPerSecond},
                                      {"size", rate.size},
                                      {"op", rate.op},
                                      {"dtype", options["--dtype"]},
                                      {"device", platform.getName()},
                                      {"threads", threads}}
            << '\n';
}

} // namespace graft::runtime
