package android.app;

import android.content.Context;
import android.os.Bundle;
import android.view.Window;
import vphone.AppProcess;

public class Activity extends Context {
  private static final long MS_BEFORE_LOSING_FRONT = 50;

  /** What the system does to an activity that it starts. */
  public final void vphoneShow() throws InterruptedException {
    onCreate(null);
    onResume();
    AppProcess.called("activity resumed");
    onWindowFocusChanged(true);
    if (System.getenv("front").equals("lost")) {
      Thread.sleep(MS_BEFORE_LOSING_FRONT);
      onPause();
    }
  }

  protected void onCreate(Bundle state) {}

  protected void onResume() {}

  protected void onPause() {}

  public void onWindowFocusChanged(boolean hasFocus) {}

  public Window getWindow() {
    return new Window();
  }

  public void setShowWhenLocked(boolean show) {}

  public void setTurnScreenOn(boolean turnOn) {}
}
