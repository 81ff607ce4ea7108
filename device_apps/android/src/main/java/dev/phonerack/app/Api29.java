package dev.phonerack.app;

import android.os.PowerManager;
import java.util.concurrent.atomic.AtomicInteger;

/** Calls that need API level 29. */
@NewerApi
final class Api29 {
  private Api29() {}

  static int thermalStatus(PowerManager power) {
    return power.getCurrentThermalStatus();
  }

  /**
   * A listener costs the timed runs nothing, and sees a spell of throttling that ends before they
   * do.
   */
  static void watchThermalStatus(PowerManager power, AtomicInteger worst) {
    try {
      power.addThermalStatusListener(status -> worst.accumulateAndGet(status, Math::max));
    } catch (RuntimeException noThermalService) {
      return; // the status is still read at the end
    }
  }
}
