package dev.phonerack.app;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertTrue;
import static org.robolectric.Shadows.shadowOf;

import android.app.Activity;
import android.content.Intent;
import android.os.Build;
import android.os.Bundle;
import android.os.Looper;
import android.view.View;
import android.widget.TextView;
import dev.phonerack.core.Job;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.function.BooleanSupplier;
import org.json.JSONArray;
import org.json.JSONObject;
import org.junit.Before;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;
import org.junit.runner.RunWith;
import org.robolectric.Robolectric;
import org.robolectric.RobolectricTestRunner;
import org.robolectric.RuntimeEnvironment;
import org.robolectric.android.controller.ActivityController;
import org.robolectric.annotation.Config;
import org.robolectric.shadows.ShadowEnvironment;

/** The launcher's screens and a job's launches, on Android's own activities and views. */
@RunWith(RobolectricTestRunner.class)
@Config(
    sdk = {24, 34},
    manifest = Config.NONE,
    shadows = {
      RunnerTest.Watcher.class,
      RunnerTest.Environment.class,
      RunnerTest.NoVirtualDevices.class
    })
public class JobsTest {
  @Rule public final TemporaryFolder folder = new TemporaryFolder();
  private Path jobs;

  @Before
  public void stage() throws Exception {
    ShadowEnvironment.addExternalDir("sdcard");
    Jobs.folder = folder.newFolder();
    jobs = Jobs.folder.toPath();
    String ready =
        "{max_wait_ms: 0, max_thermal_status: 0, max_temperature_c: 40, unplugged: true}";
    JSONObject request =
        Fixtures.request(folder.getRoot().toPath()).put("ready", new JSONObject(ready));
    JSONObject job = new JSONObject("{format: 1, title: squares, run: one}");
    job.put("launches", new JSONArray(List.of(request, request)));
    Files.writeString(jobs.resolve("other.json"), job.put("package", "another.runner").toString());
    job.put("package", RuntimeEnvironment.getApplication().getPackageName());
    Files.writeString(jobs.resolve("ours.json"), job.toString());
  }

  @Test
  public void runsEachLaunchOnceThoughItIsMadeAnewInBetween() throws Exception {
    Files.createFile(jobs.resolve("ours.running"));
    try (ActivityController<JobsActivity> first =
            Robolectric.buildActivity(JobsActivity.class).setup();
        ActivityController<JobsActivity> second = Robolectric.buildActivity(JobsActivity.class)) {
      assertEquals(1, showing(first.get(), "squares").size());
      showing(first.get(), "0 of 2 launches").get(0).performClick();
      Intent started = shadowOf(first.get()).getNextStartedActivityForResult().intent;
      Bundle state = new Bundle();
      first.saveInstanceState(state);
      launch(started);

      JobsActivity again = second.setup(state).get();
      assertNull(shadowOf(again).getNextStartedActivityForResult());
      again.onActivityResult(0, Activity.RESULT_CANCELED, null);
      launch(shadowOf(again).getNextStartedActivityForResult().intent);
      again.onActivityResult(0, Activity.RESULT_CANCELED, null);

      assertNull(shadowOf(again).getNextStartedActivityForResult());
      assertEquals(1, showing(again, "2 of 2 launches. Ended").size());
      Job job = Jobs.named(again, "ours");
      assertTrue(Files.readString(job.whole(1).toPath()).contains("\"event\":\"end\""));
      String place = Build.VERSION.SDK_INT < 29 ? "/Android/data/" : "/Android/media/";
      assertTrue(job.whole(1).getPath(), job.whole(1).getPath().contains(place));
    }
  }

  @Test
  public void previewsACollectedJobWithItsLatencyAndItsSlowestOperators() throws Exception {
    try (ActivityController<JobsActivity> list =
        Robolectric.buildActivity(JobsActivity.class).setup()) {
      showing(list.get(), "Collected").get(0).performClick();
      Intent started = shadowOf(list.get()).getNextStartedActivityForResult().intent;
      try (ActivityController<LaunchActivity> preview =
          Robolectric.buildActivity(LaunchActivity.class, started).setup()) {
        await(() -> !showing(preview.get(), "Latency now: p50").isEmpty());

        assertEquals(1, showing(preview.get(), "(Mul)").size());
        assertEquals(0, Jobs.named(list.get(), "ours").finished());
      }
    }
  }

  @Test
  public void listsAJobOfAnotherProtocolAndSaysWhyItDoesNotRun() throws Exception {
    JSONObject job = new JSONObject(Files.readString(jobs.resolve("ours.json")));
    job.getJSONArray("launches").getJSONObject(0).put("protocol", 1).remove("backend");
    Files.writeString(jobs.resolve("old.json"), job.put("title", "cubes").toString());
    Files.writeString(jobs.resolve("unknown.json"), job.put("format", 0).toString());
    try (ActivityController<JobsActivity> list =
        Robolectric.buildActivity(JobsActivity.class).setup()) {
      assertEquals(1, showing(list.get(), "squares").size());
      assertEquals(1, showing(list.get(), "cubes").size());
      showing(list.get(), "cubes").get(0).performClick();
      Intent started = shadowOf(list.get()).getNextStartedActivityForResult().intent;
      try (ActivityController<LaunchActivity> preview =
          Robolectric.buildActivity(LaunchActivity.class, started).setup()) {
        await(() -> !showing(preview.get(), "It did not run").isEmpty());

        assertEquals(1, showing(preview.get(), "protocol 1, this runner 3").size());
      }
    }
  }

  private static void launch(Intent started) throws Exception {
    try (ActivityController<LaunchActivity> launch =
        Robolectric.buildActivity(LaunchActivity.class, started).setup()) {
      launch.windowFocusChanged(true);
      await(launch.get()::isFinishing);
    }
  }

  private static void await(BooleanSupplier condition) throws InterruptedException {
    for (int waitedMs = 0; !condition.getAsBoolean(); waitedMs += 5) {
      assertTrue("it did not come to that", waitedMs < 60_000);
      shadowOf(Looper.getMainLooper()).idle();
      Thread.sleep(5);
    }
  }

  private static List<TextView> showing(Activity activity, String text) {
    ArrayList<View> views = new ArrayList<>();
    activity.getWindow().getDecorView().findViewsWithText(views, text, View.FIND_VIEWS_WITH_TEXT);
    return views.stream().map(TextView.class::cast).toList();
  }
}
