package dev.phonerack.litert;

import dev.phonerack.core.Failure;
import dev.phonerack.core.NnapiRule;
import dev.phonerack.core.Platform;
import java.util.Map;
import org.tensorflow.lite.Interpreter;

/** TensorFlow Lite's NNAPI delegate. By reflection, because LiteRT 2 has none of its classes. */
final class Nnapi {
  static final String DELEGATE = "org.tensorflow.lite.nnapi.NnApiDelegate";

  private Nnapi() {}

  static void addTo(Interpreter.Options options, Map<String, String> settings, Platform platform)
      throws Failure {
    NnapiRule.require(platform);
    try {
      Class<?> kind = Class.forName(DELEGATE + "$Options");
      Object own = kind.getConstructor().newInstance();
      kind.getMethod("setUseNnapiCpu", boolean.class).invoke(own, false);
      kind.getMethod("setAllowFp16", boolean.class)
          .invoke(own, "1".equals(settings.get("use_fp16")));
      Object delegate = Class.forName(DELEGATE).getConstructor(kind).newInstance(own);
      Interpreter.Options.class
          .getMethod("addDelegate", Class.forName("org.tensorflow.lite.Delegate"))
          .invoke(options, delegate);
    } catch (ReflectiveOperationException e) {
      throw new Failure("provider", String.valueOf(e.getCause() == null ? e : e.getCause()));
    }
  }
}
