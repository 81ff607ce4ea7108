package dev.phonerack.litert;

import dev.phonerack.core.Failure;
import java.lang.reflect.Field;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.Map;
import org.tensorflow.lite.Interpreter;
import org.tensorflow.lite.Tensor;

/** What the Interpreter can do, and does not make public. None of it is in a timed run. */
final class Hidden {
  private Hidden() {}

  /** Returns the count of nodes in the first subgraph's plan, or null if this release hides it. */
  static Object planLength(Interpreter interpreter) {
    try {
      return call(interpreter, "getExecutionPlanLength");
    } catch (ReflectiveOperationException notInThisRelease) {
      return null;
    }
  }

  /** A tensor keeps the shape that it was first seen with, though an inference may change it. */
  static void refreshShape(Tensor tensor) throws Failure {
    try {
      call(tensor, "refreshShape");
    } catch (ReflectiveOperationException e) {
      throw new Failure("request", "this release of LiteRT hides an output's shape: " + e);
    }
  }

  /** The public way to resize a signature's inputs is to run it, on arrays in the Java heap. */
  static void allocate(Interpreter interpreter, String key, Map<String, int[]> shapes)
      throws Failure {
    try {
      Field wrapper = Interpreter.class.getSuperclass().getDeclaredField("wrapper");
      wrapper.setAccessible(true);
      Object runner = call(wrapper.get(interpreter), "getSignatureRunnerWrapper", key);
      for (Map.Entry<String, int[]> shape : shapes.entrySet()) {
        call(runner, "resizeInput", shape.getKey(), shape.getValue());
      }
      call(runner, "allocateTensorsIfNeeded");
    } catch (InvocationTargetException e) {
      throw new IllegalStateException(e.getCause().getMessage(), e);
    } catch (ReflectiveOperationException e) {
      throw new Failure("request", "this release of LiteRT cannot prepare a signature: " + e);
    }
  }

  private static Object call(Object target, String name, Object... arguments)
      throws ReflectiveOperationException {
    for (Class<?> kind = target.getClass(); kind != null; kind = kind.getSuperclass()) {
      for (Method method : kind.getDeclaredMethods()) {
        if (method.getName().equals(name)
            && method.getParameterTypes().length == arguments.length) {
          method.setAccessible(true);
          return method.invoke(target, arguments);
        }
      }
    }
    throw new NoSuchMethodException(name);
  }
}
