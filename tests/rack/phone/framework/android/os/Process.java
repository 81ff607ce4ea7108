package android.os;

import vphone.AppProcess;

public class Process {
  public static int myPid() {
    return AppProcess.PID;
  }

  public static void killProcess(int pid) {
    AppProcess.exit("finished");
  }
}
