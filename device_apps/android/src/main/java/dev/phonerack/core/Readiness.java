package dev.phonerack.core;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.util.Iterator;
import org.json.JSONException;
import org.json.JSONObject;

/** The wait before a launch that has no host to wait for it. The host still judges the readings. */
final class Readiness {
  private static final long POLL_MS = 500;

  private final long maxWaitMs;
  private final int maxThermalStatus;
  private final double maxTemperatureC;
  private final boolean unplugged;
  private final double minClockShare;
  private long waitedMs;

  Readiness(JSONObject json) throws JSONException {
    maxWaitMs = json.getLong("max_wait_ms");
    maxThermalStatus = json.getInt("max_thermal_status");
    maxTemperatureC = json.getDouble("max_temperature_c");
    unplugged = json.getBoolean("unplugged");
    minClockShare = json.optDouble("min_clock_share", 0);
  }

  /** Returns the last sample. */
  JSONObject await(Sensors sensors) throws InterruptedException, JSONException {
    JSONObject sample = sensors.battery();
    for (; waitedMs < maxWaitMs && !isMet(sample); waitedMs += POLL_MS) {
      Thread.sleep(POLL_MS);
      sample = sensors.battery();
    }
    sensors.forgetThermalStatus();
    return sample;
  }

  /** Spends what is left of the wait on a cap that an earlier launch of the job brought on. */
  void awaitClocks(File bestFile) throws InterruptedException, IOException, JSONException {
    if (minClockShare == 0) {
      return;
    }
    String text = Files.textOrNull(bestFile.getPath());
    JSONObject bestKhz = text == null || text.isEmpty() ? new JSONObject() : new JSONObject(text);
    for (; isCapped(bestKhz) && waitedMs < maxWaitMs; waitedMs += POLL_MS) {
      Thread.sleep(POLL_MS);
    }
    try (OutputStream out = new FileOutputStream(bestFile)) {
      out.write(bestKhz.toString().getBytes(StandardCharsets.UTF_8));
    }
  }

  /** It also raises `bestKhz` to any limit that is higher. */
  private boolean isCapped(JSONObject bestKhz) throws JSONException {
    boolean isCapped = false;
    JSONObject clocks = Proc.clocks();
    for (Iterator<String> cores = clocks.keys(); cores.hasNext(); ) {
      String core = cores.next();
      long limitKhz = clocks.getJSONObject(core).getLong("limit_khz");
      isCapped |= limitKhz < minClockShare * bestKhz.optLong(core);
      bestKhz.put(core, Math.max(limitKhz, bestKhz.optLong(core)));
    }
    return isCapped;
  }

  private boolean isMet(JSONObject sample) {
    return sample.optInt("thermal_status") <= maxThermalStatus
        && sample.optDouble("temperature_c", 0) <= maxTemperatureC
        && !(unplugged && sample.optBoolean("plugged"));
  }
}
