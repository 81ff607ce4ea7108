package dev.phonerack.ort;

import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtSession.SessionOptions;
import dev.phonerack.core.Failure;
import dev.phonerack.core.Request;
import java.io.File;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/**
 * Providers that come as a library of their own. All by reflection: old runtimes have no plugins.
 */
final class Plugins {
  private Plugins() {}

  static File library(File folder, String provider) {
    return new File(folder, "libonnxruntime_providers_" + provider + ".so");
  }

  static void add(SessionOptions options, Request request, File library)
      throws Failure, ReflectiveOperationException {
    OrtEnvironment environment = OrtEnvironment.getEnvironment();
    OrtEnvironment.class
        .getMethod("registerExecutionProviderLibrary", String.class, String.class)
        .invoke(environment, request.provider, library.getPath());
    for (Object device : (List<?>) get(environment, "getEpDevices")) {
      String name = get(device, "getEpName").toString().toLowerCase(Locale.ROOT);
      String hardware =
          get(get(device, "getDevice"), "getType").toString().toLowerCase(Locale.ROOT);
      if (name.startsWith(request.provider)
          && (request.hardware.isEmpty() || request.hardware.equals(hardware))) {
        SessionOptions.class
            .getMethod("addExecutionProvider", List.class, Map.class)
            .invoke(options, Collections.singletonList(device), request.providerOptions);
        return;
      }
    }
    throw new Failure("provider", "its plugin loaded, but found no device to run on");
  }

  private static Object get(Object target, String getter) throws ReflectiveOperationException {
    return target.getClass().getMethod(getter).invoke(target);
  }
}
