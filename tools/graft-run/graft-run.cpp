// Trains or evaluates a compiled program. docs/reference/graft-run.md has the job and the events.

#include "RateCommand.h"

#include "graft/Runtime/Cores.h"
#include "graft/Runtime/Device.h"
#include "graft/Runtime/Error.h"
#include "graft/Runtime/Job.h"
#include "graft/Runtime/KernelRegistry.h"
#include "graft/Runtime/MPI/Session.h"
#include "graft/Runtime/Plan.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cctype>
#include <csignal>
#include <cstdlib>
#include <iostream>

#include <malloc.h>
#include <unistd.h>

using namespace graft::runtime;

namespace {

constexpr std::string_view kHelp =
    R"(usage: graft-run JOB.json | --plan REQUEST.json | --machine [DEVICE] | --kernels [DEVICE] | --help
       graft-run --product-rate [--dtype float32|bfloat16] [--threads N] [--device DEVICE]

Trains or evaluates a program from graft-translate, and prints a JSON event a line.
The job's keys are in docs/reference/graft-run.md. Start a program for a mesh with mpirun or srun.

  --plan          Print the memory, FLOPs and traffic of each rank of a program, as JSON.
  --machine       Print what this machine offers, as JSON.
  --kernels       Print the ops that can run, one a line.
  --product-rate  Measure the best rate of the device's library on large matrix products, as JSON.

Before any of these, --load-kernels LIBRARY adds CPU kernels for ops of other dialects. It may be
repeated. See docs/guide/plugins.md.

DEVICE is cpu, cuda, or auto (the default), which takes a GPU if there is a usable one.
Set GRAFT_PROFILE=1 to print the time of each op on standard error.
Exits with 0 for success, 2 for bad input and 1 for a failed run.
)";

constexpr std::string_view kLoadKernels = "--load-kernels";

struct CommandLine {
  std::vector<std::string> kernelLibraries;
  /// All the others.
  std::vector<std::string> arguments;

  bool isJob() const { return arguments.size() == 1 && !arguments.front().starts_with('-'); }
  void loadKernels() const { std::ranges::for_each(kernelLibraries, loadKernelLibrary); }
};

CommandLine parseCommandLine(std::span<char *> words) {
  CommandLine line;
  for (size_t index = 0; index < words.size(); ++index) {
    const std::string_view word = words[index];
    if (word == kLoadKernels && index + 1 == words.size())
      throw InputError(kLoadKernels, " needs a shared library");
    if (word == kLoadKernels)
      line.kernelLibraries.emplace_back(words[++index]);
    else if (word.starts_with(std::string(kLoadKernels) + "="))
      line.kernelLibraries.emplace_back(word.substr(kLoadKernels.size() + 1));
    else
      line.arguments.emplace_back(word);
  }
  return line;
}

void printMachine(const Platform &platform) {
  const DeviceDescription description = platform.describe();
  std::cout << nlohmann::ordered_json{{"device", platform.getName()},
                                      {"name", description.name},
                                      {"gpus", description.gpus},
                                      {"gpu_memory_bytes", description.gpuMemoryBytes},
                                      {"bfloat16", description.hasBFloat16},
                                      {"simd", description.instructionSet},
                                      {"cores", limitToQuota(description.threads)},
                                      {"threads", getDefaultThreads(description.threads)}}
            << '\n';
}

void printKernels(const Platform &platform) {
  std::vector<std::string_view> names = platform.kernelNames();
  names.insert(names.end(), Executor::kOwnOps.begin(), Executor::kOwnOps.end());
  std::ranges::sort(names);
  for (const auto &name : names)
    std::cout << name << '\n';
}

void printPlan(const std::string &path) {
  const PlanRequest request = loadPlanRequest(path);
  std::cout << describePlan(request, findPlatform(request.device)) << '\n';
}

/// glibc would learn to keep large blocks on the heap. The panels that oneDNN allocates in each
/// matmul would then fragment it, by tens of MiB that no plan could foresee.
void keepLargeBlocksOffTheHeap() {
#ifdef __GLIBC__
  constexpr int kLargeBytes = 128 << 10;
  ::mallopt(M_MMAP_THRESHOLD, kLargeBytes);
#endif
}

/// By default libgomp's threads spin for milliseconds while they wait, which keeps the thread that
/// they wait for off a shared core. It reads its settings before `main`, and has no call to change
/// them, so the process starts again. If it cannot, it goes on as it is.
void restartWithShortSpins(char **argv) {
  if (std::getenv("GOMP_SPINCOUNT") != nullptr || std::getenv("OMP_WAIT_POLICY") != nullptr)
    return;
  std::error_code error;
  // Through its own path, so that the process keeps its name.
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe", error);
  if (program.filename().string().starts_with("graft-run") &&
      ::setenv("GOMP_SPINCOUNT", "2000", /*overwrite=*/0) == 0)
    ::execv(program.c_str(), argv);
}

void printError(std::string cause) {
  // A name that the message quotes may hold a line break.
  std::ranges::replace_if(cause, [](unsigned char letter) { return std::iscntrl(letter); }, ' ');
  // In one piece, so that a launcher forwards it as one line.
  std::cerr << "graft-run: error: " + cause + "\n";
}

std::atomic<bool> isStopRequested = false;

