package android.content;

import android.os.Bundle;
import vphone.Hardware;

public class Intent {
  public final Class<?> target;
  public Bundle extras = new Bundle();

  public Intent(Context context, Class<?> target) {
    this.target = target;
  }

  public Intent putExtra(String name, String value) {
    extras.putString(name, value);
    return this;
  }

  public Intent putExtra(String name, int value) {
    return putExtra(name, Integer.toString(value));
  }

  public String getStringExtra(String name) {
    return extras.getString(name);
  }

  /** It has those of the battery's broadcast too. */
  public int getIntExtra(String name, int absent) {
    return switch (name) {
      case "voltage" -> Hardware.number("battery_mv");
      case "temperature" -> Hardware.number("battery_decidegrees");
      case "plugged" -> Hardware.state("usb_powered").equals("true") ? 2 : 0;
      default -> getStringExtra(name) == null ? absent : Integer.parseInt(getStringExtra(name));
    };
  }

  public Intent addFlags(int flags) {
    return this;
  }
}
