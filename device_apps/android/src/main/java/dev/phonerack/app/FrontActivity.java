package dev.phonerack.app;

import android.app.Activity;
import android.os.Build;
import android.os.Bundle;
import android.view.WindowManager;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;

/** A black screen that makes the runner the top app. Many phones keep their big cores for that. */
public class FrontActivity extends Activity {
  // The screen is a part of the battery's drain, so the room's light must not decide it.
  static final float BRIGHTNESS = 0.1f;

  private static final CountDownLatch created = new CountDownLatch(1);
  private static final CountDownLatch focused = new CountDownLatch(1);
  private static final AtomicInteger pauses = new AtomicInteger();
  private static volatile boolean resumed;

  static boolean awaitCreation(long timeoutMs) throws InterruptedException {
    return created.await(timeoutMs, TimeUnit.MILLISECONDS);
  }

  /** Focus comes after the pause and second resume that a waking screen causes. */
  static boolean awaitFocus(long timeoutMs) throws InterruptedException {
    return focused.await(timeoutMs, TimeUnit.MILLISECONDS) || resumed;
  }

  static boolean isInFront() {
    return resumed;
  }

  static int pauses() {
    return pauses.get();
  }

  @SuppressWarnings("deprecation") // the window flags are the only way before API 27
  static void stayInView(Activity activity) {
    activity.getWindow().addFlags(WindowManager.LayoutParams.FLAG_KEEP_SCREEN_ON);
    if (Build.VERSION.SDK_INT >= 27) {
      Api27.showOverLockScreen(activity);
    } else {
      activity
          .getWindow()
          .addFlags(
              WindowManager.LayoutParams.FLAG_SHOW_WHEN_LOCKED
                  | WindowManager.LayoutParams.FLAG_TURN_SCREEN_ON
                  | WindowManager.LayoutParams.FLAG_DISMISS_KEYGUARD);
    }
  }

  @Override
  protected void onCreate(Bundle state) {
    super.onCreate(state);
    stayInView(this);
    WindowManager.LayoutParams window = getWindow().getAttributes();
    window.screenBrightness = BRIGHTNESS;
    getWindow().setAttributes(window);
    created.countDown();
  }

  @Override
  protected void onResume() {
    super.onResume();
    resumed = true;
  }

  @Override
  public void onWindowFocusChanged(boolean hasFocus) {
    super.onWindowFocusChanged(hasFocus);
    if (hasFocus) {
      focused.countDown();
    }
  }

  @Override
  protected void onPause() {
    super.onPause();
    resumed = false;
    pauses.incrementAndGet();
  }
}
