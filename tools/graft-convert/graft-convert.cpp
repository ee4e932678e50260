// Writes a model's weights again. `graft merge` and `graft quantize` run it.

#include "graft/Runtime/CPU/Backend.h"
#include "graft/Runtime/Conversion.h"
#include "graft/Runtime/Error.h"
#include "graft/Runtime/Tool.h"

#include <iostream>
#include <vector>

using namespace graft::runtime;

static constexpr std::string_view kHelp = R"(usage: graft-convert JOB.json | --help

Writes the weights of a program from graft-translate as safetensors shards, merged with an adapter
or quantized, and prints a JSON event for each. The job's keys are in docs/reference/graft-run.md.

Exits with 0 for success, 2 for bad input and 1 for a failed run.
)";

static void run(const std::vector<std::string> &arguments) {
  if (arguments.size() != 1)
    throw InputError("expected one job file; see graft-convert --help");
  if (arguments.front() == "--help" || arguments.front() == "-h") {
    std::cout << kHelp;
    return;
  }
  const Conversion conversion = loadConversion(arguments.front());
  // Most of the time goes to reading and writing between the kernels, where others would spin.
  runConversion(conversion, *cpu::createBackend(/*threads=*/1), std::cout);
}

int main(int argc, char **argv) {
  return runTool("graft-convert", [&] { run({argv + 1, argv + argc}); });
}
