package dev.phonerack.core;

import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;

/** An idle window and then one of load, while another thread samples the battery. */
final class Monitor {
  private static final int CLOCK_READINGS = 3;

  private final long idleMs;
  private final int minChanges;
  private final long maxMs;
  private final long sampleMs;
  private final Memory memory;
  private final JSONArray samples = new JSONArray();
  private long loadMs;
  private int gaugeChanges;
  private long originNs;
  private long runs;
  private long lastRunEndNs;
  private long busyNs;
  private long overruns;
  private long droppedCalls;

  Monitor(JSONObject json) throws JSONException {
    idleMs = json.getLong("idle_ms");
    loadMs = json.getLong("load_ms");
    sampleMs = json.getLong("sample_ms");
    minChanges = json.optInt("min_changes");
    maxMs = json.optLong("max_ms");
    memory = new Memory(json.optInt("memory_steps"), loadMs * 1_000_000);
  }

  JSONObject run(Workload workload, long periodNs, Others others, Sensors sensors)
      throws Failure, InterruptedException, JSONException {
    originNs = System.nanoTime();
    Thread sampler = new Thread(() -> sampleUntilInterrupted(sensors), "phonerack-sampler");
    sampler.setDaemon(true);
    sampler.start();
    long startNs;
    long endNs;
    try {
      rest();
      memory.begin();
      others.start(false);
      startNs = nowNs();
      endNs = load(workload, periodNs, startNs);
      memory.end(endNs - startNs, runs);
      others.stop();
    } finally {
      sampler.interrupt();
      sampler.join();
    }
    JSONObject result = new JSONObject().put("load_start_ns", startNs).put("load_end_ns", endNs);
    result.put("origin_boottime_ns", originBoottimeNs(sensors)).put("memory", memory.readings());
    result.put("overruns", overruns).put("dropped", droppedCalls);
    return result.put("runs", runs).put("samples", samples).put("marks", new JSONArray());
  }

  /** A slow gauge needs longer windows, and in a detached job no host is there to ask for them. */
  private void rest() throws InterruptedException {
    Thread.sleep(idleMs);
    while (!hasGaugeChangedEnough() && nowNs() < maxMs * 1_000_000) {
      Thread.sleep(sampleMs);
      loadMs = nowNs() / 1_000_000;
    }
  }

  private synchronized boolean hasGaugeChangedEnough() {
    return gaugeChanges >= minChanges;
  }

  /**
   * The host records the power rails, whose times are on CLOCK_BOOTTIME. A pause between reading
   * the two clocks can only make the result too small, so the largest of a few is the best.
   */
  private long originBoottimeNs(Sensors sensors) {
    long bestNs = Long.MIN_VALUE;
    for (int i = 0; i < CLOCK_READINGS; i++) {
      bestNs = Math.max(bestNs, sensors.boottimeNs() - nowNs());
    }
    return bestNs;
  }

  /** At a pace the load ends with a whole period, or its last call would count for too much. */
  private long load(Workload workload, long periodNs, long startNs) throws Failure, JSONException {
    Pace pace = new Pace(periodNs, 0);
    long endNs;
    do {
      long beganNs = nowNs();
      workload.run();
      endNs = countRun(beganNs);
      workload.release();
      long dropped = pace.ended(originNs + endNs);
      droppedCalls += dropped;
      overruns += Long.signum(dropped);
      if (memory.passed(endNs - startNs, runs)) {
        pace.catchUp();
      }
      if (periodNs > 0) {
        pace.await();
        endNs = nowNs();
      }
    } while (endNs - startNs < loadMs * 1_000_000);
    return endNs;
  }

  private synchronized long countRun(long beganNs) {
    runs++;
    lastRunEndNs = nowNs();
    busyNs += lastRunEndNs - beganNs;
    return lastRunEndNs;
  }

  private void sampleUntilInterrupted(Sensors sensors) {
    try {
      long current = 0;
      while (true) {
        JSONObject sample = sensors.battery();
        synchronized (this) {
          sample.put("t_ns", nowNs()).put("runs", runs).put("last_run_end_ns", lastRunEndNs);
          sample.put("busy_ns", busyNs);
          gaugeChanges += current != 0 && sample.optLong("current") != current ? 1 : 0;
        }
        current = sample.optLong("current");
        samples.put(sample);
        Thread.sleep(sampleMs);
      }
    } catch (InterruptedException done) {
      return;
    } catch (JSONException e) {
      throw new IllegalStateException(e);
    }
  }

  private long nowNs() {
    return System.nanoTime() - originNs;
  }
}
