package dev.phonerack.app;

import android.app.Activity;

/** Calls that need API level 27. Only classes named like this may go past 24, behind a check. */
@NewerApi
final class Api27 {
  private Api27() {}

  static void showOverLockScreen(Activity activity) {
    activity.setShowWhenLocked(true);
    activity.setTurnScreenOn(true);
  }
}
