package android.os;

import vphone.AppProcess;

public class Process {
  public static int myPid() {
    return AppProcess.PID;
  }
}
