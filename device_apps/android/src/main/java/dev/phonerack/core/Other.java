package dev.phonerack.core;

import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.Semaphore;
import org.json.JSONException;
import org.json.JSONObject;

/**
 * A model that runs beside the main one. All that it does is done on its one thread, because some
 * providers belong to the thread that made them.
 */
final class Other {
  private static final int MAX_RECORDED_CALLS = 100_000;

  private final int index;
  private final Request request;
  private final ExecutorService executor = Executors.newSingleThreadExecutor();
  private final Semaphore started = new Semaphore(0);
  private final JSONObject result = new JSONObject();
  private Thread thread;
  private Workload workload;
  private Phase timed;
  private Future<?> running;

  Other(int index, Request request) {
    this.index = index;
    this.request = request;
  }

  void load(Platform platform) throws Failure, InterruptedException {
    call(
        () -> {
          thread = Thread.currentThread();
          platform.takePriority();
          Backend backend = Backends.of(request);
          Map<String, Tensor> inputs = ValuesReader.read(request.inputs);
          backend.prepare(request, inputs, platform);
          long start = System.nanoTime();
          backend.load();
          long loadNs = System.nanoTime() - start;
          workload = Workloads.of(request, backend, inputs);
          result.put("load_ns", loadNs + workload.loadNs());
          Phase first = new Phase(1, 1, 0);
          first.run(workload);
          return result.put("first_inference_ns", first.latenciesNs()[0]);
        });
  }

  void start(boolean isTimed) throws InterruptedException {
    Phase phase = new Phase(0, isTimed ? MAX_RECORDED_CALLS : 0, 0);
    timed = isTimed ? phase : timed;
    running =
        executor.submit(
            () -> {
              started.release(); // an executor forgets an interrupt that comes before its task
              workload.rewind();
              phase.runUntilInterrupted(workload, request.periodNs);
              return null;
            });
    started.acquire();
  }

  void askToStop() {
    thread.interrupt();
  }

  void awaitStop() throws Failure, InterruptedException {
    finish(running);
  }

  void sendLast(String blob, Outputs outputs) throws Failure, InterruptedException {
    call(
        () -> {
          outputs.sendLast(blob + "-" + index, request, workload);
          return null;
        });
  }

  /** Sends its outputs, and returns what was measured of it. */
  JSONObject result(Outputs outputs) throws Failure, InterruptedException, JSONException {
    result.put("was_reset", workload.wasReset());
    if (Outputs.areWanted(request)) {
      call(() -> result.put("outputs_sha256", outputs.send("outputs-" + index, request, workload)));
    }
    timed.addTo(result);
    return result;
  }

  private void call(Callable<?> task) throws Failure, InterruptedException {
    finish(executor.submit(task));
  }

  private void finish(Future<?> task) throws Failure, InterruptedException {
    try {
      task.get();
    } catch (ExecutionException e) {
      if (e.getCause() instanceof OutOfMemoryError) {
        throw (OutOfMemoryError) e.getCause();
      }
      Throwable cause = e.getCause();
      String said = cause instanceof Failure ? cause.getMessage() : cause.toString();
      throw new Failure("alongside", index + ": " + said);
    }
  }
}
