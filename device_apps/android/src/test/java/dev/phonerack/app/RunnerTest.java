package dev.phonerack.app;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;
import static org.robolectric.Shadows.shadowOf;

import android.app.Activity;
import android.app.Application;
import android.app.Instrumentation;
import android.content.Intent;
import android.os.BatteryManager;
import android.os.Build;
import android.os.Bundle;
import android.os.Looper;
import android.os.PowerManager;
import android.system.Os;
import android.view.WindowManager;
import java.io.ByteArrayOutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.json.JSONObject;
import org.junit.After;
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
import org.robolectric.annotation.Implementation;
import org.robolectric.annotation.Implements;
import org.robolectric.shadows.ShadowInstrumentation;
import org.robolectric.shadows.ShadowPowerManager;
import org.robolectric.shadows.ShadowProcess;
import org.robolectric.util.ReflectionHelpers;

/** The Android layer on Android's own framework classes, with real inference. */
@RunWith(RobolectricTestRunner.class)
@Config(
    sdk = {24, 34},
    manifest = Config.NONE,
    shadows = {
      RunnerTest.Watcher.class,
      RunnerTest.Environment.class,
      RunnerTest.NoVirtualDevices.class
    })
public class RunnerTest {
  private static final List<String> messages = new CopyOnWriteArrayList<>();
  private static volatile Integer finalCode;
  private static final List<String> variables = new CopyOnWriteArrayList<>();
  private static volatile boolean wasAwakeWhileTiming;
  private static volatile Runnable whenTiming;
  private static volatile boolean isUiAutomationTaken;

  @Rule public final TemporaryFolder folder = new TemporaryFolder();
  private final Application application = RuntimeEnvironment.getApplication();
  private final Runner runner = new Runner();
  private volatile ActivityController<FrontActivity> front;
  private JSONObject request;

  /** Takes the place of {@code am}. */
  @Implements(Instrumentation.class)
  public static class Watcher extends ShadowInstrumentation {
    public Watcher() {}

    @Implementation
    protected void sendStatus(int code, Bundle status) {
      messages.add(status.getString("phonerack"));
      if (status.getString("phonerack").contains("\"timing\"")) {
        wasAwakeWhileTiming = ShadowPowerManager.getLatestWakeLock().isHeld();
        whenTiming.run();
      }
    }

    @Implementation
    protected void finish(int code, Bundle results) {
      finalCode = code;
      if (isUiAutomationTaken) {
        throw new IllegalStateException("UiAutomationService already registered!");
      }
    }
  }

  /** A JVM cannot change its environment. */
  @Implements(Os.class)
  public static class Environment {
    public Environment() {}

    @Implementation
    protected static void setenv(String name, String value, boolean overwrite) {
      variables.add(name + "=" + value);
    }
  }

  /** Robolectric's own shadow names classes of API level 35, which is not on the class path. */
  @Implements(className = "android.companion.virtual.VirtualDeviceManager", minSdk = 34)
  public static class NoVirtualDevices {
    public NoVirtualDevices() {}
  }

  @Before
  public void prepare() throws Exception {
    messages.clear();
    finalCode = null;
    isUiAutomationTaken = false;
    whenTiming = () -> {};
    request = Fixtures.request(folder.getRoot().toPath());
  }

  @After
  public void closeActivity() {
    if (front != null) {
      front.close();
    }
  }

  @Test
  public void endsItsProcessThoughFinishThrows() throws Exception {
    isUiAutomationTaken = true;
    assertEquals(-8, launch().getInt("priority"));
    assertTrue(ShadowProcess.wasKilled(android.os.Process.myPid()));
  }

  @Test
  public void measuresInFrontAndAwake() throws Exception {
    JSONObject result = launch();

    assertArrayEquals(Fixtures.values("y", 1, 4, 9), blob("outputs"));
    assertEquals(5, result.getJSONArray("latencies_ns").length());
    assertTrue(result.getBoolean("in_front"));
    assertTrue(wasAwakeWhileTiming);
    assertFalse(ShadowPowerManager.getLatestWakeLock().isHeld());
    assertTrue(variables.contains("ORT_DISABLE_TELEMETRY=1"));
    assertEquals(Activity.RESULT_OK, (int) finalCode);
  }

