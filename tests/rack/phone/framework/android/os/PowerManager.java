package android.os;

import vphone.AppProcess;

public final class PowerManager {
  public WakeLock newWakeLock(int level, String tag) {
    return new WakeLock();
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
