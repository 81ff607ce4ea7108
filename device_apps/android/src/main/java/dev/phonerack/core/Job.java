package dev.phonerack.core;

import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;

/** Launches that the host has staged, to run without it. How far they are is all in files. */
public final class Job {
  private static final int FORMAT = 1;
  private static final String SUFFIX = ".json";

  public final String name;
  public final String title;
  public final boolean needsUnplugging;
  private final String packageName;
  private final JSONArray launches;
  private final File folder;
  private final File results;

  public Job(File folder, String name, File allResults) throws IOException {
    this.folder = folder;
    this.name = name;
    try {
      byte[] text = Files.read(new File(folder, new File(name).getName() + SUFFIX));
      JSONObject json = new JSONObject(new String(text, StandardCharsets.UTF_8));
      if (json.getInt("format") != FORMAT) {
        throw new IOException("it has format " + json.getInt("format"));
      }
      title = json.getString("title");
      packageName = json.getString("package");
      launches = json.getJSONArray("launches");
      needsUnplugging = launches.getJSONObject(0).getJSONObject("ready").getBoolean("unplugged");
      results = new File(allResults, json.getString("run"));
    } catch (JSONException e) {
      throw new IOException(e);
    }
  }

  /** Those that are for this runner. */
  public static List<Job> staged(File folder, String packageName, File allResults) {
    List<Job> jobs = new ArrayList<>();
    String[] names = folder.list((parent, name) -> name.endsWith(SUFFIX));
    Arrays.sort(names = names == null ? new String[0] : names);
    for (String name : names) {
      try {
        Job job = new Job(folder, name.substring(0, name.length() - SUFFIX.length()), allResults);
        if (job.packageName.equals(packageName)) {
          jobs.add(job);
        }
      } catch (IOException anotherReleasesJob) {
        continue;
      }
    }
    return jobs;
  }

  public int size() {
    return launches.length();
  }

  public int finished() {
    int count = 0;
    while (whole(count).exists()) {
      count++;
    }
    return count;
  }

  public boolean isCollected() {
    return !marker("running").exists() && !marker("ended").exists();
  }

  /** A launch that began and gave no samples ends its job. */
  public boolean hasMore() {
    return marker("running").exists() && finished() < size() && !partial(finished()).exists();
  }

  /** Notes that the next launch began, so that one which dies at once is not tried for ever. */
  public int begin() throws IOException {
    int index = finished();
    results.mkdirs();
    partial(index).createNewFile();
    return index;
  }

  public File partial(int index) {
    return new File(results, index + ".part");
  }

  public File whole(int index) {
    return new File(results, index + ".jsonl");
  }

  public Request request(int index, boolean profile) throws Failure {
    try {
      return Request.parse(launches.getJSONObject(index).put("profile", profile).toString());
    } catch (JSONException e) {
      throw new Failure("request", "malformed job: " + e.getMessage());
    }
  }

  private File marker(String state) {
    return new File(folder, name + "." + state);
  }
}