/// The first SIGINT or SIGTERM asks the job to save and stop. A second ends the process. SIGHUP
/// only ever asks, since a terminal that closes sends it more than once.
void catchStopSignals() {
  struct sigaction action = {};
  action.sa_flags = SA_RESTART;
  action.sa_handler = [](int) {
    isStopRequested = true;
    std::signal(SIGINT, SIG_DFL);
    std::signal(SIGTERM, SIG_DFL);
  };
  ::sigaction(SIGINT, &action, nullptr);
  ::sigaction(SIGTERM, &action, nullptr);
  action.sa_handler = [](int) { isStopRequested = true; };
  // nohup has asked for the run to go on.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN)
    ::sigaction(SIGHUP, &action, nullptr);
}

void runOn(const Job &job, const Platform &platform, Device &device, int threads,
           Communicator *communicator) {
  if (job.checkpoints)
    catchStopSignals();
  // Training's results are files, so it goes on when nobody reads its events any more.
  std::ostream events(std::cout.rdbuf());
  if (job.trainRows)
    std::signal(SIGPIPE, SIG_IGN);
  const char *profile = std::getenv("GRAFT_PROFILE");
  runJob(job,
         {device.getBackend(), platform.getName(), threads, platform.describe().instructionSet,
          job.trainRows ? events : std::cout, std::cerr,
          profile != nullptr && std::string_view(profile) == "1", communicator, &isStopRequested});
}

void runAlone(const Job &job) {
  const Platform &platform = findPlatform(job.device);
  const int threads =
      job.threads != 0 ? job.threads : getDefaultThreads(platform.describe().threads);
  runOn(job, platform, *platform.open({threads}), threads, nullptr);
}

#ifdef GRAFT_WITH_MPI
void runInSession(const Job &job, mpi::Session &session) {
  const Platform &platform = findPlatform(job.device);
  const int cores = platform.describe().threads;
  const int64_t ranksOnGpus = session.reduce(platform.getName() == "cuda" ? 1 : 0, std::plus());
  if (ranksOnGpus != 0 && ranksOnGpus != session.size())
    throw InputError("only ", ranksOnGpus, " of ", session.size(),
                     " ranks have a usable GPU; set the device to cpu, or to cuda to see why");

  // The same count on all ranks, so that what each computes for itself rounds alike.
  const int share =
      session.reduce(getDefaultThreads(cores, session.ranksSharingCores()), std::ranges::min);
  const int threads = job.threads != 0 ? job.threads : share;
  const std::unique_ptr<Device> device =
      platform.open({threads, session.localRank(), session.localRanks()});
  const std::unique_ptr<Communicator> own = device->createCommunicator(session);
  runOn(job, platform, *device, threads, own ? own.get() : &session.getCommunicator());
}

void runAsRank(const CommandLine &line) {
  // A bad job is reported once the ranks are connected, so that only one of them prints it.
  Job job;
  std::exception_ptr badJob;
  try {
    job = loadJob(line.arguments.front());
    line.loadKernels();
  } catch (...) {
    badJob = std::current_exception();
  }
  const std::unique_ptr<mpi::Session> session =
      mpi::connect(job.timeoutSeconds, {printError, [](int status) { std::_Exit(status); }});
  if (badJob)
    session->fail(badJob);
  try {
    runInSession(job, *session);
    session->finish();
  } catch (...) {
    session->fail(std::current_exception());
  }
}
#else
void runAsRank(const CommandLine &) {
  throw InputError("this graft-run was built without MPI, so it can't run a mesh");
}
#endif

void run(const CommandLine &line) {
  if (line.isJob() && isOneOfSeveralRanks()) {
    runAsRank(line);
    return;
  }
  line.loadKernels();
  const std::vector<std::string> &arguments = line.arguments;
  const std::string first = arguments.empty() ? "" : arguments.front();
  if (first == "--product-rate") {
    printProductRate(std::span(arguments).subspan(1));
    return;
  }
  const bool takesDevice = first == "--machine" || first == "--kernels";
  if (first == "--plan" && arguments.size() != 2)
    throw InputError("--plan needs one request file; see graft-run --help");
  if (arguments.empty() || arguments.size() > (takesDevice || first == "--plan" ? 2 : 1))
    throw InputError("expected one job file; see graft-run --help");
  const std::string device = arguments.size() == 2 ? arguments.back() : "auto";

  if (first == "--help" || first == "-h")
    std::cout << kHelp;
  else if (first == "--plan")
    printPlan(arguments.back());
  else if (first == "--machine")
    printMachine(findPlatform(device));
  else if (first == "--kernels")
    printKernels(findPlatform(device));
  else if (first.starts_with('-'))
    throw InputError("unknown option ", first, "; see graft-run --help");
  else
    runAlone(loadJob(first));
}

} // namespace

int main(int argc, char **argv) {
  try {
    const CommandLine line = parseCommandLine({argv + 1, argv + argc});
    if (line.isJob())
      restartWithShortSpins(argv);
    keepLargeBlocksOffTheHeap();
    run(line);
    if (!std::cout.flush())
      throw Error("cannot write to standard output");
    return 0;
  } catch (...) {
    const Failure failure = describeFailure(std::current_exception());
    printError(failure.cause);
    return failure.status;
  }
}
