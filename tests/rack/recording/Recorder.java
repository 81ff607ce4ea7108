package ai.onnxruntime;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;

/**
 * Woven into the test AAR by recording_aar.py. It notes the runner's calls, and acts out the fault
 * that the virtual phone's state names as {@code fault}. The phone has an NNAPI accelerator unless
 * its state {@code nnapi_devices} is {@code none}.
 */
final class Recorder {
  private static final String FAULT = Objects.toString(System.getenv("fault"), "");
  private static final List<ByteBuffer> LEAKED = new ArrayList<>();
  private static String provider = "cpu";
  static OrtLoggingLevel logLevel;

  private Recorder() {}

  static void note(String call) {
    try {
      Files.writeString(
          Paths.get("/data/vphone/calls"), "ort " + call + "\n", StandardOpenOption.APPEND);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  static void add(String name, Object settings) throws OrtException {
    note("add " + name + " " + settings);
    provider = name;
    if (FAULT.equals("no-start")) {
      throw new OrtException("Failed to get a " + name + " adapter");
    }
    if (FAULT.equals("slow-device") && name.equals("webgpu")) {
      sleep(700); // WebGPU creates its device in this call
    }
  }

  static String load(String path) throws OrtException {
    note("load with " + provider);
    if (provider.equals("nnapi") && logLevel == OrtLoggingLevel.ORT_LOGGING_LEVEL_VERBOSE) {
      logNnapiDevices();
    }
    if (FAULT.equals("refuse") && !provider.equals("cpu")) {
      System.err.println("npu driver: unsupported operand");
      throw new OrtException("ResultCode: ANEURALNETWORKS_BAD_DATA, on identifying devices");
    }
    if (FAULT.equals("kernel") && !provider.equals("cpu")) {
      return withWrongKernel(path);
    }
    boolean isWrong = FAULT.equals("drift") || (FAULT.equals("wrong") && !provider.equals("cpu"));
    return isWrong ? "/data/vphone/wrong.onnx" : path;
  }

  /**
   * Writes the line of NnapiExecutionProvider's constructor, in the form that the runtime's Android
   * log gives it. With no device the provider still takes its nodes.
   */
  private static void logNnapiDevices() {
    if (FAULT.equals("no-log")) {
      return;
    }
    boolean hasNone = "none".equals(System.getenv("nnapi_devices"));
    String devices = hasNone ? "" : "[Name: [virtual-npu], Type [4]],  ,";
    try {
      String pid = Paths.get("/proc/self").toRealPath().getFileName().toString();
      String line =
          ("01-01 00:00:00.000 " + pid + " " + pid + " V onnxruntime:  [V:onnxruntime:Default,")
              + " nnapi_execution_provider.cc:76 NnapiExecutionProvider]"
              + (" Found devices [" + devices + "] in NNAPI\n");
      Files.writeString(
          Paths.get("/data/vphone/log-main"),
          line,
          StandardOpenOption.CREATE,
          StandardOpenOption.APPEND);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** As if the provider computed Cosh where the model says Tanh. */
  private static String withWrongKernel(String path) {
    try {
      String model = Files.readString(Paths.get(path), StandardCharsets.ISO_8859_1);
      String wrong = model.replace("Tanh", "Cosh");
      return Files.writeString(
              Paths.get("/data/vphone/wrong.onnx"), wrong, StandardCharsets.ISO_8859_1)
          .toString();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /**
   * With the state {@code takes}, the profile credits every node to the provider that was added.
   */
  static String profile(String path) {
    try {
      if (System.getenv("takes") != null) {
        String trace = Files.readString(Paths.get(path));
        Files.writeString(
            Paths.get(path), trace.replace("CPUExecutionProvider", provider + "ExecutionProvider"));
      }
      return path;
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  static void run() {
    switch (FAULT) {
      case "sigill" ->
          Runtime.getRuntime().halt(128 + 4); // the status of a process that SIGILL ended
      case "exception" -> throw new IllegalStateException("thrown by the test runtime");
      case "uncaught" -> {
        new Thread(() -> Objects.requireNonNull(null, "in a thread of the test runtime")).start();
        sleep(60_000);
      }
      case "heap" -> {
        for (List<byte[]> kept = new ArrayList<>(); ; ) {
          kept.add(new byte[1 << 24]);
        }
      }
      case "leak" -> LEAKED.add(ByteBuffer.allocateDirect(10_000)); // outside the Java heap
      case "hang" -> sleep(600_000);
      case "throttle" -> sleep(isHot() ? 20 : 10);
      case "slow-cpu" -> sleep(provider.equals("cpu") ? 6 : 3);
      default -> {}
    }
  }

  private static boolean isHot() {
    try {
      return Files.readString(Paths.get("/data/vphone/state")).contains("\nthermal_status=3");
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static void sleep(long ms) {
    try {
      Thread.sleep(ms);
    } catch (InterruptedException e) {
      throw new IllegalStateException(e);
    }
  }
}
