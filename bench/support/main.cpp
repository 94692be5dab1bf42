// The entry point of every benchmark program.
#include <cstdlib>
#include <thread>

#include <benchmark/benchmark.h>

int main(int argc, char** argv) {
    // glibc and libstdc++ skip their atomics until a process has started a thread.
    std::thread([] {}).join();

    benchmark::Initialize(&argc, argv);
    if (benchmark::ReportUnrecognizedArguments(argc, argv)) return EXIT_FAILURE;
    benchmark::RunSpecifiedBenchmarks();
    benchmark::Shutdown();
}
