package dev.phonerack.app;

import android.app.Activity;
import android.app.Instrumentation;
import android.content.Context;
import android.content.Intent;
import android.os.Build;
import android.os.Bundle;
import android.os.PowerManager;
import android.os.Process;
import android.util.Base64;
import dev.phonerack.core.Platform;
import dev.phonerack.core.Sensors;
import java.io.File;

/** Android's side of a launch. */
final class AndroidPlatform implements Platform {
  private static final long FRONT_WAIT_MS = 10_000;

  private final Instrumentation instrumentation;
  private final Context context;
  private final Sensors sensors;
  private PowerManager.WakeLock wakeLock;
  private int pausesAtStart = -1;

  AndroidPlatform(Instrumentation instrumentation) {
    this.instrumentation = instrumentation;
    context = instrumentation.getTargetContext();
    sensors = new AndroidSensors(instrumentation);
  }

  @Override
  public void send(String line) {
    Bundle status = new Bundle();
    status.putString("phonerack", line);
    instrumentation.sendStatus(0, status);
  }

  @Override
  public String base64(byte[] data, int length) {
    return Base64.encodeToString(data, 0, length, Base64.NO_WRAP);
  }

  @Override
  public File scratchDir() {
    return context.getCacheDir();
  }

  @Override
  public File libraryDir() {
    return new File(String.valueOf(context.getApplicationInfo().nativeLibraryDir));
  }

  @Override
  public Sensors sensors() {
    return sensors;
  }

  @Override
  public int pid() {
    return Process.myPid();
  }

  @Override
  public int apiLevel() {
    return Build.VERSION.SDK_INT;
  }

  @Override
  public void comeToFront() throws InterruptedException {
    PowerManager power = (PowerManager) context.getSystemService(Context.POWER_SERVICE);
    wakeLock = power.newWakeLock(PowerManager.PARTIAL_WAKE_LOCK, "phonerack:launch");
    wakeLock.acquire();
    // Not startActivitySync, which can wait for ever on a phone that drops the request.
    context.startActivity(
        new Intent(context, FrontActivity.class)
            .addFlags(Intent.FLAG_ACTIVITY_NEW_TASK | Intent.FLAG_ACTIVITY_NO_ANIMATION));
    if (FrontActivity.awaitFocus(FRONT_WAIT_MS)) {
      instrumentation.waitForIdleSync(); // let the first frame finish before anything is timed
      pausesAtStart = FrontActivity.pauses();
    }
  }

  @Override
  public boolean stayedInFront() {
    return FrontActivity.pauses() == pausesAtStart && FrontActivity.isInFront();
  }

  @Override
  public void finish() {
    if (wakeLock != null) {
      wakeLock.release();
    }
    instrumentation.finish(Activity.RESULT_OK, new Bundle());
  }
}
