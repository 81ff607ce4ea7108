package dev.phonerack.core;

import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;

/** Readings of memory over a load, between its calls, in which garbage does not grow. */
final class Memory {
  private static final int FILLER_BYTES = 4096;

  private final int steps;
  private final long loadNs;
  private final JSONArray readings = new JSONArray();
  private long step;

  @SuppressWarnings("unused") // it keeps a compiler from leaving the allocation out
  private volatile byte[] filler;

  /** With no steps it reads nothing. */
  Memory(int steps, long loadNs) {
    this.steps = steps;
    this.loadNs = loadNs;
  }

  /**
   * Every call of a runtime's Java API leaves garbage, and a collector may keep the pages that
   * garbage has once used. So this makes garbage until the collector runs by itself, after which
   * the load's garbage needs no new pages.
   */
  void begin() throws JSONException {
    if (steps == 0) {
      return;
    }
    Runtime runtime = Runtime.getRuntime();
    runtime.gc();
    long earlierBytes;
    long usedBytes = 0;
    do {
      filler = new byte[FILLER_BYTES];
      earlierBytes = usedBytes;
      usedBytes = runtime.totalMemory() - runtime.freeMemory();
    } while (usedBytes >= earlierBytes);
    read(0, 0);
  }

  /** Takes a reading if the load has entered another of its steps. Returns whether it did. */
  boolean passed(long elapsedNs, long runs) throws JSONException {
    long reached = steps == 0 ? 0 : elapsedNs * steps / loadNs;
    if (step < reached && reached < steps) {
      step = reached;
      read(elapsedNs, runs);
      return true;
    }
    return false;
  }

  void end(long elapsedNs, long runs) throws JSONException {
    if (steps > 0) {
      read(elapsedNs, runs);
    }
  }

  JSONArray readings() {
    return readings;
  }

  private void read(long elapsedNs, long runs) throws JSONException {
    Runtime.getRuntime().gc(); // on Android, System.gc may only note the wish
    JSONObject reading = Proc.memory();
    if (reading.has("rss_bytes")) {
      readings.put(reading.put("elapsed_ns", elapsedNs).put("runs", runs));
    }
  }
}
