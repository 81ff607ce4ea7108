package android.system;

import vphone.AppProcess;

public final class Os {
  /** A JVM cannot change its environment, so the call is only noted. The rack sets the variable. */
  public static void setenv(String name, String value, boolean overwrite) throws ErrnoException {
    AppProcess.called("setenv " + name + "=" + value);
  }
}
