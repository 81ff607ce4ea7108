package dev.phonerack.core;

import java.io.File;
import org.json.JSONException;
import org.json.JSONObject;

/** What the kernel says of this process, and of the thread that times. */
final class Proc {
  private static final int MAX_CORES = 16;

  private Proc() {}

  static void addTo(JSONObject result) throws JSONException {
    String self = Files.textOrNull("/proc/thread-self/status") == null ? "self" : "thread-self";
    String status = Files.textOrNull("/proc/" + self + "/status");
    result.putOpt("peak_rss_bytes", bytes(field(status, "VmHWM:")));
    result.putOpt("cpus_allowed", field(status, "Cpus_allowed_list:"));
    result.putOpt("cpuset", Files.textOrNull("/proc/" + self + "/cpuset"));
  }

  /** The memory that is in RAM now, and the memory that is swapped out. Empty if it is hidden. */
  static JSONObject memory() throws JSONException {
    String status = Files.textOrNull("/proc/self/status");
    return new JSONObject()
        .putOpt("rss_bytes", bytes(field(status, "VmRSS:")))
        .putOpt("swap_bytes", bytes(field(status, "VmSwap:")));
  }

  /** Each core's clock, its present limit and its highest, where the phone shows them to apps. */
  static JSONObject clocks() throws JSONException {
    JSONObject cores = new JSONObject();
    for (int core = 0; core < MAX_CORES; core++) {
      String folder = "/sys/devices/system/cpu/cpu" + core + "/cpufreq/";
      String now = Files.textOrNull(folder + "scaling_cur_freq");
      String limit = Files.textOrNull(folder + "scaling_max_freq");
      if (now != null && limit != null && (now + " " + limit).matches("\\d+ \\d+")) {
        JSONObject clock = new JSONObject().put("now_khz", Long.parseLong(now));
        cores.put("cpu" + core, clock.put("limit_khz", Long.parseLong(limit)));
        String highest = Files.textOrNull(folder + "cpuinfo_max_freq");
        if (highest != null && highest.matches("\\d+")) {
          clock.put("max_khz", Long.parseLong(highest));
        }
      }
    }
    return cores;
  }

  /** How many of this process's threads are running or waiting for a core, with the caller. */
  static int runningThreads() {
    String[] threads = new File("/proc/self/task").list();
    int running = 0;
    for (String thread : threads == null ? new String[0] : threads) {
      String stat = Files.textOrNull("/proc/self/task/" + thread + "/stat");
      if (stat != null && stat.startsWith(") R", stat.lastIndexOf(')'))) {
        running++;
      }
    }
    return running;
  }

  private static Long bytes(String kilobytes) {
    return kilobytes == null
        ? null
        : Long.valueOf(Long.parseLong(kilobytes.split("\\s+")[0]) * 1024);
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
