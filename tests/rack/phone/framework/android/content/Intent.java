package android.content;

import vphone.Hardware;

public class Intent {
  final Class<?> target;

  public Intent(Context context, Class<?> target) {
    this.target = target;
  }

  /** Those of the battery's broadcast. */
  public int getIntExtra(String name, int absent) {
    return switch (name) {
      case "voltage" -> Hardware.number("battery_mv");
      case "temperature" -> Hardware.number("battery_decidegrees");
      case "plugged" -> Hardware.state("usb_powered").equals("true") ? 2 : 0;
      default -> absent;
    };
  }

  public Intent addFlags(int flags) {
    return this;
  }
}
