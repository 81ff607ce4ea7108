package dev.phonerack.app;

import android.content.Context;
import android.content.Intent;
import android.content.IntentFilter;
import android.os.BatteryManager;
import android.os.Build;
import android.os.PowerManager;
import android.os.SystemClock;
import dev.phonerack.core.Files;
import dev.phonerack.core.Sensors;
import java.util.concurrent.atomic.AtomicInteger;
import org.json.JSONException;
import org.json.JSONObject;

/** The battery, the thermal status and the time since boot. */
final class AndroidSensors implements Sensors {
  private static final String VOLTAGE_FILE = "/sys/class/power_supply/battery/voltage_now";

  private final Context context;
  private final PowerManager power;
  private final AtomicInteger worstStatus = new AtomicInteger();
  private boolean mayReadVoltage = true; // each refusal is logged, so it is tried only once

  AndroidSensors(Context context) {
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
    sample.putOpt("voltage_mv", freshVoltageMv());
    if (Build.VERSION.SDK_INT >= 29) {
      sample.put("thermal_status", Api29.thermalStatus(power));
    }
    return sample.put("battery_saver", power.isPowerSaveMode());
  }

  @Override
  public long boottimeNs() {
    return SystemClock.elapsedRealtimeNanos();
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

  /** The broadcast's voltage can be a minute old. Most phones keep this file from apps. */
  private Long freshVoltageMv() {
    String microvolts = mayReadVoltage ? Files.textOrNull(VOLTAGE_FILE) : null;
    mayReadVoltage = microvolts != null && microvolts.matches("\\d{7}");
    return mayReadVoltage ? Long.valueOf(Long.parseLong(microvolts) / 1000) : null;
  }

  private static Long property(BatteryManager gauge, int id) {
    long value = gauge.getLongProperty(id);
    return value == Long.MIN_VALUE || value == Integer.MIN_VALUE ? null : Long.valueOf(value);
  }
}
