// Ten benchmarks for Google Benchmark. The one that the build names as SLOWED does half as much again.
//
// With STEADY in the environment, each reports the time that its work would take on a machine without noise.
// With BROKEN, the last one reports an error.
#include <benchmark/benchmark.h>

#include <cstdlib>

static void Step(benchmark::State& state) {
  int rounds = state.range(0) == SLOWED ? 15000 : 10000;
  if (getenv("BROKEN") && state.range(0) == 9) state.SkipWithError("the camera is missing");
  for (auto _ : state) {
    unsigned value = 1;
    for (int round = 0; round < rounds; round++) benchmark::DoNotOptimize(value = value * 3 + 1);
    if (getenv("STEADY")) state.SetIterationTime(rounds * 1e-9);
  }
}

int main(int argc, char** argv) {
  auto* steps = benchmark::RegisterBenchmark("Step", Step)->DenseRange(0, 9);
  if (getenv("STEADY")) steps->UseManualTime();
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
