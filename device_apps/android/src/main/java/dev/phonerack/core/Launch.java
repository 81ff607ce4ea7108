package dev.phonerack.core;

import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;

/** One launch, from the request to the last message. */
public final class Launch {
  private final Platform platform;
  private final Channel channel;
  private volatile CompiledCache cache;

  /** A request that is yet to be read, so that a bad one is reported like any other failure. */
  public interface Source {
    Request read() throws Failure, IOException;
  }

  public Launch(Platform platform) {
    this.platform = platform;
    channel = new Channel(platform);
  }

  public void run(Source source) {
    try {
      JSONObject hello = new JSONObject().put("protocol", Request.PROTOCOL);
      channel.send("hello", hello.put("pid", platform.pid()));
      Model model = new Model(source.read());
      Thread watchdog = startWatchdog(model.request.deadlineMs);
      channel.end(measure(model));
      watchdog.interrupt();
    } catch (Failure e) {
      fail(e.kind, e.getMessage());
    } catch (OutOfMemoryError e) {
      long heapMb = Runtime.getRuntime().maxMemory() / 1_000_000;
      fail("heap", "the Java heap of " + heapMb + " MB ran out: " + e.getMessage());
    } catch (Exception | LinkageError e) {
      StringWriter stack = new StringWriter();
      e.printStackTrace(new PrintWriter(stack));
      fail("exception", stack.toString());
    }
  }

  private JSONObject measure(Model model)
      throws Failure, IOException, InterruptedException, JSONException {
    Request request = model.request;
    Backend backend = model.backend;
    Files.probe(request.model);
    Files.probe(request.inputs);
    for (String path : request.sideFiles) {
      Files.probe(path);
    }
    for (String path : request.samples) {
      Files.probe(path);
    }
    // First, because a runtime sizes its thread pool by the cores that it may use when it starts.
    long askedAt = System.nanoTime();
    comeToFront(request);
    long focusedAt = System.nanoTime();
    JSONObject result = model.result.put("focus_ns", focusedAt - askedAt);
    result.put("priority", platform.takePriority());
    if (request.readiness != null) {
      result.put("before", request.readiness.await(platform.sensors()));
      result.put("began_unix_ms", System.currentTimeMillis());
    }
    // Vendors raise the clocks for the first seconds of an app, which no later inference enjoys.
    TimeUnit.NANOSECONDS.sleep(focusedAt + request.settleMs * 1_000_000 - System.nanoTime());
    if (request.readiness != null) {
      request.readiness.awaitClocks(platform.clocksFile());
    }
    JSONObject clocks = new JSONObject().put("start", Proc.clocks());
    // The kernel keeps no peak of swapped memory, so that is read between the phases.
    JSONArray memory = new JSONArray().put(Proc.memory());
    result.putOpt("rss_before_runtime_bytes", memory.getJSONObject(0).opt("rss_bytes"));
    JSONObject runtime = new JSONObject().put("name", backend.name());
    long libraryAt = System.nanoTime();
    runtime.put("version", backend.start());
    long libraryNs = System.nanoTime() - libraryAt;
    runtime.put("providers", new JSONArray(backend.providers(platform)));
    channel.send("runtime", runtime);
    cache = request.cache;
    if (cache != null) {
      cache.open(platform);
    }
    result.put("runtime_start_ns", libraryNs + model.prepare(platform));

    channel.stage("load");
    model.load();
    Workload workload = model.workload();
    memory.put(Proc.memory());

    channel.stage("first-inference");
    model.runFirst();
    Others others = new Others(request.alongside, platform);
    memory.put(Proc.memory());

    clocks.put("before", Proc.clocks());
    channel.stage("timing");
    others.start(false);
    request.warmup.run(workload, request.periodNs);
    others.stop();
    memory.put(Proc.memory());
    workload.rewind();
    others.start(true);
    long timedAt = System.nanoTime();
    if (request.steady == null || request.periodNs > 0) {
      request.timed.run(workload, request.periodNs);
    } else {
      result.put("was_steady", request.timed.runUntil(request.steady, workload));
    }
    others.stop();

    result.put("clocks", clocks.put("after", Proc.clocks()));
    result.put("first_timed_ns", timedAt - focusedAt);
    result.put("memory", memory.put(Proc.memory()));
    Proc.addTo(result);
    backend.addTo(result);
    workload.addTo(result, request.timed.runs());
    Outputs outputs = new Outputs(channel, platform);
    outputs.sendLast("last-timed", model);
    others.sendLast("last-timed", outputs);
    if (request.monitor != null) {
      workload.rewind();
      result.put(
          "monitor", request.monitor.run(workload, request.periodNs, others, platform.sensors()));
      clocks.put("end", Proc.clocks());
      outputs.sendLast("last-monitor", model);
      others.sendLast("last-monitor", outputs);
    }
    result.put("was_reset", workload.wasReset());
    if (request.turns != null) {
      result.put("turns", new Turns(channel, model, platform).take(outputs));
    }
    result.put("in_front", platform.stayedInFront());
    result.putOpt("worst_thermal_status", platform.sensors().worstThermalStatus());
    if (request.readiness != null) {
      result.put("after", platform.sensors().battery());
      result.put("ended_unix_ms", System.currentTimeMillis());
    }
    if (request.profile) {
      sendProfile(backend.endProfile());
      sendProfile(workload.endProfile());
    }
    request.timed.addTo(result);
    result.put("warmup_runs", request.warmup.runs());
    if (Outputs.areWanted(request)) {
      channel.stage("outputs");
      outputs.send("outputs", model);
    }
    others.addTo(result, outputs);
    if (cache != null) {
      result.put("cache", cache.describe());
      if (!cache.isWriting) {
        cache.remove();
      }
    }
    return result;
  }

  private void comeToFront(Request request) throws Failure, InterruptedException, JSONException {
    if (!platform.askForFront()) {
      channel.send("behind", new JSONObject()); // the shell then starts the activity for us
    }
    if (!platform.awaitFront() && request.mustBeInFront) {
      throw new Failure("front", "the runner never came to the front");
    }
  }

  private void sendProfile(Map<String, File> files) throws IOException, JSONException {
    for (Map.Entry<String, File> blob : files.entrySet()) {
      try (InputStream in = new FileInputStream(blob.getValue())) {
        channel.blob(blob.getKey(), in);
      } finally {
        blob.getValue().delete();
      }
    }
  }

  /** The runtime cannot be interrupted inside a kernel or a load, so the process ends instead. */
  private Thread startWatchdog(long deadlineMs) {
    Thread watchdog =
        new Thread(
            () -> {
              try {
                Thread.sleep(deadlineMs);
              } catch (InterruptedException finishedInTime) {
                return;
              }
              fail("timeout", "the launch passed its deadline of " + deadlineMs + " ms");
            },
            "phonerack-watchdog");
    watchdog.setDaemon(true);
    watchdog.start();
    return watchdog;
  }

  private void fail(String kind, String message) {
    if (cache != null) {
      cache.remove();
    }
    try {
      JSONObject error = new JSONObject().put("kind", kind).put("message", message);
      channel.end(new JSONObject().put("error", error));
    } catch (IOException | JSONException e) {
      throw new IllegalStateException(message, e);
    }
  }
}
