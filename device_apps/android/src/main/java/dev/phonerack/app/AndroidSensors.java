package dev.phonerack.app;

import android.app.Instrumentation;
import android.app.UiAutomation;
import android.content.Context;
import android.content.Intent;
import android.content.IntentFilter;
import android.os.BatteryManager;
import android.os.Build;
import android.os.ParcelFileDescriptor;
import android.os.PowerManager;
import dev.phonerack.core.Sensors;
import java.io.InputStream;
import java.util.Scanner;
import java.util.concurrent.atomic.AtomicInteger;
import org.json.JSONException;
import org.json.JSONObject;

/** The battery, the thermal status and the power rails. */
final class AndroidSensors implements Sensors {
  private static final String RAILS = "dumpsys android.hardware.power.stats.IPowerStats/default";

  private final Instrumentation instrumentation;
  private final Context context;
  private final PowerManager power;
  private final AtomicInteger worstStatus = new AtomicInteger();

  AndroidSensors(Context context, Instrumentation instrumentation) {
    this.instrumentation = instrumentation;
    this.context = context;
    power = (PowerManager) context.getSystemService(Context.POWER_SERVICE);
    if (Build.VERSION.SDK_INT >= 29) {
      Api29.watchThermalStatus(power, worstStatus);
    }
  }

  @Override
  public JSONObject battery() throws JSONException {
    BatteryManager gauge = (BatteryManager) context.getSystemService(Context.BATTERY_SERVICE);
    JSONObject sample = new JSONObject();
    sample.putOpt("current", property(gauge, BatteryManager.BATTERY_PROPERTY_CURRENT_NOW));
    sample.putOpt("charge", property(gauge, BatteryManager.BATTERY_PROPERTY_CHARGE_COUNTER));
    sample.putOpt("level_percent", property(gauge, BatteryManager.BATTERY_PROPERTY_CAPACITY));
    Intent state = context.registerReceiver(null, new IntentFilter(Intent.ACTION_BATTERY_CHANGED));
    if (state != null) {
      sample.put("voltage_mv", state.getIntExtra(BatteryManager.EXTRA_VOLTAGE, 0));
      sample.put("temperature_c", state.getIntExtra(BatteryManager.EXTRA_TEMPERATURE, 0) / 10.0);
      sample.put("plugged", state.getIntExtra(BatteryManager.EXTRA_PLUGGED, 0) != 0);
    }
    if (Build.VERSION.SDK_INT >= 29) {
      sample.put("thermal_status", Api29.thermalStatus(power));
    }
    return sample.put("battery_saver", power.isPowerSaveMode());
  }

  /** An app may not read the rails, but the shell that started the instrumentation may. */
  @Override
  public String energyCounters() {
    if (instrumentation == null) {
      return "";
    }
    try {
      UiAutomation shell =
          instrumentation.getUiAutomation(UiAutomation.FLAG_DONT_SUPPRESS_ACCESSIBILITY_SERVICES);
      InputStream out =
          new ParcelFileDescriptor.AutoCloseInputStream(shell.executeShellCommand(RAILS));
      try (Scanner all = new Scanner(out, "UTF-8").useDelimiter("\\A")) {
        return all.hasNext() ? all.next() : "";
      }
    } catch (RuntimeException anotherToolHasTheConnection) {
      return "";
    }
  }

  @Override
  public Integer worstThermalStatus() {
    if (Build.VERSION.SDK_INT >= 29) {
      return Math.max(worstStatus.get(), Api29.thermalStatus(power));
    }
    return null;
  }

  @Override
  public void forgetThermalStatus() {
    worstStatus.set(0);
  }

  private static Long property(BatteryManager gauge, int id) {
    long value = gauge.getLongProperty(id);
    return value == Long.MIN_VALUE || value == Integer.MIN_VALUE ? null : Long.valueOf(value);
  }
}
