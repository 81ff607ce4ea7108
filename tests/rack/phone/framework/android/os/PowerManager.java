package android.os;

import vphone.AppProcess;
import vphone.Hardware;

public final class PowerManager {
  public WakeLock newWakeLock(int level, String tag) {
    return new WakeLock();
  }

  public interface OnThermalStatusChangedListener {
    void onThermalStatusChanged(int status);
  }

  public boolean isPowerSaveMode() {
    return Hardware.state("battery_saver").equals("1");
  }

  public int getCurrentThermalStatus() {
    if (Build.VERSION.SDK_INT < 29) {
      throw new NoSuchMethodError("getCurrentThermalStatus");
    }
    return Hardware.number("thermal_status");
  }

  public void addThermalStatusListener(OnThermalStatusChangedListener listener) {
    Runnable watch =
        () -> {
          while (true) {
            listener.onThermalStatusChanged(getCurrentThermalStatus());
            Hardware.pause(100);
          }
        };
    new Thread(watch, "binder").start();
  }

  public static final class WakeLock {
    public void acquire() {
      if (!AppProcess.declares("uses-permission", "android.permission.WAKE_LOCK")) {
        throw new SecurityException("Neither user 10200 nor current process has WAKE_LOCK.");
      }
      AppProcess.called("wake lock acquired");
    }

    public void release() {
      AppProcess.called("wake lock released");
    }
  }
}
