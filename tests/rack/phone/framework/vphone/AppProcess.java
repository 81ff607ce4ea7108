package vphone;

import android.app.Activity;
import android.app.Instrumentation;
import android.os.Bundle;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.time.LocalDateTime;
import java.time.format.DateTimeFormatter;
import java.util.Objects;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/**
 * An app's process. Arguments: its package, its instrumentation or activity, then keys and values.
 */
public final class AppProcess {
  public static final int PID = (int) ProcessHandle.current().pid();
  private static final String SUFFIX = Objects.toString(System.getenv("process"), "");
  private static final BlockingQueue<Runnable> mainQueue = new LinkedBlockingQueue<>();
  private static String packageName;

  private AppProcess() {}

  public static void main(String[] args) throws Exception {
    packageName = args[0];
    write(home().resolve("pid" + SUFFIX), PID + "\n");
    System.setProperty("java.vendor", "The Android Project"); // how ONNX Runtime detects Android
    Thread.setDefaultUncaughtExceptionHandler(AppProcess::die);
    Hardware.watchDie();
    Bundle arguments = new Bundle();
    for (int i = 2; i < args.length; i += 2) {
      arguments.putString(args[i], args[i + 1]);
    }
    Object component = Class.forName(args[1]).getConstructor().newInstance();
    if (component instanceof Activity activity) {
      activity.vphoneShow(arguments);
    } else {
      ((Instrumentation) component).onCreate(arguments);
    }
    while (true) {
      mainQueue.take().run();
    }
  }

  public static void post(Runnable work) {
    mainQueue.add(work);
  }

  public static String packageName() {
    return packageName;
  }

  public static Path home() {
    return Path.of("/data/data", packageName);
  }

  /**
   * Android leaves this folder empty unless the manifest asks for the libraries to be extracted.
   */
  public static String libraryDir() {
    return "/data/app/"
        + packageName
        + (declares("extractNativeLibs", "true") ? "/lib" : "/no-lib");
  }

  public static boolean declares(String element, String name) {
    try {
      return Files.readAllLines(Path.of("/data/app", packageName, "manifest"))
          .contains(element + " " + name);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Notes a call where tests can read it. */
  public static void called(String what) {
    write(Path.of("/data/vphone/calls"), what + "\n");
  }

  public static void exit(String how) {
    write(home().resolve("end" + SUFFIX), how + "\n");
    Runtime.getRuntime().halt(0);
  }

  private static void die(Thread thread, Throwable error) {
    StringWriter report = new StringWriter();
    report.write(
        "FATAL EXCEPTION: "
            + thread.getName()
            + "\nProcess: "
            + packageName
            + ", PID: "
            + PID
            + "\n");
    error.printStackTrace(new PrintWriter(report));
    for (String line : report.toString().split("\n")) {
      log("crash", PID, "E AndroidRuntime", line);
    }
    exit("exception");
  }

  public static void log(String buffer, int pid, String levelAndTag, String text) {
    String time = LocalDateTime.now().format(DateTimeFormatter.ofPattern("MM-dd HH:mm:ss.SSS"));
    String line = "%s %5d %5d %s: %s%n".formatted(time, pid, pid, levelAndTag, text);
    write(Path.of("/data/vphone/log-" + buffer), line);
  }

  /** The vendor's launch boost, which begins as an activity comes to the front. */
  public static void boost() {
    if (System.getenv("boost_ms").isEmpty()) {
      return;
    }
    clocks("boost");
    Path flag = Path.of("/data/vphone/boosted");
    for (int waitedMs = 0; waitedMs < 1000 && !Files.exists(flag); waitedMs += 10) {
      Hardware.pause(10);
    }
  }

  static void clocks(String event) {
    try {
      ProcessBuilder clocks = new ProcessBuilder("vphone-clocks", event);
      clocks.redirectErrorStream(true).redirectOutput(ProcessBuilder.Redirect.DISCARD).start();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static void write(Path file, String text) {
    try {
      Files.writeString(file, text, StandardOpenOption.CREATE, StandardOpenOption.APPEND);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
