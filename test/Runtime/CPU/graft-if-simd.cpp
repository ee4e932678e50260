// Runs a command if the CPU has the instruction set that `GRAFT_SIMD` names. That variable is only
// a limit, so a test would otherwise pass on a lower set.

#include "graft/Runtime/CPU/Backend.h"

#include <cstdio>
#include <cstdlib>
#include <iostream>

#include <unistd.h>

int main(int argc, char **argv) {
  // The tests' `SKIP_RETURN_CODE`.
  constexpr int kSkipped = 77;
  const char *wanted = std::getenv("GRAFT_SIMD");
  if (!wanted || argc < 2) {
    std::cerr << "usage: GRAFT_SIMD=SET graft-if-simd PROGRAM [ARGUMENT...]\n";
    return EXIT_FAILURE;
  }
  const std::string_view found = graft::runtime::cpu::describeMachine().simd;
  if (found != wanted) {
    std::cout << "skipped: this CPU runs " << found << ", not " << wanted << '\n';
    return kSkipped;
  }
  ::execv(argv[1], argv + 1);
  std::perror(argv[1]);
  return EXIT_FAILURE;
}
