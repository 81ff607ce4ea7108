package dev.phonerack.core;

import java.io.BufferedReader;
import java.io.File;
import java.io.FileReader;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.json.JSONException;
import org.json.JSONObject;

/** Runs a model for someone who holds the phone. Nothing that it shows is stored or judged. */
public final class Preview {
  private static final int SLOWEST = 8;
  private static final long REFRESH_MS = 500;
  private static final String NODE_SUFFIX = "_kernel_time";

  /** Where the text goes. */
  public interface Screen {
    /** Returns whether anybody is still looking. */
    boolean show(String text);
  }

  private Preview() {}

  public static void run(Job job, Platform platform, Screen screen) {
    try {
      Model model = new Model(job.request(0, true));
      Files.probe(model.request.model);
      model.backend.start();
      model.prepare(platform);
      model.load();
      new Phase(2, 10, REFRESH_MS).run(model.workload());
      String operators = slowest(model.backend.endProfile().get("profile"));
      Phase phase = new Phase(1, 1000, REFRESH_MS);
      do {
        phase.run(model.workload(), model.request.periodNs);
      } while (screen.show(latency(phase.latenciesNs()) + "\n\n" + operators));
    } catch (Failure | IOException | JSONException e) {
      screen.show("It did not run: " + e.getMessage() + "\nRun its test again, to stage it anew.");
    }
  }

  private static String latency(long[] latenciesNs) {
    Arrays.sort(latenciesNs);
    double p50Ms = latenciesNs[latenciesNs.length / 2] / 1e6;
    double p90Ms = latenciesNs[latenciesNs.length * 9 / 10] / 1e6;
    return String.format(Locale.ROOT, "Latency now: p50 %.3f ms, p90 %.3f ms", p50Ms, p90Ms);
  }

  /** The trace has one event on each line, so it need not fit the heap. */
  private static String slowest(File trace) throws IOException, JSONException {
    if (trace == null) {
      return "This runtime shows operator times only to a computer.";
    }
    Map<String, Long> timesUs = new HashMap<>();
    long totalUs = 1;
    try (BufferedReader lines = new BufferedReader(new FileReader(trace))) {
      for (String line; (line = lines.readLine()) != null; ) {
        if (line.contains(NODE_SUFFIX + "\"")) {
          JSONObject event = new JSONObject(line);
          JSONObject args = event.getJSONObject("args");
          String name =
              event.getString("name").replace(NODE_SUFFIX, " (" + args.getString("op_name") + ")");
          Long before = timesUs.get(name);
          timesUs.put(name, (before == null ? 0 : before) + event.getLong("dur"));
          totalUs += event.getLong("dur");
        }
      }
    } finally {
      trace.delete();
    }
    List<String> names = new ArrayList<>(timesUs.keySet());
    Collections.sort(names, (one, other) -> timesUs.get(other).compareTo(timesUs.get(one)));
    StringBuilder text = new StringBuilder("Slowest operators:");
    for (String name : names.subList(0, Math.min(SLOWEST, names.size()))) {
      text.append(
          String.format(Locale.ROOT, "\n%3d %%  %s", 100 * timesUs.get(name) / totalUs, name));
    }
    return text.toString();
  }
}
