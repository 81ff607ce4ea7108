package dev.phonerack.core;

import org.json.JSONException;
import org.json.JSONObject;

/** What the kernel says of this process, and of the thread that times. */
final class Proc {
  private Proc() {}

  static void addTo(JSONObject result) throws JSONException {
    String self = Files.textOrNull("/proc/thread-self/status") == null ? "self" : "thread-self";
    String status = Files.textOrNull("/proc/" + self + "/status");
    String peak = field(status, "VmHWM:");
    if (peak != null) {
      result.put("peak_rss_bytes", Long.parseLong(peak.split("\\s+")[0]) * 1024);
    }
    result.putOpt("cpus_allowed", field(status, "Cpus_allowed_list:"));
    result.putOpt("cpuset", Files.textOrNull("/proc/" + self + "/cpuset"));
  }

  private static String field(String status, String key) {
    if (status != null) {
      for (String line : status.split("\n")) {
        if (line.startsWith(key)) {
          return line.substring(key.length()).trim();
        }
      }
    }
    return null;
  }
}