  @Test
  @SuppressWarnings("deprecation")
  public void showsOverTheLockScreenAndKeepsTheScreenOn() {
    front = Robolectric.buildActivity(FrontActivity.class).setup();
    int flags = front.get().getWindow().getAttributes().flags;

    assertTrue((flags & WindowManager.LayoutParams.FLAG_KEEP_SCREEN_ON) != 0);
    assertEquals(
        FrontActivity.BRIGHTNESS, front.get().getWindow().getAttributes().screenBrightness, 0);
    if (Build.VERSION.SDK_INT >= 27) {
      assertTrue(shadowOf(front.get()).getShowWhenLocked());
      assertTrue(shadowOf(front.get()).getTurnScreenOn());
    } else {
      assertTrue((flags & WindowManager.LayoutParams.FLAG_SHOW_WHEN_LOCKED) != 0);
    }
  }

  @Test
  public void reportsAnActivityThatWasPausedEvenIfItCameBack() throws Exception {
    whenTiming =
        () -> {
          while (front == null) { // setting it up runs the main thread, and so lets the runner on
            Thread.yield();
          }
          runner.runOnMainSync(() -> front.pause().resume());
        };

    assertFalse(launch().getBoolean("in_front"));
  }

  @Test
  @SuppressWarnings("deprecation") // the battery's broadcast is sticky
  public void samplesTheBatteryAndTheThermalStatus() throws Exception {
    BatteryManager gauge = application.getSystemService(BatteryManager.class);
    shadowOf(gauge).setLongProperty(BatteryManager.BATTERY_PROPERTY_CURRENT_NOW, -420_000);
    Intent battery = new Intent(Intent.ACTION_BATTERY_CHANGED);
    application.sendStickyBroadcast(battery.putExtra(BatteryManager.EXTRA_VOLTAGE, 3900));
    boolean hasStatus = Build.VERSION.SDK_INT >= 29;
    ShadowPowerManager power = shadowOf(application.getSystemService(PowerManager.class));
    if (hasStatus) {
      whenTiming = () -> List.of(2, 0).forEach(power::setCurrentThermalStatus);
    }
    request.put(
        "monitor", new JSONObject("{idle_ms: 60, load_ms: 60, sample_ms: 10, counters: false}"));

    JSONObject result = launch();

    JSONObject sample = result.getJSONObject("monitor").getJSONArray("samples").getJSONObject(0);
    assertEquals(-420_000, sample.getLong("current"));
    assertEquals(3900, sample.getInt("voltage_mv"));
    assertFalse(sample.has("charge"));
    assertEquals(hasStatus ? 2 : -1, result.optInt("worst_thermal_status", -1));
  }

  @Test
  public void reportsAFileThatItCannotRead() throws Exception {
    request.put("model", "/no/such/model.onnx");

    assertEquals("unreadable", launch().getJSONObject("error").getString("kind"));
  }

  private JSONObject launch() throws Exception {
    Path file = Files.writeString(folder.newFile().toPath(), request.toString());
    ReflectionHelpers.setField(runner, "mAppContext", application);
    ReflectionHelpers.setField(runner, "mThread", RuntimeEnvironment.getActivityThread());
    ReflectionHelpers.setField(runner, "mMessageQueue", Looper.getMainLooper().getQueue());
    Bundle arguments = new Bundle();
    arguments.putString("request", file.toString());
    runner.onCreate(arguments);

    long deadline = System.nanoTime() + 60_000_000_000L;
    // This thread is the main one, and plays the system's part.
    while (isUiAutomationTaken
        ? !ShadowProcess.wasKilled(android.os.Process.myPid())
        : finalCode == null) {
      assertTrue("the launch did not end: " + messages, System.nanoTime() < deadline);
      Intent started = shadowOf(application).getNextStartedActivity();
      if (started != null) {
        assertEquals(FrontActivity.class.getName(), started.getComponent().getClassName());
        assertTrue((started.getFlags() & Intent.FLAG_ACTIVITY_NEW_TASK) != 0);
        front = Robolectric.buildActivity(FrontActivity.class, started).setup();
        front.windowFocusChanged(true);
      }
      if (front != null) { // an earlier test's focus counts too, so this is what makes it wait
        shadowOf(Looper.getMainLooper()).idle();
      }
      Thread.sleep(2);
    }
    return new JSONObject(new String(blob("result"), StandardCharsets.UTF_8));
  }

  private static byte[] blob(String name) throws Exception {
    ByteArrayOutputStream data = new ByteArrayOutputStream();
    for (String line : messages) {
      JSONObject message = new JSONObject(line);
      if (name.equals(message.optString("blob"))) {
        data.writeBytes(Base64.getDecoder().decode(message.getString("data")));
      }
    }
    return data.toByteArray();
  }
}
