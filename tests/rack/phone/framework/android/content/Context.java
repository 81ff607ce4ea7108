package android.content;

import android.app.Activity;
import android.content.pm.ApplicationInfo;
import android.os.BatteryManager;
import android.os.Bundle;
import android.os.PowerManager;
import java.io.File;
import vphone.AppProcess;

public class Context {
  public File getCacheDir() {
    return AppProcess.home().resolve("cache").toFile();
  }

  public String getPackageName() {
    return AppProcess.packageName();
  }

  public File[] getExternalMediaDirs() {
    return new File[] {new File("/sdcard/Android/media", getPackageName())};
  }

  public File getExternalFilesDir(String type) {
    return new File("/sdcard/Android/data/" + getPackageName() + "/files");
  }

  public Object getSystemService(String name) {
    return name.equals("power")
        ? new PowerManager()
        : name.equals("batterymanager") ? new BatteryManager() : null;
  }

  public ApplicationInfo getApplicationInfo() {
    ApplicationInfo info = new ApplicationInfo();
    info.nativeLibraryDir = AppProcess.libraryDir();
    return info;
  }

  public Intent registerReceiver(BroadcastReceiver receiver, IntentFilter filter) {
    return new Intent(this, null);
  }

  public void startActivity(Intent intent) {
    if (!AppProcess.declares("activity", intent.target.getName())) {
      throw new IllegalStateException("Unable to find explicit activity class " + intent.target);
    }
    if (!System.getenv("front").equals("false")) {
      new Thread(() -> show(intent.target), "main").start();
    }
  }

  private static void show(Class<?> activity) {
    try {
      ((Activity) activity.getConstructor().newInstance()).vphoneShow(new Bundle());
    } catch (ReflectiveOperationException | InterruptedException e) {
      throw new IllegalStateException(e);
    }
  }
}
