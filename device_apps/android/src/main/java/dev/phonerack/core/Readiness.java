package dev.phonerack.core;

import org.json.JSONException;
import org.json.JSONObject;

/** The wait before a launch that has no host to wait for it. The host still judges the readings. */
final class Readiness {
  private static final long POLL_MS = 500;

  private final long maxWaitMs;
  private final int maxThermalStatus;
  private final double maxTemperatureC;
  private final boolean unplugged;

  Readiness(JSONObject json) throws JSONException {
    maxWaitMs = json.getLong("max_wait_ms");
    maxThermalStatus = json.getInt("max_thermal_status");
    maxTemperatureC = json.getDouble("max_temperature_c");
    unplugged = json.getBoolean("unplugged");
  }

  /** Returns the last sample. */
  JSONObject await(Sensors sensors) throws InterruptedException, JSONException {
    JSONObject sample = sensors.battery();
    for (long waitedMs = 0; waitedMs < maxWaitMs && !isMet(sample); waitedMs += POLL_MS) {
      Thread.sleep(POLL_MS);
      sample = sensors.battery();
    }
    sensors.forgetThermalStatus();
    return sample;
  }

  private boolean isMet(JSONObject sample) {
    return sample.optInt("thermal_status") <= maxThermalStatus
        && sample.optDouble("temperature_c", 0) <= maxTemperatureC
        && !(unplugged && sample.optBoolean("plugged"));
  }
}
