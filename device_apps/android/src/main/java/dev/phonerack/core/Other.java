package dev.phonerack.core;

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
  private final ExecutorService executor = Executors.newSingleThreadExecutor();
  private final Semaphore started = new Semaphore(0);
  private Thread thread;
  private Model model;
  private Phase timed;
  private Future<?> running;

  Other(int index) {
    this.index = index;
  }

  void load(Request request, Platform platform) throws Failure, InterruptedException {
    call(
        () -> {
          thread = Thread.currentThread();
          platform.takePriority();
          model = new Model(request);
          model.prepare(platform);
          model.load();
          model.runFirst();
          return null;
        });
  }

  void start(boolean isTimed) throws InterruptedException {
    Phase phase = new Phase(0, isTimed ? MAX_RECORDED_CALLS : 0, 0);
    timed = isTimed ? phase : timed;
    running =
        executor.submit(
            () -> {
              started.release(); // an executor forgets an interrupt that comes before its task
              model.workload().rewind();
              phase.runUntilInterrupted(model.workload(), model.request.periodNs);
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
          outputs.sendLast(blob + "-" + index, model);
          return null;
        });
  }

  /** Sends its outputs, and returns what was measured of it. */
  JSONObject result(Outputs outputs) throws Failure, InterruptedException, JSONException {
    model.result.put("was_reset", model.workload().wasReset());
    if (Outputs.areWanted(model.request)) {
      call(
          () -> {
            outputs.send("outputs-" + index, model);
            return null;
          });
    }
    timed.addTo(model.result);
    return model.result;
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
