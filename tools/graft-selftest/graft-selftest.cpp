// Runs the conformance suite on one device, and prints a table of its errors.

#include "Harness.h"

#include "graft/Runtime/Device.h"
#include "graft/Runtime/MPI/Session.h"

#include <charconv>
#include <cstdlib>
#include <iostream>

using namespace graft::runtime;
using namespace graft::runtime::selftest;

namespace {

constexpr std::string_view kHelp =
    R"(usage: graft-selftest [--device auto|cpu|cuda] [--threads N] [--gtest_OPTION...]

Runs every kernel of a device against references in double precision. For each op and precision it
prints the error that came closest to its bound: what is left after one rounding to the result's
type, relative to the largest expected value. Under mpirun it checks the collectives instead.

  --device DEVICE          auto, the default, takes a GPU if there is one.
  --threads N              For the CPU; the default is 3.
  --gtest_filter=PATTERN   Run only some cases, such as 'Attention.*'.
  --gtest_list_tests       Name the cases.
  --gtest_brief=0          Print each case with its time.

Exits with 0 for success, 2 for bad input and 1 if a case fails.
)";

struct Arguments {
  std::string_view device = "auto";
  /// Odd, so that work rarely divides evenly.
  int threads = 3;
};

/// Charges each failure to a line of the table, which it prints at the end.
class TablePrinter : public testing::EmptyTestEventListener {
public:
  explicit TablePrinter(std::string title) : title(std::move(title)) {}

private:
  void OnTestStart(const testing::TestInfo &) override { tally().suspect = nullptr; }

  void OnTestPartResult(const testing::TestPartResult &result) override {
    if (result.failed() && tally().suspect != nullptr)
      tally().suspect->failed = true;
  }

  void OnTestIterationEnd(const testing::UnitTest &, int) override {
    std::cout << title << "\n\n";
    tally().print(std::cout);
    std::cout << '\n' << std::flush;
  }

  std::string title;
};

/// All that the ranks but the first print.
class FailurePrinter : public testing::EmptyTestEventListener {
  void OnTestPartResult(const testing::TestPartResult &result) override {
    if (result.failed())
      std::cout << result << std::flush;
  }
};

class Coverage : public testing::Test {
  void TestBody() override {
    for (std::string_view op : subject().kernels)
      EXPECT_TRUE(tally().hasRun(op)) << "no case ran " << op;
  }
};

/// Leaves the cases of other suites than `Ranks` to a single process, and the reverse.
void selectCases(bool hasRanks) {
  std::string filter = GTEST_FLAG_GET(filter);
  if (filter == "*" && !hasRanks && !GTEST_FLAG_GET(shuffle))
    testing::RegisterTest("Coverage", "EveryKernelHasRun", nullptr, nullptr, __FILE__, __LINE__,
                          []() -> testing::Test * { return new Coverage; });
  if (!hasRanks)
    filter += filter.find('-') == std::string::npos ? "-Ranks.*" : ":Ranks.*";
  else if (filter == "*")
    filter = "Ranks.*";
  GTEST_FLAG_SET(filter, filter);
}

int runCases(const Platform &platform, Device &device, Communicator *communicator) {
  const DeviceDescription description = platform.describe();
  subject() = {&device.getBackend(),    communicator,
               platform.kernelNames(),  platform.getName() == "cpu",
               description.hasBFloat16, description.instructionSet == "sm_90"};
  selectCases(communicator != nullptr);
  testing::TestEventListeners &listeners = testing::UnitTest::GetInstance()->listeners();
  if (communicator == nullptr || communicator->getWorld().rank() == 0) {
    listeners.Append(new TablePrinter(description.name + ", " + description.instructionSet));
  } else {
    delete listeners.Release(listeners.default_result_printer());
    listeners.Append(new FailurePrinter);
  }
  if (RUN_ALL_TESTS() != 0)
    return kFailedRun;
  if (testing::UnitTest::GetInstance()->test_to_run_count() == 0)
    throw InputError("no case matches --gtest_filter");
  return 0;
}

void printError(const std::string &cause) { std::cerr << "graft-selftest: error: " + cause + "\n"; }

#ifdef GRAFT_WITH_MPI
int runAsRank(std::string_view deviceName) {
  constexpr double kTimeoutSeconds = 120;
  const std::unique_ptr<mpi::Session> session =
      mpi::connect(kTimeoutSeconds, {printError, [](int status) { std::_Exit(status); }});
  int status = kFailedRun;
  try {
    const Platform &platform = findPlatform(deviceName);
    const std::unique_ptr<Device> device =
        platform.open({1, session->localRank(), session->localRanks()});
    const std::unique_ptr<Communicator> own = device->createCommunicator(*session);
    Communicator &communicator = own ? *own : session->getCommunicator();
    status = runCases(platform, *device, &communicator);
    communicator.disconnect();
    session->finish();
  } catch (...) {
    session->fail(std::current_exception());
  }
  return status;
}
#else
int runAsRank(std::string_view) {
  throw InputError("this graft-selftest was built without MPI, so it can't run as several ranks");
}
#endif

int parseThreads(std::string_view text) {
  constexpr int kMaxThreads = 4096;
  int threads = 0;
  const char *end = std::from_chars(text.begin(), text.end(), threads).ptr;
  if (end != text.end() || threads < 1 || threads > kMaxThreads)
    throw InputError("--threads must be from 1 to ", kMaxThreads, ", not ", text);
  return threads;
}

/// `words` are what GoogleTest has left.
Arguments parseArguments(std::span<char *> words) {
  Arguments arguments;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    const std::string_view flag = word.substr(0, word.find('='));
    if (flag != "--device" && flag != "--threads")
      throw InputError("unknown argument ", word, "; see graft-selftest --help");
    if (flag == word && ++i == words.size())
      throw InputError(flag, " needs a value");
    const std::string_view value = flag == word ? words[i] : word.substr(flag.size() + 1);
    if (flag == "--device")
      arguments.device = value;
    else
      arguments.threads = parseThreads(value);
  }
  return arguments;
}

int run(int argc, char **argv) {
  if (std::any_of(argv + 1, argv + argc,
                  [](std::string_view word) { return word == "--help" || word == "-h"; })) {
    std::cout << kHelp;
    return 0;
  }
  GTEST_FLAG_SET(brief, true);
  testing::InitGoogleTest(&argc, argv);
  const Arguments arguments = parseArguments({argv + 1, argv + argc});
  if (GTEST_FLAG_GET(list_tests))
    return RUN_ALL_TESTS();
  if (isOneOfSeveralRanks())
    return runAsRank(arguments.device);
  const Platform &platform = findPlatform(arguments.device);
  return runCases(platform, *platform.open({.threads = arguments.threads}), nullptr);
}

} // namespace

int main(int argc, char **argv) {
  try {
    return run(argc, argv);
  } catch (...) {
    const Failure failure = describeFailure(std::current_exception());
    printError(failure.cause);
    return failure.status;
  }
}
