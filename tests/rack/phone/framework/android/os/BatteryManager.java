package android.os;

import vphone.Hardware;

public class BatteryManager {
  public long getLongProperty(int id) {
    return switch (id) {
      case 1 -> Hardware.number("battery_level") * 40_000L; // of 4,000 mAh
      case 2 -> Hardware.current();
      case 4 -> Hardware.number("battery_level");
      default -> Long.MIN_VALUE;
    };
  }
}
